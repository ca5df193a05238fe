/* The GIR front end: text in, a checked graph out. It parses each file into a tree, then runs the
 * tree of one graph: loops unroll, funcs inline, and what touches a tensor becomes an op. */
#ifndef COMPILER_FRONTEND_GIR_GIR_H
#define COMPILER_FRONTEND_GIR_GIR_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"
#include "ir/target/target.h"

struct gir_named_text {
    const char *name, *text;
};

struct gir_options {
    const char *graph;                    /* NULL for `main`, or the only one. */
    const struct gir_named_text *defines; /* Values for params. The last of a name counts. */
    size_t define_count;
    const struct gir_named_text *imports; /* Found by the name in the `import` line. */
    size_t import_count;
    const struct ir_target *target; /* NULL for the default. */
    /* For a weight with no type. If this is NULL or empty, the `weights` line is followed. */
    const struct ir_checkpoint *weights;
};

/* The graph keeps its own copy of every source, so nothing need outlive this call. `options` may
 * be NULL. Returns NULL after reporting errors. */
struct ir_graph *gir_load_text(const char *path, const char *text, size_t size_bytes,
                               const struct gir_options *options, struct ir_diags *diags);

/* Checks every graph in the text, of which there may be none; or the one that `options` names. */
bool gir_check_text(const char *path, const char *text, size_t size_bytes,
                    const struct gir_options *options, struct ir_diags *diags);

#endif
