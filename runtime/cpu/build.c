#include "runtime/cpu/build.h"

#include <math.h>
#include <string.h>

struct cpu_node *cpu_node_create(struct cpu_builder *b, enum cpu_node_kind kind,
                                 struct cpu_shape dims, const struct cpu_view *inputs, int count)
{
    /* The windows of a conv can outgrow any tensor, and then any memory. */
    double elements = 1;
    for (int axis = 0; axis < CPU_RANK; axis++)
        elements *= (double)dims.at[axis];
    b->arena->failed |= elements > 4.0 * IR_MAX_ELEMENTS;

    struct cpu_node *node = ir_arena_alloc(b->arena, sizeof *node + (size_t)count * sizeof *inputs);
    if (!node) {
        node = b->stand_in;
        count = 0;
    }
    *node = (struct cpu_node){.kind = kind,
                              .dtype = IR_F32,
                              .dims = dims,
                              .axis = CPU_NONE,
                              .port = CPU_NONE,
                              .previous = b->last,
                              .input_count = count};
    if (count)
        memcpy(node->inputs, inputs, (size_t)count * sizeof *inputs);
    return b->last = node;
}

struct cpu_view cpu_number(struct cpu_builder *b, double number)
{
    bool zero = number == 0 && !signbit(number);
    if (zero && b->zero)
        return cpu_view_of(b->zero);
    float lanes[CPU_LANES];
    for (int lane = 0; lane < CPU_LANES; lane++)
        lanes[lane] = (float)number;
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_SOURCE, CPU_SHAPE(1), NULL, 0);
    node->constant = ir_arena_copy(b->arena, lanes, sizeof lanes);
    node->is_number = true;
    if (zero)
        b->zero = node;
    return cpu_view_of(node);
}

void cpu_broadcast(struct cpu_view *views, int count, int end)
{
    for (int axis = 0; axis < end; axis++) {
        int64_t size = 1;
        for (int i = 0; i < count; i++)
            size = ir_max(size, views[i].dims.at[axis]);
        for (int i = 0; i < count; i++)
            views[i].dims.at[axis] = size;
    }
}

/* A map's result is an image if its large inputs are, but for those that are given. */
static int channel_axis_for(const struct cpu_view *inputs, int count, const struct cpu_shape *dims)
{
    int axis = CPU_NONE;
    for (const struct cpu_view *input = inputs; input < inputs + count; input++) {
        if (input->node->kind == CPU_NODE_SOURCE || !cpu_shape_equal(&input->dims, dims))
            continue;
        axis = cpu_channel_axis(input);
        if (axis == CPU_NONE)
            break;
    }
    return axis;
}

/* An i32 passes through fp32 memory as bits, so no node but a port or a constant needs a type. */
struct cpu_view cpu_map(struct cpu_builder *b, enum cpu_function function,
                        const struct cpu_view *inputs, int count)
{
    struct cpu_view views[3];
    memcpy(views, inputs, (size_t)count * sizeof *inputs);
    cpu_broadcast(views, count, CPU_RANK);
    int channels =
        function == CPU_COPY ? CPU_NONE : channel_axis_for(inputs, count, &views[0].dims);
    for (int i = 0; i < count && channels != CPU_NONE; i++)
        views[i] = cpu_channels_last(views[i], channels);
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_MAP, views[0].dims, views, count);
    node->function = function;
    for (int i = 0; i < count && node->axis == CPU_NONE; i++) {
        const struct cpu_node *input = views[i].node;
        if (input->kind != CPU_NODE_CONCAT && cpu_shape_equal(&input->dims, &node->dims) &&
            cpu_view_is_plain(&views[i])) {
            node->axis = input->axis;
            node->extent = input->extent;
        }
    }
    return cpu_view_of_image(node, channels);
}

struct cpu_view cpu_unary(struct cpu_builder *b, enum cpu_function function, struct cpu_view x)
{
    return cpu_map(b, function, &x, 1);
}

struct cpu_view cpu_binary(struct cpu_builder *b, enum cpu_function function, struct cpu_view x,
                           struct cpu_view y)
{
    return cpu_map(b, function, (struct cpu_view[]){x, y}, 2);
}

struct cpu_view cpu_with_number(struct cpu_builder *b, enum cpu_function function,
                                struct cpu_view x, double number)
{
    return cpu_binary(b, function, x, cpu_number(b, number));
}

struct cpu_view cpu_with_numbers(struct cpu_builder *b, enum cpu_function function,
                                 struct cpu_view x, double y, double z)
{
    return cpu_map(b, function, (struct cpu_view[]){x, cpu_number(b, y), cpu_number(b, z)}, 3);
}

struct cpu_view cpu_fold(struct cpu_builder *b, enum cpu_function function, struct cpu_view x,
                         int axis)
{
    if (x.dims.at[axis] == 1)
        return x;
    int channels = cpu_channel_axis(&x);
    x = cpu_channels_last(x, channels);
    axis = cpu_axis_after_move(axis, channels);
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_FOLD, x.dims, &x, 1);
    node->function = function;
    node->axis = axis;
    node->extent = x.dims.at[axis];
    node->dims.at[axis] = 1;
    return cpu_view_of_image(node, channels);
}

struct cpu_view cpu_reshape(struct cpu_builder *b, struct cpu_view x, struct cpu_shape dims)
{
    if (!cpu_view_reshape(&x, dims)) {
        x = cpu_unary(b, CPU_COPY, x);
        cpu_view_reshape(&x, dims);
    }
    return x;
}

struct cpu_view cpu_dense(struct cpu_builder *b, struct cpu_view x)
{
    struct cpu_view flat = x;
    int64_t count = cpu_shape_count(&x.dims);
    bool dense =
        cpu_view_reshape(&flat, CPU_SHAPE(count)) && (count == 1 || flat.strides.at[CPU_COLS] == 1);
    return dense ? x : cpu_unary(b, CPU_COPY, x);
}
