/* Lowers a pool of an image as a depthwise conv is. Any other takes one pass for each axis, over
 * shifted views of its input. The last axis comes last, when there are the fewest rows left to read
 * at a stride. */
#include "ir/eval/window.h"
#include "runtime/cpu/lower.h"

#include <math.h>

enum { MAX_CHAINED_TAPS = 16, MAX_IMAGE_TAPS = 256 };

/* `x` is [outer, padded, inner], or [outer, padded] for the last axis. */
static struct cpu_view combine_taps(struct cpu_builder *b, enum cpu_function function,
                                    struct cpu_view x, int axis, const struct ir_window_axis *a)
{
    if (a->taps > MAX_CHAINED_TAPS) { /* The taps take the axis, and the places get a new one. */
        struct cpu_view windows = cpu_view_stride(x, axis, 0, a->taps, a->dilation);
        cpu_view_set_axis(&windows, axis - 2, x.dims.at[axis - 1], x.strides.at[axis - 1]);
        cpu_view_set_axis(&windows, axis - 1, a->places,
                          a->places > 1 ? x.strides.at[axis] * a->stride : 0);
        x.dims.at[axis] = a->places;
        return cpu_reshape(b, cpu_fold(b, function, windows, axis), x.dims);
    }
    /* Along a row, vectors make it cheaper to work out every place and then skip some. */
    int64_t skip = axis == CPU_COLS && a->stride <= a->taps ? a->stride : 1;
    int64_t count = (a->places - 1) * skip + 1, step = a->stride / skip;
    struct cpu_view result = cpu_view_stride(x, axis, 0, count, step);
    for (int64_t tap = 1; tap < a->taps; tap++)
        result = cpu_binary(b, function, result,
                            cpu_view_stride(x, axis, tap * a->dilation, count, step));
    return cpu_view_stride(result, axis, 0, a->places, skip);
}

static struct cpu_view divide(struct cpu_builder *b, const struct ir_op *op, struct cpu_view x,
                              int axis, const struct ir_window_axis *a)
{
    float *counts = ir_arena_array(b->arena, (size_t)a->places, sizeof *counts);
    if (!counts)
        return x;
    for (int64_t place = 0; place < a->places; place++)
        counts[place] = (float)ir_max(1, ir_window_counted(a, place, op->attrs->pool.count_pad));
    struct ir_type type = {IR_F32, CPU_RANK - axis, {a->places, 1}};
    return cpu_binary(b, CPU_DIV, x, cpu_lower_data(b, &type, counts, true));
}

static struct cpu_window_axis window_axis(const struct ir_window_axis *a)
{
    return (struct cpu_window_axis){a->image,   a->places, a->taps,
                                    -a->before, a->stride, a->dilation};
}

static struct cpu_view pool_image(struct cpu_builder *b, const struct ir_op *op, struct cpu_view x,
                                  const struct ir_window_axis *down,
                                  const struct ir_window_axis *across)
{
    bool averages = op->opcode == IR_AVG_POOL;
    struct cpu_windows windows = {averages ? CPU_DEPTHWISE : CPU_MAX_POOL, window_axis(down),
                                  window_axis(across), 1, op->type->dims[1]};
    struct cpu_view ones = cpu_number(b, 1);
    ones.dims = CPU_SHAPE(down->taps * across->taps, windows.channels);
    x = cpu_slide(b, x, ones, &windows);
    return averages ? divide(b, op, divide(b, op, x, CPU_ROWS, down), CPU_COLS, across) : x;
}

struct cpu_view cpu_lower_pool(struct cpu_builder *b, const struct ir_op *op)
{
    bool averages = op->opcode == IR_AVG_POOL;
    struct ir_windows windows = ir_windows_of(op, ir_operand(op, 0)->type, NULL);
    struct cpu_view x = cpu_operand(b, op, 0);
    if (op->type->rank == 4 && cpu_channel_axis(&x) == cpu_axis_of(op, 1) &&
        windows.at[1].taps * windows.at[2].taps <= MAX_IMAGE_TAPS)
        return pool_image(b, op, x, &windows.at[1], &windows.at[2]);
    int64_t outer = ir_type_span(op->type, 0, 2);
    for (const struct ir_window_axis *a = windows.at; a < windows.at + 3; outer *= a++->places) {
        if (a->taps == 1 && a->stride == 1 && a->places == a->image)
            continue;
        int64_t inner = cpu_shape_count(&x.dims) / outer / a->image;
        int64_t overhang = ir_window_index(a, a->places - 1, a->taps - 1) + 1 - a->image;
        int axis = inner > 1 ? CPU_ROWS : CPU_COLS;
        x = cpu_reshape(b, x,
                        inner > 1 ? CPU_SHAPE(outer, a->image, inner) : CPU_SHAPE(outer, a->image));
        x = cpu_pad(b, x, axis, a->before, ir_max(0, overhang),
                    cpu_number(b, averages ? 0 : -INFINITY));
        x = combine_taps(b, averages ? CPU_ADD : CPU_MAXIMUM, x, axis, a);
        if (averages)
            x = divide(b, op, x, axis, a);
    }
    return cpu_reshape(b, x, cpu_shape_of(op));
}
