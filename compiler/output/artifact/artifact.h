/* From prepared graphs to MIL text, manifests and blob files. */
#ifndef COMPILER_OUTPUT_ARTIFACT_ARTIFACT_H
#define COMPILER_OUTPUT_ARTIFACT_ARTIFACT_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"
#include "ir/target/target.h"

struct artifact_model {
    const struct ir_graph *graph; /* After pass_prepare_for_emission. */
    const char *mil_path;         /* The manifest goes beside it. */
};

struct artifact_options {
    const struct ir_target *target;
    /* May be NULL. With one, a weight that it lacks is an error unless the weight has an `init`,
     * or `partial_weights` leaves it to be bound at load. */
    const struct ir_checkpoint *weights;
    bool partial_weights;
    uint64_t blob_limit_bytes; /* Where a new blob file starts; 0 for the engine's 2 GB. */
    struct ir_diags *diags;
};

/* Lowers the graphs, checks them against the target's rules, and writes their files, making the
 * folder if need be. The models lie in one folder and share their blob files, which are named
 * after the first. False after an error has been reported, with nothing changed on disk. */
bool artifact_write(const struct artifact_model *models, size_t count,
                    const struct artifact_options *options);

/* The same for one model with nothing written. Appends, to those of the two that are not NULL, the
 * text of model.mil, and that of model.json with the graph as one more member, "ir". With both NULL
 * it only checks, and reads no weight. */
bool artifact_render(const struct artifact_model *model, const struct artifact_options *options,
                     struct ir_text *mil, struct ir_text *manifest);

#endif
