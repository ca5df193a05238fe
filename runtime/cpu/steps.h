/* What a plan comes down to, and the stages that make it from nodes. */
#ifndef RUNTIME_CPU_STEPS_H
#define RUNTIME_CPU_STEPS_H

#include "runtime/cpu/fused_loop.h"

/* One of the two. */
struct cpu_step {
    struct cpu_fused_loop *loop;
    struct cpu_node *node; /* Of a kind that does not fuse. */
    struct cpu_step *next;
    const struct cpu_node *coming_weights; /* Of the next product that streams some, or NULL. */
};

/* The steps that compute the output ports among the nodes up to `last`. Check the arena after. */
struct cpu_step *cpu_fuse(struct ir_arena *arena, struct cpu_node *last);

/* Gives each intermediate value its offset, and returns the floats that they need in all. Check
 * the arena after. */
int64_t cpu_place(struct ir_arena *arena, const struct cpu_step *steps);

#endif
