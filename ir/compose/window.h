/* Convolutions and pools over [N, C, W] or [N, C, H, W], with a window for each spatial axis. */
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

/* `bias` may be NULL. The weight has as many axes as `x`. */
struct ir_op *ir_conv_by_windows(struct ir_builder *b, struct ir_op *x, struct ir_op *weight,
                                 struct ir_op *bias, const struct ir_window *windows,
                                 int64_t groups);

/* `before` and `after` trim the result. Where one is negative it lengthens the result, with the
 * bias alone; so take an output padding off `after`. */
struct ir_op *ir_conv_transpose(struct ir_builder *b, struct ir_op *x, struct ir_op *weight,
                                struct ir_op *bias, const struct ir_window *windows,
                                int64_t groups);

#endif
