/* Turns the terse failures of Apple's side into errors that a user can act on. */
#ifndef RUNTIME_ANE_EXPLAIN_H
#define RUNTIME_ANE_EXPLAIN_H

#include "runtime/ane/route.h"

/* Reports that `call` failed, with Apple's own words, which may be NULL, and what they are known to
 * mean. Returns the status that they amount to. */
enum anert_status ane_explain(const char *call, const char *words, struct ir_error *err);

/* Refuses, without troubling Apple's compiler, a function that is sure to fail or to give wrong
 * values here. Rules that are disputed are left to the engine. */
enum anert_status ane_screen(const struct ane_device *device, const struct rt_source *source,
                             struct ir_error *err);

/* Adds, to the error of a compile that failed, the rules that the function breaks. */
void ane_add_likely_rule(const struct ane_device *device, const struct rt_source *source,
                         struct ir_error *err);

#endif
