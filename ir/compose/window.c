#include "ir/compose/window.h"

#include "ir/compose/layout.h"
#include "ir/compose/math.h"

#include <math.h>

#define MAX_TAPS 1024

void ir_window_pad_same(struct ir_window *window, int64_t length, bool lower)
{
    int64_t reach = ir_window_reach(window), last = (length - 1) % window->stride + 1;
    int64_t total = reach > last ? reach - last : 0;
    window->before = (total + lower) / 2;
    window->after = total - window->before;
}

/* The p-norm of each window along one axis, and of `extra` with it. Every window needs a scale of
 * its own to stay within fp16, so its taps are laid side by side. */
static struct ir_op *norm_of_taps(struct ir_builder *b, struct ir_op *x, int axis,
                                  const struct ir_window *w, double extra, double p)
{
    if (!ir_compose_axis(b, x, &axis))
        return b->graph->poison;
    int64_t room = w->before + x->type->dims[axis] + w->after - ir_window_reach(w);
    if (w->size < 1 || w->size > MAX_TAPS || room < 0)
        return ir_compose_refuse(b, "a window must fit its input, and have 1 to %d entries",
                                 MAX_TAPS);
    struct ir_op *taps[MAX_TAPS + 1];
    int count = 0;
    x = ir_pad(b, x, axis, w->before, w->after, 0);
    for (; count < w->size; count++)
        taps[count] = ir_slice_run(
            b, x, axis, (struct ir_run){count * w->dilation, room / w->stride + 1, w->stride});
    if (extra != 0)
        taps[count++] = ir_filled(b, x->type->dtype, ir_shape_of(taps[0]->type), extra);
    return ir_reduce_lp_norm(b, ir_stack(b, taps, count, 0), IR_INTS(0), false, p);
}

struct ir_op *ir_lp_pool(struct ir_builder *b, struct ir_op *x, const struct ir_window *windows,
                         double p)
{
    for (int axis = 2; axis < x->type->rank; axis++)
        x = norm_of_taps(b, x, axis, &windows[axis - 2], 0, p);
    return x;
}

/* The divisor is the square of a power of the root, which is divided out in two steps. */
struct ir_op *ir_local_response_norm(struct ir_builder *b, struct ir_op *x, int64_t before,
                                     int64_t after, double alpha, double beta, double bias)
{
    if (!(alpha >= 0 && bias >= 0))
        return ir_compose_refuse(b, "a local response norm needs an alpha and a bias of 0 or more");
    struct ir_window w = {before + 1 + after, 1, 1, before, after};
    struct ir_op *scaled = ir_with_number(b, IR_MUL, x, sqrt(alpha / (double)w.size));
    struct ir_op *half =
        ir_with_number(b, IR_POW, norm_of_taps(b, scaled, 1, &w, sqrt(bias), 2), beta);
    return ir_binary(b, IR_DIV, ir_binary(b, IR_DIV, x, half), half);
}
