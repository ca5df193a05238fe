/* Forms of the norms and of softmax whose every step stays within fp16. */
#ifndef PASSES_COMMON_STABLE_H
#define PASSES_COMMON_STABLE_H

#include "passes/common/pass.h"

/* An rms_norm or layer_norm of x, before gain and bias: unit = v / divisor * factor. For rms_norm v
 * is x, and for layer_norm half of x less its mean. */
struct pass_norm_terms {
    struct ir_op *unit, *factor, *divisor;
};

struct pass_norm_terms pass_expand_norm(struct ir_builder *b, const struct ir_op *norm,
                                        struct ir_op *x);

/* Each returns plain ops, built at the cursor, that compute what the op does. */
struct ir_op *pass_lower_norm(struct pass_context *cx, const struct ir_op *norm);
struct ir_op *pass_lower_softmax(struct pass_context *cx, const struct ir_op *softmax);

/* The logarithm of a softmax, whose small results would underflow before the log saw them. */
struct ir_op *pass_lower_log_softmax(struct pass_context *cx, const struct ir_op *softmax);

#endif
