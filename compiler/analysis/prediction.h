/* Which ops of a model would leave the engine, and whether they still do once it is compiled. */
#ifndef COMPILER_ANALYSIS_PREDICTION_H
#define COMPILER_ANALYSIS_PREDICTION_H

#include "ir/graph.h"
#include "ir/target/departures.h"

/* For a graph that no pass has changed. MIL is judged as it is written, by mil_find_departures. */
void prediction_find_departures(const struct ir_graph *graph, const struct ir_target *target,
                                struct ir_departures *out);

/* Appends lines of text. `compiled` is NULL if the model does not compile. Sets `out->failed` when
 * memory runs out. */
void prediction_report(const struct ir_departures *as_given, const struct ir_graph *compiled,
                       const struct ir_target *target, struct ir_text *out);

/* The same as notes, if any op would leave. */
void prediction_note(const struct ir_departures *as_given, const struct ir_graph *compiled,
                     const struct ir_target *target, struct ir_diags *diags);

#endif
