/* Keeps what Apple's frameworks print off stdout, once anert_guard_stdout has asked for that. */
#ifndef RUNTIME_ANE_GUARD_H
#define RUNTIME_ANE_GUARD_H

#include "runtime/anert.h"

/* These go round calls that may print. They nest, also across threads. The second passes on its
 * argument. */
void ane_guard_begin(void);
enum anert_status ane_guard_end(enum anert_status status);

#endif
