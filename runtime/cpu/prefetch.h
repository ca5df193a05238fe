/* A product that streams its weights is bound by memory, which would lie idle during the small
 * steps between two of them. It also empties the caches, so those steps would wait for every part
 * of the plan that they read. Both are fetched ahead. No result depends on any of this. */
#ifndef RUNTIME_CPU_PREFETCH_H
#define RUNTIME_CPU_PREFETCH_H

#include "runtime/cpu/steps.h"

/* Fills in the steps' `coming` fields, and asks for huge pages under the weights. Check the arena
 * after. */
void cpu_prefetch_plan(struct ir_arena *arena, struct cpu_step *steps);

/* Before the step runs. */
void cpu_prefetch_for(const struct cpu_step *step, const struct cpu_machine *machine);

#endif
