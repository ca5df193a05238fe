/* Lowers a conv to the product of its windows and its filters. */
#include "runtime/cpu/conv.h"
#include "runtime/cpu/lower.h"

#include <string.h>

/* With more filters than this for each channel, the direct method is the faster. */
#define MOST_DEPTHWISE_FILTERS 4

enum { BATCH_AXIS = CPU_RANK - 4, CHANNEL_AXIS };

/* [N, C, H, W] as [N, H * W, C], in fp32 and with its channels side by side. */
static struct cpu_view as_image(struct cpu_builder *b, struct cpu_view x)
{
    const int64_t *dims = x.dims.at + BATCH_AXIS;
    struct cpu_shape shape = CPU_SHAPE(dims[0], dims[2] * dims[3], dims[1]);
    struct cpu_view moved = cpu_channels_last(x, CHANNEL_AXIS), image = moved;
    bool fits = x.node->dtype == IR_F32 && cpu_view_reshape(&image, shape) &&
                (dims[1] == 1 || image.strides.at[CPU_COLS] == 1) &&
                (shape.at[CPU_ROWS] == 1 || image.strides.at[CPU_ROWS] >= dims[1]);
    if (!fits)
        image = cpu_reshape(b, cpu_unary(b, CPU_COPY, moved), shape);
    return image;
}

struct cpu_view cpu_slide(struct cpu_builder *b, struct cpu_view x, struct cpu_view filters,
                          const struct cpu_windows *windows)
{
    struct cpu_view inputs[] = {as_image(b, x), filters};
    int64_t places = windows->down.places * windows->across.places;
    /* Where no window reaches past a pixel, a batch of images is as good as one. */
    if (cpu_is_pointwise(windows) && windows->method == CPU_DIRECT &&
        cpu_view_reshape(&inputs[0],
                         CPU_SHAPE(x.dims.at[BATCH_AXIS] * places, x.dims.at[CHANNEL_AXIS])))
        places *= x.dims.at[BATCH_AXIS];
    inputs[0].dims.at[CPU_ROWS] = places;
    inputs[0].dims.at[CPU_COLS] = filters.dims.at[CPU_ROWS];
    cpu_broadcast(inputs, 2, CPU_ROWS);
    struct cpu_shape dims = CPU_SHAPE(x.dims.at[BATCH_AXIS], windows->down.places,
                                      windows->across.places, filters.dims.at[CPU_COLS]);
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_PRODUCT, dims, inputs, 2);
    b->has_images = true;
    node->windows = ir_arena_copy(b->arena, windows, sizeof *windows);
    return cpu_view_of_image(node, CHANNEL_AXIS);
}

/* As cpu_reshape, but the copy of a constant is made now, and not in each run. */
static struct cpu_view rearrange(struct cpu_builder *b, struct cpu_view w, struct cpu_shape dims)
{
    if (!w.node->constant ||
        cpu_view_reshape(&(struct cpu_view){w.node, 0, w.dims, w.strides}, dims))
        return cpu_reshape(b, w, dims);
    int64_t count = cpu_shape_count(&dims), size = cpu_element_bytes(w.node->dtype);
    int64_t rows = w.dims.at[CPU_ROWS], cols = w.dims.at[CPU_COLS];
    char *copy = ir_arena_array(b->arena, (size_t)count, (size_t)size), *next = copy;
    for (int64_t batch = 0; copy && batch < count / (rows * cols); batch++) {
        struct cpu_matrix from = cpu_view_matrix(&w, NULL, batch);
        for (int64_t row = 0; row < rows; row++)
            for (int64_t col = 0; col < cols; col++, next += size)
                memcpy(next, cpu_matrix_at(from, row, col).data, size == 2 ? 2 : 4);
    }
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_SOURCE, dims, NULL, 0);
    node->dtype = w.node->dtype;
    node->constant = copy;
    return cpu_view_of(node);
}

/* A conv that only mixes channels is a plain product, which needs no image. Language models
 * have no other kind. */
static struct cpu_view mix_channels(struct cpu_builder *b, struct cpu_view x, struct cpu_view w,
                                    int64_t groups)
{
    struct cpu_shape dims = x.dims;
    int64_t outputs = dims.at[CHANNEL_AXIS] = w.dims.at[CPU_ROWS - 1], depth = w.dims.at[CPU_ROWS];
    int64_t places = dims.at[CPU_ROWS] * dims.at[CPU_COLS];
    struct cpu_view inputs[] = {
        cpu_reshape(b, w, CPU_SHAPE(groups, outputs / groups, depth)),
        cpu_reshape(b, x, CPU_SHAPE(dims.at[BATCH_AXIS], groups, depth, places))};
    cpu_broadcast(inputs, 2, CPU_ROWS);
    return cpu_view_of(cpu_node_create(b, CPU_NODE_PRODUCT, dims, inputs, 2));
}

/* Gives each channel once for each of its filters. */
static struct cpu_view repeat_channels(struct cpu_builder *b, struct cpu_view x, int64_t times)
{
    const int64_t *dims = x.dims.at + BATCH_AXIS;
    struct cpu_view repeated = cpu_reshape(b, cpu_channels_last(x, CHANNEL_AXIS),
                                           CPU_SHAPE(dims[0], dims[2], dims[3], dims[1], 1));
    repeated.dims.at[CPU_COLS] = times;
    repeated = cpu_reshape(b, repeated, CPU_SHAPE(dims[0], dims[2], dims[3], dims[1] * times));
    return cpu_channels_back(repeated, CHANNEL_AXIS);
}

/* `x` is [N, C, H, W], and `w` is [outputs, the channels of a group, taps]. */
static struct cpu_view convolve(struct cpu_builder *b, struct cpu_view x, struct cpu_view w,
                                struct cpu_windows windows)
{
    int64_t outputs = w.dims.at[CPU_ROWS - 1], taps = w.dims.at[CPU_COLS];
    int64_t per_group = outputs / windows.groups;
    windows.channels = w.dims.at[CPU_ROWS];
    struct cpu_shape shape = CPU_SHAPE(outputs, windows.channels * taps);
    if (windows.channels == 1 && windows.groups > 1 && per_group <= MOST_DEPTHWISE_FILTERS) {
        x = repeat_channels(b, x, per_group);
        windows = (struct cpu_windows){CPU_DEPTHWISE, windows.down, windows.across, 1, outputs};
    } else if (cpu_is_pointwise(&windows) &&
               (!b->has_images ||
                x.dims.at[BATCH_AXIS] * windows.down.places * windows.across.places <=
                    CPU_FEW_ROWS)) {
        return mix_channels(b, x, w, windows.groups);
    } else if (cpu_winograd_pays(&windows, per_group)) {
        windows.method = CPU_WINOGRAD;
    } else {
        w = cpu_view_permute(w, (int[CPU_RANK]){0, 1, 2, 5, 4, 3});
        w = cpu_view_transposed(rearrange(b, w, CPU_SHAPE(taps * windows.channels, outputs)));
    }
    return cpu_slide(b, x, cpu_view_transposed(cpu_reshape(b, w, shape)), &windows);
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
    const int64_t *dims = ir_operand(op, 1)->type->dims;
    struct cpu_windows windows = {
        .down = window_axis(op, 0), .across = window_axis(op, 1), .groups = op->attrs->conv.groups};
    struct cpu_shape shape = CPU_SHAPE(dims[0], dims[1], windows.down.taps * windows.across.taps);
    return convolve(b, cpu_operand(b, op, 0), cpu_reshape(b, cpu_operand(b, op, 1), shape),
                    windows);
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
    struct cpu_windows windows = {.down = split_phases(b, &w, CPU_ROWS, down), .groups = groups};
    windows.across = split_phases(b, &w, CPU_COLS, across);
    int64_t taps = windows.down.taps * windows.across.taps;

    w = cpu_reshape(b, w,
                    CPU_SHAPE(channels, outputs, windows.down.taps, strides[0], windows.across.taps,
                              strides[1]));
    w = rearrange(b, cpu_view_permute(w, (int[CPU_RANK]){0, 3, 5, 1, 2, 4}),
                  CPU_SHAPE(groups, channels / groups, phases * outputs, taps));
    w = rearrange(b, cpu_view_permute(w, (int[CPU_RANK]){0, 1, 2, 4, 3, 5}),
                  CPU_SHAPE(groups * phases * outputs, channels / groups, taps));

    int64_t rows = windows.down.places, cols = windows.across.places;
    struct cpu_view y =
        cpu_channels_last(convolve(b, cpu_operand(b, op, 0), w, windows), CHANNEL_AXIS);
    y = cpu_reshape(b, y, CPU_SHAPE(dims[0] * rows, cols, groups, strides[0], strides[1], outputs));
    y = cpu_unary(b, CPU_COPY, cpu_view_permute(y, (int[CPU_RANK]){0, 3, 1, 4, 2, 5}));
    y.node->is_image = true;
    y = cpu_reshape(b, y, CPU_SHAPE(dims[0], rows * strides[0], cols * strides[1], dims[1]));
    y = cpu_channels_back(y, CHANNEL_AXIS);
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
