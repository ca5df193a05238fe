/* Plans a graph once, and runs it without allocating. docs/cpu.md has the outline. */
#ifndef RUNTIME_CPU_PLAN_H
#define RUNTIME_CPU_PLAN_H

#include "ir/graph.h"
#include "runtime/cpu/machine.h"
#include "runtime/load/compressed.h"

/* What the planner needs to know of an input, output or weight. */
struct cpu_binding {
    int port;                               /* Its index in a run's `ports`, */
    enum ir_dtype dtype;                    /* and how its dense elements are stored there. */
    const void *data;                       /* Of a weight, which the plan borrows. */
    const struct rt_compressed *compressed; /* In its place. The plan borrows the codes alone. */
};

struct cpu_plan {
    struct ir_arena arena;
    struct cpu_step *steps;
};

/* `bindings` is indexed by op id. The plan keeps nothing of it or of the graph, and reserves its
 * scratch memory on the machine. After a failure, `arena.failed` says whether memory ran out, and
 * the plan still needs cpu_plan_fini. */
bool cpu_plan_init(struct cpu_plan *plan, struct cpu_machine *machine, const struct ir_graph *graph,
                   const struct cpu_binding *bindings, struct ir_error *err);
void cpu_plan_fini(struct cpu_plan *plan);

/* Fails for an id that is out of range, an i32 divisor of 0, or a whole op that finds no memory. */
bool cpu_plan_run(const struct cpu_plan *plan, struct cpu_machine *machine, void *const *ports,
                  struct ir_error *err);

#endif
