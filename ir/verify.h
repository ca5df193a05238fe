/* Checks what every pass may assume of a graph, and must leave true. */
#ifndef IR_VERIFY_H
#define IR_VERIFY_H

#include "ir/graph.h"

/* The rules that a GIR source can break: which ops a region may hold, what may cross into it,
 * and that the names of inputs, outputs and ports are distinct. Reports every breach. */
bool ir_verify_placement(const struct ir_graph *graph, struct ir_diags *diags);

/* Those, and the ones that only a faulty pass can break: types, order and use lists. */
bool ir_verify(const struct ir_graph *graph, struct ir_diags *diags);

#endif
