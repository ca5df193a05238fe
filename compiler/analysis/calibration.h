/* Runs a graph on sample inputs, to gather what its weights multiply. */
#ifndef COMPILER_ANALYSIS_CALIBRATION_H
#define COMPILER_ANALYSIS_CALIBRATION_H

#include "compiler/analysis/statistics.h"
#include "passes/compress/rules.h"

/* `samples` has a tensor for each input that is not a state: some number of its values, stacked on
 * a new first axis or joined along its own. Gives that number, or fails and says what is amiss. */
bool calibration_count(const struct ir_graph *graph, const struct ir_checkpoint *samples,
                       int64_t *out_count, struct ir_error *err);

/* Adds to the statistics of the weights that the rules make palettes of. */
bool calibration_run(const struct ir_graph *graph, const struct pass_compression *compression,
                     const struct ir_checkpoint *samples, struct statistics *statistics,
                     struct ir_error *err);

#endif
