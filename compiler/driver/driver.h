/* What stands behind the handles of anec.h. */
#ifndef COMPILER_DRIVER_DRIVER_H
#define COMPILER_DRIVER_DRIVER_H

#include "compiler/analysis/statistics.h"
#include "compiler/anec.h"
#include "compiler/frontend/frontend.h"
#include "compiler/output/form.h"
#include "passes/compress/rules.h"

#define DRIVER_MAX_SIZES 128 /* As many shapes as Core ML will enumerate. */

struct anec_compiler {
    anec_handler *handler;
    void *user;
    struct ir_diags diags;
    struct ir_target target;
    bool all_targets, route_chosen, opset_chosen;
    const struct output_form *form; /* NULL for the default. */
    const char *graph;
    frontend_bindings defines, shapes, sizes, imports, aliases;
    IR_VEC(const char *) weight_paths, weight_inputs;
    IR_VEC(const struct pass *) passes, disabled_passes;
    IR_VEC(struct compress_rule) compress_rules;
    IR_VEC(const char *) calibration_paths;
    struct statistics statistics;
    bool passes_chosen, unoptimized, verify_each, verify_numerics;
    struct ir_arena strings;
};

struct driver_size {
    struct ir_graph *graph;
    const char *label; /* "S=32", or NULL without --sizes. */
};

struct anec_model {
    struct anec_compiler *compiler;
    const struct frontend *frontend;
    const struct output_form *form;
    enum ir_route usual_route;
    struct ir_target target; /* Read it through driver_target. */
    IR_VEC(struct driver_size) sizes;
    struct ir_graph *graph;        /* Of the size that is in the passes, or else of the first. */
    struct ir_checkpoint weights;  /* With the statistics of calibration among them. */
    struct statistics statistics;  /* From the samples of --calibrate. */
    struct ir_departures as_given; /* At the first size. */
    bool has_weights, has_statistics, is_in_passes, finished;
    struct ir_text text; /* The last that anec_print gave. */
};

/* Each reports an error that has no place in a file, and returns false. */
bool driver_fail(struct anec_compiler *compiler, const char *format, ...) IR_PRINTF(2, 3);
bool driver_out_of_memory(struct anec_compiler *compiler);
bool driver_refuse_null(struct anec_compiler *compiler, const char *function, const char *argument);

/* For a public function: whether neither the compiler nor the argument is NULL. */
#define driver_given(compiler, argument) \
    (((compiler) && (argument)) || (driver_refuse_null(compiler, __func__, #argument), false))

/* formats.c: the front ends and output forms. */

/* An input with the front end that reads it. */
struct driver_input {
    const struct frontend *frontend;
    struct frontend_input input;
    struct ir_file file;
};

bool driver_open_input(struct anec_compiler *compiler, const char *path, struct driver_input *out);
struct driver_input driver_text_input(const char *name, const char *text, size_t size_bytes);

/* Whether --check applies the rules of that route, unless told another. */
bool driver_is_for_coreml(const struct driver_input *input);

/* From a checkpoint, or from any model that has weights of its own. */
bool driver_add_weights(struct ir_checkpoint *weights, const char *path, const char *graph,
                        struct ir_error *err);

/* NULL after an error, for a path that names a format which anec does not write. */
const struct output_form *driver_form_for(struct anec_compiler *compiler, const char *path);
const struct output_form *driver_form_for_route(enum ir_route route);

/* load.c */

/* The compiler's target as it is now, with the route that suits the model unless one was chosen. */
const struct ir_target *driver_target(struct anec_model *model);

/* sizes.c */

/* Loads a graph for each combination of the values of --sizes, or the one graph without any. */
bool driver_load_sizes(struct anec_model *model, const struct frontend_input *input,
                       const struct frontend_options *options);

/* Adds to an error which size it is about. Returns false. */
bool driver_note_size(struct anec_model *model, const char *label);

/* output.c */

/* Opens the file of a `weights` line, unless the model has its weights. */
bool driver_open_weights(struct anec_model *model);

/* compression.c */

/* Keeps the text. */
bool driver_add_compress_rule(struct anec_compiler *compiler, const char *text);

/* Ahead of the passes: calibrates, and gives the model the statistics among its weights. */
bool driver_prepare_compression(struct anec_model *model, struct pass_compression *out);

/* calibrate.c */

bool driver_calibrate(struct anec_model *model, const struct pass_compression *compression,
                      struct ir_error *err);

/* run_passes.c */

/* Runs the output form's `finish`, unless that has been done. */
bool driver_finish(struct anec_model *model);

#endif
