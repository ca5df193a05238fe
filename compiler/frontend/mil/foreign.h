/* MIL from elsewhere: parsing it, reviewing it, and loading it as a graph to repair. */
#ifndef COMPILER_FRONTEND_MIL_FOREIGN_H
#define COMPILER_FRONTEND_MIL_FOREIGN_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"
#include "ir/target/target.h"

/* Blob files, and a manifest if there is one, are looked for beside `path`. */
struct foreign_input {
    const char *path, *text;
    size_t size_bytes;
};

/* Whether an input is MIL rather than GIR, by its suffix or else by its first word. */
bool foreign_is_mil(const struct foreign_input *input);

/* Each returns false after reporting an error. `name_chips` is for `--target all`. */
bool foreign_parse(const struct foreign_input *input, struct ir_diags *diags);
bool foreign_check(const struct foreign_input *input, const struct ir_target *target,
                   bool name_chips, struct ir_diags *diags);

/* The same review of what a graph lowers to, after pass_prepare_for_emission. */
bool foreign_check_graph(const struct ir_graph *graph, const struct ir_target *target,
                         bool name_chips, struct ir_diags *diags);

/* Imports a function: the one named, else `main` or the only one. Each BLOBFILE constant becomes a
 * weight of its own name. Its values are added to `weights`, unless that has the name already or
 * the file is absent, which gets a warning. Where any are added, the graph's `weights_path` is the
 * MIL file. The graph owns its source. NULL after reporting an error. */
struct ir_graph *foreign_load(const struct foreign_input *input, const char *function_name,
                              struct ir_checkpoint *weights, struct ir_diags *diags);

/* As ir_checkpoint_add_path, but also takes a .mil file, for the constants of its function. So the
 * GIR that is printed for a foreign program finds its weights. */
bool foreign_add_weights(struct ir_checkpoint *weights, const char *path, const char *function_name,
                         struct ir_error *err);

#endif
