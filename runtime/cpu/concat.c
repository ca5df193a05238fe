#include "runtime/cpu/concat.h"

struct cpu_view cpu_concat(struct cpu_builder *b, const struct cpu_view *inputs, int count,
                           int axis)
{
    if (count == 1)
        return inputs[0];
    int channels = CPU_NONE;
    for (int i = 0; i < count && channels == CPU_NONE; i++)
        channels = cpu_channel_axis(&inputs[i]);
    struct cpu_view whole = inputs[0];
    for (int i = 1; i < count; i++)
        whole.dims.at[axis] += inputs[i].dims.at[axis];
    struct cpu_node *node =
        cpu_node_create(b, CPU_NODE_CONCAT, cpu_channels_last(whole, channels).dims, inputs, count);
    node->axis = cpu_axis_after_move(axis, channels);
    for (int i = 0; i < node->input_count; i++)
        node->inputs[i] = cpu_channels_last(inputs[i], channels);
    return cpu_view_of_image(node, channels);
}

struct cpu_view cpu_pad(struct cpu_builder *b, struct cpu_view x, int axis, int64_t before,
                        int64_t after, struct cpu_view filler)
{
    struct cpu_view parts[3];
    int count = 0;
    filler.dims = x.dims;
    if (before)
        parts[count++] = cpu_view_slice(filler, axis, 0, before);
    parts[count++] = x;
    if (after)
        parts[count++] = cpu_view_slice(filler, axis, 0, after);
    return cpu_concat(b, parts, count, axis);
}

/* The axis of its node that an axis of a view runs over from end to end, or CPU_NONE. */
static int node_axis(const struct cpu_view *view, int axis)
{
    struct cpu_view whole = cpu_view_of(view->node);
    for (int own = 0; own < CPU_RANK; own++)
        if (whole.strides.at[own] == view->strides.at[axis] &&
            whole.dims.at[own] == view->dims.at[axis])
            return own;
    return CPU_NONE;
}

struct cpu_parts cpu_parts_of(struct cpu_view x, int axis)
{
    const struct cpu_node *concat = x.node;
    struct cpu_parts alone = {1, {x}}, parts = {.count = concat->input_count};
    if (concat->kind != CPU_NODE_CONCAT || parts.count < 2 || parts.count > CPU_MAX_PARTS ||
        x.offset != 0 || node_axis(&x, axis) != concat->axis)
        return alone;
    for (int i = 0; i < parts.count; i++) {
        const struct cpu_view *input = &concat->inputs[i];
        parts.at[i] = (struct cpu_view){input->node, input->offset, .dims = x.dims};
        for (int at = 0; at < CPU_RANK; at++) {
            if (x.strides.at[at] == 0)
                continue;
            int own = node_axis(&x, at);
            if (own == CPU_NONE || (own == concat->axis && at != axis))
                return alone;
            cpu_view_set_axis(&parts.at[i], at, input->dims.at[own], input->strides.at[own]);
        }
    }
    return parts;
}

/* Takes `size` from the front of the part at `*index`, and moves on if that uses it up. */
static struct cpu_view take(struct cpu_parts *parts, int *index, int axis, int64_t size)
{
    struct cpu_view part = parts->at[*index];
    int64_t rest = part.dims.at[axis] - size;
    if (rest)
        parts->at[*index] = cpu_view_slice(part, axis, size, rest);
    else
        ++*index;
    return cpu_view_slice(part, axis, 0, size);
}

/* False where neither side is zero at some place. */
static bool overlay(const struct cpu_builder *b, struct cpu_parts x, struct cpu_parts y, int axis,
                    struct cpu_parts *out)
{
    out->count = 0;
    for (int i = 0, j = 0; i < x.count;) {
        int64_t size = ir_min(x.at[i].dims.at[axis], y.at[j].dims.at[axis]);
        struct cpu_view left = take(&x, &i, axis, size), right = take(&y, &j, axis, size);
        if ((left.node != b->zero && right.node != b->zero) || out->count == CPU_MAX_PARTS)
            return false;
        out->at[out->count++] = left.node == b->zero ? right : left;
    }
    return true;
}

struct cpu_view cpu_add(struct cpu_builder *b, struct cpu_view x, struct cpu_view y)
{
    if (x.node->kind == CPU_NODE_CONCAT && cpu_shape_equal(&x.dims, &y.dims)) {
        struct cpu_parts sum;
        for (int axis = 0; axis < CPU_RANK; axis++)
            if (overlay(b, cpu_parts_of(x, axis), cpu_parts_of(y, axis), axis, &sum))
                return cpu_concat(b, sum.at, sum.count, axis);
    }
    return cpu_binary(b, CPU_ADD, x, y);
}
