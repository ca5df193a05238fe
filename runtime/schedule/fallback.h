/* Chooses what runs a model's kernels. A route can pass its known-answer test and still refuse a
 * real model, so "auto" goes on to the other routes, and ends on the CPU. */
#ifndef RUNTIME_SCHEDULE_FALLBACK_H
#define RUNTIME_SCHEDULE_FALLBACK_H

#include "runtime/schedule/model.h"

/* Builds the model, or leaves it unbuilt. `first`, if not NULL, is where another size of it runs.
 */
enum anert_status rt_build_with_fallback(struct rt_model *model, struct rt_processor *first,
                                         struct ir_error *err);

#endif
