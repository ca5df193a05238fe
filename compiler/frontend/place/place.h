/* Placement: which ops run on the engine, and which on the host. Every front end ends with it.
 *
 * A front end builds its ops in a kernel that is marked `loose`, whatever they are, and decides
 * nothing. An op that the source put in a `kernel` or `host` block is in a region without that
 * mark, and stays there. */
#ifndef COMPILER_FRONTEND_PLACE_PLACE_H
#define COMPILER_FRONTEND_PLACE_PLACE_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"
#include "ir/target/target.h"

/* For an imported model, before place_graph: each f32 weight whose values fp16 would rob of their
 * meaning becomes a constant. A failure marks the graph. */
void place_reveal_constants(struct ir_graph *graph, const struct ir_checkpoint *weights,
                            struct ir_diags *diags);

/* Divides each loose kernel into as few kernels and host blocks as it can. An op goes to the host
 * if the target does not take it, or if fp16 would change its meaning; if it reads only weights and
 * constants, it goes among the derived weights instead. Then checks the placement of every op.
 *
 * The graph must have its outputs. NULL is the default target. False after reporting an error. */
bool place_graph(struct ir_graph *graph, const struct ir_target *target, struct ir_diags *diags);

#endif
