/* What the taps of a filter see of a conv's input. As a matrix, the windows have a row for each
 * channel and tap, and a column for each place of the output. It never exists whole: kernels read
 * the pieces that they need from the input, whose channels are dense planes of fp32. */
#ifndef RUNTIME_CPU_KERNELS_GEOMETRY_H
#define RUNTIME_CPU_KERNELS_GEOMETRY_H

#include <stdint.h>

/* At a place, a tap sees origin + place * stride + tap * dilation; outside the input, that is 0. */
struct cpu_window_axis {
    int64_t size, places, taps;
    int64_t origin, stride, dilation;
};

struct cpu_windows {
    struct cpu_window_axis down, across;
    int64_t channels;
    /* For a depthwise conv: each channel has so many filters, which see it alone. Otherwise 0. */
    int64_t multiplier;
};

/* A rectangle of that matrix. */
struct cpu_window_range {
    int64_t row, rows, col, cols;
};

#endif
