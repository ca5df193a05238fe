/* Lists the weights that a graph stores compressed, with their bytes and what they lose. */
#ifndef COMPILER_OUTPUT_COMPRESSED_H
#define COMPILER_OUTPUT_COMPRESSED_H

#include "compiler/output/form.h"
#include "ir/manifest/manifest.h"
#include "ir/weights/derive.h"

/* By a weight's name. Zeroed, it is empty. */
struct output_losses {
    struct ir_map by_name;
    struct ir_arena arena;
    const struct ir_checkpoint *moments; /* As in struct ir_loss. */
};

/* Makes the deriver's next run, which is to give these codes, add to their weight's loss. */
bool output_watch_loss(struct output_losses *losses, struct ir_deriver *deriver,
                       const struct ir_op *codes, struct ir_error *err);
void output_losses_fini(struct output_losses *losses);

/* The pieces of one weight make one item. The list is in the arena, and borrows from the graph. */
bool output_list_compressed(const struct ir_graph *graph, const struct ir_target *target,
                            const struct output_losses *losses, struct ir_arena *arena,
                            struct ir_compressed_weight **out_weights, size_t *out_count);

/* Derives the codes for the sake of their errors, and appends the table if it has any rows. */
bool output_report_compressed(const struct ir_graph *graph, const struct output_options *options,
                              struct ir_text *out, struct ir_error *err);

#endif
