/* The passes by name, the standard order, and the manager that runs a list of them. */
#ifndef PASSES_PIPELINE_H
#define PASSES_PIPELINE_H

#include "ir/graph.h"
#include "ir/target/target.h"

struct pass_context;

struct pass {
    const char *name;
    const char *summary;
    /* Runs at -O0 too, where it does only what legality and right results need. */
    bool required;
    /* One of the two. `rewrite` is run by pass_rewrite, in passes/pass.h. */
    void (*run)(struct pass_context *cx);
    struct ir_op *(*rewrite)(struct pass_context *cx, struct ir_op *op);
};

struct pass_list {
    const struct pass *const *passes;
    size_t count;
};

extern const struct pass_list pass_registry;          /* Each pass once, by name. */
extern const struct pass_list pass_standard_pipeline; /* Some passes come more than once. */

/* NULL when there is none of that name. */
const struct pass *pass_find(const char *name);

struct pass_event {
    const struct pass *pass;
    size_t position; /* In the list. */
    struct ir_graph *graph;
    bool changed;   /* After the pass only. */
    double seconds; /* Likewise. */
};

struct pass_options {
    const struct ir_target *target;
    struct ir_diags *diags;
    bool optimize;    /* False for -O0, which skips the passes that are not required. */
    bool verify_each; /* Verifies the graph after every pass. */
    /* Shell patterns for the weights that kernels are to take through ports. */
    const char *const *weight_inputs;
    size_t weight_input_count;
    /* Optional, for dumps, timing and numeric checks. Returning false stops the run. */
    bool (*before)(void *user, const struct pass_event *event);
    bool (*after)(void *user, const struct pass_event *event);
    void *user;
};

/* False after an error has been reported; the graph is then good only for destroying. */
bool pass_run(struct ir_graph *graph, struct pass_list list, const struct pass_options *options);

/* What the emitter needs whichever passes ran, and the standard pipeline leaves true already:
 * no dead op or empty program, and a port on every value that crosses a program's edge, static
 * operands aside. Inputs and outputs are named i000.. and o000.. in the order of their ops. */
bool pass_prepare_for_emission(struct ir_graph *graph, const struct pass_options *options);

/* Whether a list ends with the passes that do that. */
bool pass_list_prepares(struct pass_list list);

#endif
