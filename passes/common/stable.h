/* Forms of the norms, softmax and sigmoid whose every step stays within fp16. */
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

/* A group norm flattens an image, often past the axis limit. This gives such a value as
 * [batch, planes, rows, columns], with `size` elements to a plane and rows as near to the image's
 * own as will fit. NULL if its last axis is within the limit, or if no rows fit. */
struct ir_op *pass_as_planes(struct pass_context *cx, struct ir_op *x, int64_t batch, int64_t size);

/* Each returns plain ops, built at the cursor, that compute what the op does. */
struct ir_op *pass_lower_norm(struct pass_context *cx, const struct ir_op *norm);
struct ir_op *pass_lower_softmax(struct pass_context *cx, const struct ir_op *softmax);

/* The logarithm of a softmax, whose small results would underflow before the log saw them. */
struct ir_op *pass_lower_log_softmax(struct pass_context *cx, const struct ir_op *softmax);

/* log(sigmoid(x)), for the same reason. */
struct ir_op *pass_log_sigmoid(struct ir_builder *b, struct ir_op *x);

#endif
