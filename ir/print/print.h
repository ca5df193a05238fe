/* A graph as text. Each function appends, and sets `out->failed` when memory runs out. */
#ifndef IR_PRINT_PRINT_H
#define IR_PRINT_PRINT_H

#include "ir/graph.h"

/* Flat GIR, which parses back to an equal graph. */
void ir_print(const struct ir_graph *graph, struct ir_text *out);

/* Graphviz DOT, with each program a cluster. */
void ir_print_dot(const struct ir_graph *graph, struct ir_text *out);

#endif
