/* Graphs as JSON, driven by the op table. An op is an object such as
 *
 *   {"op": "transpose", "operands": [0], "attrs": {"perm": [1, 0]}}
 *
 * whose operands are the positions of earlier ops. Numbers that JSON lacks are the strings "inf",
 * "-inf" and "nan", and a constant's data is its little-endian bytes in hexadecimal. */
#ifndef IR_MANIFEST_GRAPH_JSON_H
#define IR_MANIFEST_GRAPH_JSON_H

#include "ir/graph.h"

struct json_t;

/* Appends {"graph": NAME, "regions": [{"kind", "name", "ops"}]}, one op to a line, with each op's
 * position, type, name and location. It holds one op's JSON at a time. */
bool ir_graph_write_json(const struct ir_graph *graph, struct ir_text *out, struct ir_error *err);

/* `positions` is indexed by op id. NULL when memory runs out. */
struct json_t *ir_op_to_json(const struct ir_op *op, const uint32_t *positions);

/* Whether a reader of format 1 manifests would derive the same values from the op. */
bool ir_op_is_of_format_1(const struct ir_op *op);

/* Builds the op in the graph's sources or derived weights, with every check. `earlier` holds the
 * ops that it may use. NULL on failure. */
struct ir_op *ir_static_op_from_json(struct ir_graph *graph, const struct json_t *json,
                                     struct ir_op *const *earlier, size_t earlier_count,
                                     struct ir_error *err);

#endif
