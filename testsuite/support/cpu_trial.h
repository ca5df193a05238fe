/* A graph that a test builds, runs through the cpu planner, and holds against the evaluator. */
#ifndef TESTSUITE_SUPPORT_CPU_TRIAL_H
#define TESTSUITE_SUPPORT_CPU_TRIAL_H

#include "ir/build.h"
#include "ir/eval/random.h"
#include "runtime/cpu/plan.h"

enum { TRIAL_MAX_PORTS = 256 };

struct trial {
    struct ir_builder b;
    struct ir_diags diags;
    struct ir_random random;
    int port_count;
    struct ir_op *ports[TRIAL_MAX_PORTS];
    struct ir_tensor tensors[TRIAL_MAX_PORTS];
    /* Where set, the plan takes this for an input, and only the evaluator reads its tensor. */
    const struct rt_compressed *compressed[TRIAL_MAX_PORTS];
    struct cpu_plan plan;
    struct ir_error err;
};

void trial_init(struct trial *trial, uint64_t seed);
void trial_fini(struct trial *trial);

/* An input with random values, stored as its type says. Float outputs are stored as fp32. */
struct ir_op *trial_input(struct trial *trial, enum ir_dtype dtype, struct ir_ints shape);
struct ir_op *trial_output(struct trial *trial, struct ir_op *value);
struct ir_tensor *trial_tensor(struct trial *trial, const struct ir_op *port);

/* Replaces the plan; runs it. */
void trial_plan(struct trial *trial, struct cpu_machine *machine);
bool trial_run(struct trial *trial, struct cpu_machine *machine);

/* Whether the last run's outputs are the evaluator's, but for fp32 rounding. Prints the first
 * that is not. */
bool trial_matches(struct trial *trial);

#endif
