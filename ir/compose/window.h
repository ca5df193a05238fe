/* Windows that slide over [N, C, ...]. */
#ifndef IR_COMPOSE_WINDOW_H
#define IR_COMPOSE_WINDOW_H

#include "ir/build.h"

struct ir_window {
    int64_t size, stride, dilation, before, after;
};

static inline int64_t ir_window_reach(const struct ir_window *window)
{
    return (window->size - 1) * window->dilation + 1;
}

/* Sets the padding that gives ceil(length / stride) positions. An odd entry goes after, or with
 * `lower` before. For a conv_transpose, give length * stride. */
void ir_window_pad_same(struct ir_window *window, int64_t length, bool lower);

/* The p-norm of each window, for any number of spatial axes. */
struct ir_op *ir_lp_pool(struct ir_builder *b, struct ir_op *x, const struct ir_window *windows,
                         double p);

/* x / (bias + alpha / size * sum(x * x)) ^ beta, where the sum is over each channel and its
 * neighbours, `before` and `after` it. */
struct ir_op *ir_local_response_norm(struct ir_builder *b, struct ir_op *x, int64_t before,
                                     int64_t after, double alpha, double beta, double bias);

#endif
