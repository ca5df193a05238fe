/* MIL from elsewhere: parsing it, reviewing it, and loading it as a graph to repair. */
#ifndef COMPILER_FRONTEND_MIL_FOREIGN_H
#define COMPILER_FRONTEND_MIL_FOREIGN_H

#include "compiler/frontend/frontend.h"

/* MIL text, whose blob files and manifest are looked for beside `path`; or with no text, the
 * package that `path` is. */
struct foreign_input {
    const char *path, *text;
    size_t size_bytes;
    const struct frontend_options *options; /* For --graph and --shape; may be NULL. */
};

/* Whether an input is MIL rather than GIR, by its suffix or else by its first word. */
bool foreign_is_mil(const struct foreign_input *input);

/* Each returns false after reporting an error. `name_chips` is for `--target all`. */
bool foreign_parse(const struct foreign_input *input, struct ir_diags *diags);
bool foreign_check(const struct foreign_input *input, const struct ir_target *target,
                   bool name_chips, struct ir_diags *diags);

/* The same review of what a graph lowers to, once it has its ports. */
bool foreign_check_graph(const struct ir_graph *graph, const struct ir_target *target,
                         bool name_chips, struct ir_diags *diags);

/* Imports a function: the one that the options name, else the default. Each BLOBFILE constant
 * becomes a weight of its own name. Its values are added to `weights`, unless that has the name
 * already or the file is absent, which gets a warning. Where any are added, the graph's
 * `weights_path` is the input. The graph owns its sources. NULL after reporting an error. */
struct ir_graph *foreign_load(const struct foreign_input *input, struct ir_checkpoint *weights);

/* Adds the constants of a function of a .mil file or a package. So the GIR that is printed for a
 * foreign program finds its weights. */
bool foreign_add_weights(struct ir_checkpoint *weights, const char *path, const char *function_name,
                         struct ir_error *err);

#endif
