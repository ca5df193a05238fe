/* The tests that a route must pass before it is trusted: to compute, and to take new weights. */
#ifndef RUNTIME_ANE_KNOWN_ANSWER_H
#define RUNTIME_ANE_KNOWN_ANSWER_H

#include "runtime/ane/experiment.h"

/* The conv alone, so that all of the output follows the gain. */
extern const struct ane_experiment ane_lone_conv;

/* Two inputs, two outputs and a weight file, within every rule. One output is a value that
 * another op reads too, in the form that anec gives it [shared-output]. */
extern const struct ane_experiment ane_known_answer;

bool ane_check_known_answer(struct rt_device *device, struct ir_error *err);

/* The hook of rt_backend_ane. */
enum anert_status ane_can_reload(struct rt_device *base, bool *out_works, struct ir_error *err);

#endif
