/* Builds concats, and sees through them. A reader that takes the parts where they lie leaves the
 * concat unread, and it is then never copied together. */
#ifndef RUNTIME_CPU_CONCAT_H
#define RUNTIME_CPU_CONCAT_H

#include "runtime/cpu/build.h"

enum { CPU_MAX_PARTS = 8 };

struct cpu_parts {
    int count;
    struct cpu_view at[CPU_MAX_PARTS];
};

struct cpu_view cpu_concat(struct cpu_builder *b, const struct cpu_view *inputs, int count,
                           int axis);
struct cpu_view cpu_pad(struct cpu_builder *b, struct cpu_view x, int axis, int64_t before,
                        int64_t after, struct cpu_view filler);

/* The views that make up `x` along an axis: `x` alone, unless it is a short concat there. */
struct cpu_parts cpu_parts_of(struct cpu_view x, int axis);

/* x + y. The engine has no concat, so the compiler writes one as a sum of values padded with
 * zeros, which this turns back. */
struct cpu_view cpu_add(struct cpu_builder *b, struct cpu_view x, struct cpu_view y);

#endif
