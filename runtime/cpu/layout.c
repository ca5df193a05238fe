#include "runtime/cpu/layout.h"

int cpu_axis_after_move(int axis, int channel_axis)
{
    if (channel_axis == CPU_NONE || axis < channel_axis)
        return axis;
    return axis == channel_axis ? CPU_COLS : axis - 1;
}

struct cpu_view cpu_channels_last(struct cpu_view view, int channel_axis)
{
    int order[CPU_RANK];
    for (int axis = 0; axis < CPU_RANK; axis++)
        order[cpu_axis_after_move(axis, channel_axis)] = axis;
    return cpu_view_permute(view, order);
}

struct cpu_view cpu_channels_back(struct cpu_view view, int channel_axis)
{
    int order[CPU_RANK];
    for (int axis = 0; axis < CPU_RANK; axis++)
        order[axis] = cpu_axis_after_move(axis, channel_axis);
    return cpu_view_permute(view, order);
}

/* A lone channel, as a norm's mean has, leaves no stride to go by. */
int cpu_channel_axis(const struct cpu_view *view)
{
    for (int axis = CPU_COLS; axis >= 0 && view->node->is_image; axis--) {
        struct cpu_view moved = cpu_channels_last(*view, axis);
        if (view->node->dims.at[CPU_COLS] > 1 ? view->strides.at[axis] == 1
                                              : cpu_view_is_plain(&moved))
            return axis;
    }
    return CPU_NONE;
}

struct cpu_view cpu_view_of_image(struct cpu_node *node, int channel_axis)
{
    node->is_image = channel_axis != CPU_NONE;
    return cpu_channels_back(cpu_view_of(node), channel_axis);
}
