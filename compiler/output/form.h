/* An output form is a way to store a compiled model: the passes that lead to it, and its writer.
 * Each is a folder that defines one of these rows, and compiler/driver/formats.c lists them. */
#ifndef COMPILER_OUTPUT_FORM_H
#define COMPILER_OUTPUT_FORM_H

#include "ir/format/safetensors.h"
#include "passes/pipeline.h"

struct output_model {
    const struct ir_graph *graph; /* After the form's `finish`. */
    const char *path;
    /* With --sizes, the values that this graph was made for, as in "S=32"; otherwise NULL. The
     * sizes of one model are neighbours in the list, and have one path. */
    const char *size;
};

struct output_options {
    const struct ir_target *target;
    bool opset_chosen; /* Otherwise a form may take the oldest that will do. */
    /* May be NULL. With one, a weight that it lacks is an error unless the weight has an `init`,
     * or `partial_weights` leaves it to be bound at load. */
    const struct ir_checkpoint *weights;
    bool partial_weights;
    uint64_t blob_limit_bytes; /* Where a new blob file starts; 0 for the engine's 2 GB. */
    struct ir_diags *diags;
};

struct output_form {
    const char *suffix;
    enum ir_route route; /* Whose rules apply, unless --route says. */

    const struct pass_list *pipeline; /* The standard passes, which end with `finish`. */
    const struct pass_list *finish;   /* What the writer needs, whichever passes ran. */

    /* Checks the graphs against the target's rules and writes them, making the folder if need be.
     * False after an error has been reported, with nothing changed on disk. */
    bool (*write)(const struct output_model *models, size_t count,
                  const struct output_options *options);
};

extern const struct output_form output_artifact;

#endif
