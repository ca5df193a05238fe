/* Finds the ops that an exporter has spelled out in arithmetic. */
#ifndef PASSES_RECOGNIZE_H
#define PASSES_RECOGNIZE_H

#include "ir/graph.h"
#include "ir/target/target.h"

/* For an imported graph, ahead of placement, which would divide the patterns. False after
 * reporting an error. */
bool pass_recognize_imported(struct ir_graph *graph, const struct ir_target *target,
                             struct ir_diags *diags);

#endif
