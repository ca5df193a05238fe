/* What a plan comes down to, and the stages that make it from nodes. */
#ifndef RUNTIME_CPU_STEPS_H
#define RUNTIME_CPU_STEPS_H

#include "runtime/cpu/fused_loop.h"

struct cpu_bytes {
    const char *first;
    int64_t size_bytes;
};

/* One of the two. */
struct cpu_step {
    struct cpu_fused_loop *loop;
    struct cpu_node *node; /* Of a kind that does not fuse. */
    struct cpu_step *next;

    /* See prefetch.h. The weights of the next product that streams some; and in such a product, the
     * cache lines that the steps up to the next one will read. */
    struct cpu_bytes coming_weights;
    const char *const *coming_lines;
    int coming_line_count;
};

/* The steps that compute the output ports among the nodes up to `last`. Check the arena after. */
struct cpu_step *cpu_fuse(struct ir_arena *arena, struct cpu_node *last);

/* Gives each intermediate value its offset, and returns the floats that they need in all. Check
 * the arena after. */
int64_t cpu_place(struct ir_arena *arena, const struct cpu_step *steps);

#endif
