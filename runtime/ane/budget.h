/* The limits that Apple's side puts on a whole process, whatever its devices and threads. */
#ifndef RUNTIME_ANE_BUDGET_H
#define RUNTIME_ANE_BUDGET_H

#include "runtime/ane/route.h"

/* One slot for each loaded program. */
enum anert_status ane_take_slot(struct ir_error *err);
void ane_return_slot(void);

/* These go round each call of Apple's compiler, and time it. The first spends one of the route's
 * compiles, and waits until the service is ready. */
enum anert_status ane_begin_compile(struct ane_device *device, struct ane_program *program,
                                    struct ir_error *err);
void ane_end_compile(struct ane_program *program, bool succeeded);

int ane_compiles_left(void);

#endif
