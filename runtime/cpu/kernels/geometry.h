/* What the taps of a filter see of a conv's or a pool's input, which is an image in fp32: a matrix
 * with a row for each pixel and a column for each channel.
 *
 * As a matrix, the windows have a row for each place of the output, and a column for each tap and
 * channel. It never exists whole: kernels read the pieces that they need from the image. */
#ifndef RUNTIME_CPU_KERNELS_GEOMETRY_H
#define RUNTIME_CPU_KERNELS_GEOMETRY_H

#include <stdbool.h>
#include <stdint.h>

/* At a place, a tap sees origin + place * stride + tap * dilation; outside the input, nothing. */
struct cpu_window_axis {
    int64_t size, places, taps;
    int64_t origin, stride, dilation;
};

enum cpu_window_method {
    CPU_DIRECT,    /* The filters have a row for each tap and channel, */
    CPU_WINOGRAD,  /* or for each channel and tap, */
    CPU_DEPTHWISE, /* or for each tap. */
    CPU_MAX_POOL,
};

struct cpu_windows {
    enum cpu_window_method method;
    struct cpu_window_axis down, across;
    int64_t groups, channels; /* The channels of one group. */
};

static inline bool cpu_sees_each_once(const struct cpu_window_axis *axis)
{
    return axis->taps == 1 && axis->stride == 1 && axis->origin == 0 && axis->places == axis->size;
}

/* Whether the windows are the image itself. */
static inline bool cpu_is_pointwise(const struct cpu_windows *windows)
{
    return cpu_sees_each_once(&windows->down) && cpu_sees_each_once(&windows->across);
}

/* A rectangle of a matrix. */
struct cpu_window_range {
    int64_t row, rows, col, cols;
};

/* Winograd's method works out a square of places from a slightly larger one of pixels, by a product
 * for each of its points. The transformed operands are made for this many channels at a time. */
enum {
    CPU_SQUARE_PLACES = 4,
    CPU_SQUARE_PIXELS = 6,
    CPU_SQUARE_POINTS = CPU_SQUARE_PIXELS * CPU_SQUARE_PIXELS,
    CPU_SQUARE_DEPTH = 32,
};

/* A tile for each point, all with one stride. */
struct cpu_points {
    float *at[CPU_SQUARE_POINTS];
    int64_t stride;
};

#endif
