/* --verify-numerics: a graph's results on seeded values, to hold later forms of it against. */
#ifndef COMPILER_ANALYSIS_NUMERICS_H
#define COMPILER_ANALYSIS_NUMERICS_H

#include "ir/eval/tensor.h"
#include "ir/support/vec.h"
#include "passes/pipeline.h"

struct numerics_output {
    const char *name;
    struct ir_tensor value;     /* Stored as f32, or as i32 if it is that. */
    struct ir_tensor tolerance; /* For each element; infinite where rounding decides it. */
};

/* Start zeroed, or with the first three fields. */
struct numerics {
    uint64_t seed;
    int extra_runs;   /* With noise. They find rarer effects of rounding, such as a near tie. */
    double underflow; /* The absolute error that any op may make. */
    IR_VEC(struct numerics_output) outputs;
    IR_VEC(struct ir_tensor *) sources;
    struct ir_map inputs, weights; /* Those tensors, by name. */
    struct ir_arena arena;
    bool recorded;
};

/* Both are for the pass manager's caller: the first ahead of the passes, and the second after each.
 * A graph that cannot be evaluated gets a warning and no checks. False after an error that names
 * the pass. */
void numerics_begin(struct numerics *numerics, const struct ir_graph *graph,
                    struct ir_diags *diags);
bool numerics_after_pass(struct numerics *numerics, const struct pass_event *event,
                         struct ir_diags *diags);
void numerics_fini(struct numerics *numerics);

/* The value of an input or a weight, seeded when it is first asked for. It may be overwritten
 * until the results are recorded. NULL on failure. */
struct ir_tensor *numerics_source(struct numerics *numerics, const struct ir_op *op,
                                  struct ir_error *err);

/* Evaluates the graph, and works out how far fp16 rounding may move each element of its outputs. */
bool numerics_record(struct numerics *numerics, const struct ir_graph *graph, struct ir_error *err);

/* Each fails with the output and the element that differ most. */
bool numerics_check_graph(struct numerics *numerics, const struct ir_graph *graph,
                          struct ir_error *err);
bool numerics_check_output(const struct numerics_output *output, const struct ir_tensor *value,
                           struct ir_error *err);

/* How many of its elements have a finite tolerance. */
int64_t numerics_checked_count(const struct numerics_output *output);

#endif
