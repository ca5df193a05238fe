/* The window of a conv or a pool along three axes, of which the first may be made up. */
#ifndef IR_EVAL_WINDOW_H
#define IR_EVAL_WINDOW_H

#include "ir/graph.h"
#include "ir/support/integers.h"

/* At place p, tap t meets index p * stride + t * dilation - before of the image. A transposed
 * conv's places are its input, and its image is its result. */
struct ir_window_axis {
    int64_t image, places, taps, stride, dilation, before, after;
};

struct ir_windows {
    struct ir_window_axis at[3];
};

/* From `first` up to, but not including, `end`. */
struct ir_range {
    int64_t first, end;
};

/* `w` is a conv's weight, and NULL for a pool. */
struct ir_windows ir_windows_of(const struct ir_op *op, const struct ir_type *x,
                                const struct ir_type *w);

/* The i below `count` for which start + i * step is from 0 to size - 1. */
static inline struct ir_range ir_range_inside(int64_t start, int64_t step, int64_t count,
                                              int64_t size)
{
    int64_t end = start < size ? ir_min(count, ir_div_up(size - start, step)) : 0;
    return (struct ir_range){ir_min(end, start < 0 ? ir_div_up(-start, step) : 0), end};
}

static inline int64_t ir_window_index(const struct ir_window_axis *a, int64_t place, int64_t tap)
{
    return place * a->stride + tap * a->dilation - a->before;
}

/* The taps that meet the image at a place, and the places at which a tap does. */
static inline struct ir_range ir_window_taps(const struct ir_window_axis *a, int64_t place)
{
    return ir_range_inside(ir_window_index(a, place, 0), a->dilation, a->taps, a->image);
}

static inline struct ir_range ir_window_places(const struct ir_window_axis *a, int64_t tap)
{
    return ir_range_inside(ir_window_index(a, 0, tap), a->stride, a->places, a->image);
}

/* How many taps at a place an average counts. */
int64_t ir_window_counted(const struct ir_window_axis *a, int64_t place, bool count_pad);

#endif
