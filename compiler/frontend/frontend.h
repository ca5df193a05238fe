/* A front end reads one format of model. Each is a folder that defines one of these rows, and
 * compiler/driver/formats.c lists them. */
#ifndef COMPILER_FRONTEND_FRONTEND_H
#define COMPILER_FRONTEND_FRONTEND_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"
#include "ir/target/departures.h"

/* A file's contents, which last only for the call; or a folder, whose `bytes` are NULL. Other
 * files of the model are looked for beside `path`, or in it. */
struct frontend_input {
    const char *path, *bytes;
    size_t size_bytes;
    bool is_file; /* The bytes are those of the plain file at `path`, which can be mapped again. */
};

struct frontend_binding {
    const char *name, *text;
};

/* Of several with one name, the last counts. */
typedef IR_VEC(struct frontend_binding) frontend_bindings;

struct frontend_options {
    const struct ir_target *target;
    bool name_chips;           /* For --target all. */
    const char *graph;         /* NULL for `main`, or the only one. */
    frontend_bindings defines; /* -D, and one value of each --sizes. */
    frontend_bindings shapes;  /* --shape, which compiler/frontend/shapes.h applies. */
    frontend_bindings imports; /* Sources that are served from memory. */
    struct ir_diags *diags;
    /* Optional. A front end that knows more of the given ops than their graph shows fills this. */
    struct ir_departures *as_given;
};

/* The functions that take options report their own errors. */
struct frontend {
    const char *suffix; /* A path that ends so is of this format, whatever it holds. */
    bool is_folder;
    bool is_text; /* It gets UTF-8, whichever way the file was saved. */
    size_t max_bytes;
    bool is_for_coreml;  /* --check applies the rules of that route, unless told another. */
    bool brings_weights; /* One that is missing is then no error, and can be bound at load. */

    /* Optional. Whether an input with no known suffix is of this format. */
    bool (*recognise)(const struct frontend_input *input);

    /* A placed graph that owns its sources, or NULL. `weights` holds those of --weights, and gains
     * the model's own, but for names that it has already. With --sizes, one checkpoint serves a
     * call for each size, so a name must stand for the same values at every size. */
    struct ir_graph *(*load)(const struct frontend_input *input,
                             const struct frontend_options *options, struct ir_checkpoint *weights);

    /* Optional, for --syntax-only and --check. Without them the driver loads the model, and checks
     * the rules on what it compiles to. */
    bool (*check_syntax)(const struct frontend_input *input,
                         const struct frontend_options *options);
    bool (*check_rules)(const struct frontend_input *input, const struct frontend_options *options);

    /* Optional. Adds the model's weights alone. GIR that is printed for an import names the model
     * in its `weights` line, and finds its values this way. */
    bool (*add_weights)(struct ir_checkpoint *weights, const char *path, const char *graph,
                        struct ir_error *err);
};

extern const struct frontend frontend_gir, frontend_mil, frontend_package;

#endif
