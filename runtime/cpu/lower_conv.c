/* Lowers a conv to the product of its filters and its windows. */
#include "runtime/cpu/lower.h"

/* With more filters than this for each channel, the blocked product is the faster way. */
#define MOST_DEPTHWISE_FILTERS 4

static bool sees_each_element_once(const struct cpu_window_axis *axis)
{
    return axis->taps == 1 && axis->stride == 1 && axis->origin == 0 && axis->places == axis->size;
}

/* `filters` are [groups, outputs of a group, its channels * taps], and `x` is [N, C, H, W]. */
static struct cpu_view convolve(struct cpu_builder *b, struct cpu_view filters, struct cpu_view x,
                                struct cpu_windows windows, struct cpu_shape result)
{
    int64_t batch = x.dims.at[CPU_ROWS - 2], channels = x.dims.at[CPU_ROWS - 1];
    int64_t groups = filters.dims.at[CPU_ROWS - 1], outputs = filters.dims.at[CPU_ROWS];
    int64_t depth = filters.dims.at[CPU_COLS], plane = windows.down.size * windows.across.size;
    bool is_pointwise =
        sees_each_element_once(&windows.down) && sees_each_element_once(&windows.across);
    if (groups > 1 && groups == channels && outputs <= MOST_DEPTHWISE_FILTERS) {
        filters = cpu_reshape(b, filters, CPU_SHAPE(groups * outputs, depth));
        windows.multiplier = outputs;
        groups = 1;
        is_pointwise = false;
    }
    windows.channels = channels / groups;
    if (!is_pointwise)
        x = x.node->dtype == IR_F32 ? cpu_dense(b, x) : cpu_unary(b, CPU_COPY, x);
    x = cpu_reshape(b, x, CPU_SHAPE(batch, groups, windows.channels, plane));
    x.dims.at[CPU_ROWS] = depth;
    x.dims.at[CPU_COLS] = windows.down.places * windows.across.places;

    struct cpu_view inputs[] = {filters, x};
    cpu_broadcast(inputs, 2, CPU_ROWS);
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_PRODUCT, result, inputs, 2);
    node->windows = is_pointwise ? NULL : ir_arena_copy(b->arena, &windows, sizeof windows);
    return cpu_view_of(node);
}

static struct cpu_window_axis window_axis(const struct ir_op *op, int axis)
{
    const struct ir_type *w = ir_operand(op, 1)->type;
    return (struct cpu_window_axis){.size = ir_operand(op, 0)->type->dims[2 + axis],
                                    .places = op->type->dims[2 + axis],
                                    .taps = w->rank == 4 ? w->dims[2 + axis] : 1,
                                    .origin = -op->attrs->conv.pad.at[2 * axis],
                                    .stride = op->attrs->conv.strides.at[axis],
                                    .dilation = op->attrs->conv.dilations.at[axis]};
}

static struct cpu_view lower_forward(struct cpu_builder *b, const struct ir_op *op)
{
    int64_t groups = op->attrs->conv.groups, outputs = op->type->dims[1];
    int64_t depth = ir_type_count(ir_operand(op, 1)->type) / outputs;
    return convolve(
        b, cpu_reshape(b, cpu_operand(b, op, 1), CPU_SHAPE(groups, outputs / groups, depth)),
        cpu_operand(b, op, 0),
        (struct cpu_windows){.down = window_axis(op, 0), .across = window_axis(op, 1)},
        cpu_shape_of(op));
}

/* Puts zeros between the taps along one axis. */
static struct cpu_view dilate(struct cpu_builder *b, struct cpu_view w, int axis, int64_t dilation)
{
    struct cpu_shape dims = w.dims;
    if (dilation == 1 || dims.at[axis] == 1)
        return w;
    w = cpu_reshape(b, w,
                    CPU_SHAPE(cpu_shape_span(&dims, 0, axis + 1), 1,
                              cpu_shape_span(&dims, axis + 1, CPU_RANK)));
    dims.at[axis] *= dilation;
    w = cpu_reshape(b, cpu_pad(b, w, CPU_ROWS, 0, dilation - 1, cpu_number(b, 0)), dims);
    return cpu_view_slice(w, axis, 0, dims.at[axis] - dilation + 1);
}

/* Output q * stride + r of a transposed conv takes tap j * stride + r of input q - j, for each j.
 * So each phase r is a conv of stride 1, with its own few taps. This makes the taps of one axis a
 * whole number for each phase, and gives the windows that the phases share. */
static struct cpu_window_axis split_phases(struct cpu_builder *b, struct cpu_view *w, int axis,
                                           struct cpu_window_axis given)
{
    int64_t dilation = given.stride == 1 ? given.dilation : 1;
    *w = dilate(b, *w, axis, given.dilation / dilation);
    int64_t taps = ir_div_up(w->dims.at[axis], given.stride);
    *w = cpu_pad(b, *w, axis, 0, taps * given.stride - w->dims.at[axis], cpu_number(b, 0));
    return (struct cpu_window_axis){given.size, given.size + (taps - 1) * dilation, taps,
                                    .stride = 1, .dilation = -dilation};
}

/* The phases are more output channels of one conv, which are then interleaved. */
static struct cpu_view lower_transposed(struct cpu_builder *b, const struct ir_op *op)
{
    const int64_t *dims = op->type->dims, *strides = op->attrs->conv.strides.at;
    struct cpu_window_axis down = window_axis(op, 0), across = window_axis(op, 1);
    int64_t groups = op->attrs->conv.groups, channels = ir_operand(op, 1)->type->dims[0];
    int64_t outputs = dims[1] / groups, phases = strides[0] * strides[1];
    struct cpu_view w =
        cpu_reshape(b, cpu_operand(b, op, 1), CPU_SHAPE(channels, outputs, down.taps, across.taps));
    struct cpu_windows windows = {.down = split_phases(b, &w, CPU_ROWS, down)};
    windows.across = split_phases(b, &w, CPU_COLS, across);
    int64_t taps = windows.down.taps * windows.across.taps;

    w = cpu_reshape(b, w,
                    CPU_SHAPE(channels, outputs, windows.down.taps, strides[0], windows.across.taps,
                              strides[1]));
    w = cpu_reshape(b, cpu_view_permute(w, (int[CPU_RANK]){0, 1, 3, 5, 2, 4}),
                    CPU_SHAPE(groups, channels / groups, outputs * phases, taps));
    w = cpu_reshape(b, cpu_view_permute(w, (int[CPU_RANK]){0, 1, 2, 4, 3, 5}),
                    CPU_SHAPE(groups, outputs * phases, channels / groups * taps));

    int64_t rows = windows.down.places, cols = windows.across.places;
    struct cpu_view y = convolve(b, w, cpu_operand(b, op, 0), windows,
                                 CPU_SHAPE(dims[0], dims[1], strides[0], strides[1], rows, cols));
    y = cpu_reshape(b, cpu_view_permute(y, (int[CPU_RANK]){0, 1, 4, 2, 5, 3}),
                    CPU_SHAPE(dims[0], dims[1], rows * strides[0], cols * strides[1]));
    y = cpu_view_slice(y, CPU_ROWS, -down.origin, dims[2]);
    return cpu_view_slice(y, CPU_COLS, -across.origin, dims[3]);
}

struct cpu_view cpu_lower_conv(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view y = op->opcode == IR_CONV ? lower_forward(b, op) : lower_transposed(b, op);
    if (op->operand_count < 3)
        return y;
    struct cpu_view bias =
        cpu_reshape(b, cpu_operand(b, op, 2), CPU_SHAPE(op->type->dims[1], 1, 1));
    return cpu_binary(b, CPU_ADD, y, bias);
}
