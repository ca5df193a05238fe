/* The two halves of a rotary embedding, joined without padding [padded-join]. */
#ifndef PASSES_COMMON_ROTATION_H
#define PASSES_COMMON_ROTATION_H

#include "passes/common/pass.h"

struct pass_rotation {
    struct ir_op *halves[2];
    struct ir_ints shape; /* Of a half, with an axis of size 1 along which the two are to lie. */
    int axis;
};

/* Whether `sum` adds the padded halves, as concat-elim leaves them. */
bool pass_match_rotation(const struct ir_op *sum, struct pass_rotation *out);

/* The same value as first * [1, 0] + second * [0, 1]. */
struct ir_op *pass_broadcast_rotation(struct pass_context *cx, const struct ir_op *sum,
                                      const struct pass_rotation *rotation);

#endif
