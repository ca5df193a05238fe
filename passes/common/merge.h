/* Saving a dispatch by moving a small kernel into the one that reads it. */
#ifndef PASSES_COMMON_MERGE_H
#define PASSES_COMMON_MERGE_H

#include "passes/common/pass.h"

/* Merges each kernel that computes one op of the given kind, and otherwise only moves or converts
 * floats, into the first program that reads it, if that is a kernel. `what` is for remarks. */
void pass_merge_lone_kernels(struct pass_context *cx, bool (*is_of_kind)(const struct ir_op *op),
                             const char *what);

#endif
