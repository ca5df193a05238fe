/* What a pass is, and the options of a run of passes. */
#ifndef PASSES_COMMON_OPTIONS_H
#define PASSES_COMMON_OPTIONS_H

#include "ir/graph.h"
#include "ir/target/target.h"

struct pass_compression;
struct pass_context;

struct pass {
    const char *name;
    const char *summary;
    /* Runs at -O0 too, where it does only what legality and right results need. */
    bool required;
    /* One of the two. `rewrite` is run by pass_rewrite, in pass.h. */
    void (*run)(struct pass_context *cx);
    struct ir_op *(*rewrite)(struct pass_context *cx, struct ir_op *op);
    /* Optional. The pass is skipped on a graph that has none of these ops. */
    const enum ir_opcode *triggers;
};

#define PASS_TRIGGERS(...) ((const enum ir_opcode[]){__VA_ARGS__, IR_INPUT}) /* Which ends it. */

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
    const struct pass_compression *compression; /* May be NULL. */
    /* Optional, for dumps, timing and numeric checks. Returning false stops the run. */
    bool (*before)(void *user, const struct pass_event *event);
    bool (*after)(void *user, const struct pass_event *event);
    void *user;
};

#endif
