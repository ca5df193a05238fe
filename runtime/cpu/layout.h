/* Convs and pools read and write images with the channels last, whatever the order of the graph's
 * axes. What is computed from an image is laid out as one too, so a network is turned only where it
 * starts and ends. The graph sees each such node through a view that moves the channels back. */
#ifndef RUNTIME_CPU_LAYOUT_H
#define RUNTIME_CPU_LAYOUT_H

#include "runtime/cpu/node.h"

/* The axis of a view that runs over an image's channels, or CPU_NONE. */
int cpu_channel_axis(const struct cpu_view *view);

/* Moves an axis to the end, and back again. With CPU_NONE they change nothing. */
struct cpu_view cpu_channels_last(struct cpu_view view, int channel_axis);
struct cpu_view cpu_channels_back(struct cpu_view view, int channel_axis);

/* Where `axis` is once the channels are last. */
int cpu_axis_after_move(int axis, int channel_axis);

/* All of a node that was built with that axis moved to the end, in the order before the move. */
struct cpu_view cpu_view_of_image(struct cpu_node *node, int channel_axis);

#endif
