/* Port ops, which mark each value that crosses the edge of a program. */
#ifndef PASSES_COMMON_PORTS_H
#define PASSES_COMMON_PORTS_H

#include "passes/common/pass.h"

/* Gives every run-time value that crosses an edge a port of its own type and shape, if it has
 * none, and orders the ports. A graph with no program gets one. */
void pass_open_ports(struct pass_context *cx);

/* Makes each program start with its port_in ops and end with its port_out ops, named in the order
 * in which the caller declares the values. */
void pass_order_ports(struct pass_context *cx);

/* A port for `value` at the start of a program, to be named by pass_open_ports. */
struct ir_op *pass_port_in(struct pass_context *cx, struct ir_region *program, struct ir_op *value);

/* Gives a port another name or size of surface. */
void pass_amend_port(struct pass_context *cx, struct ir_op *port, const union ir_attrs *attrs);

/* Whether --weight-inputs names a weight that this static value comes from. It is false of
 * values that the pass itself has built. */
bool pass_is_weight_input(struct pass_context *cx, const struct ir_op *value);

/* The same value from an op that computes, built at the cursor. */
struct ir_op *pass_copy(struct pass_context *cx, struct ir_op *value);
bool pass_is_copy(const struct ir_op *op);

/* These two take a program whose ports are in order. The list ends with NULL, and is NULL itself
 * when memory runs out. */
struct ir_op *pass_first_port_out(const struct ir_region *program);
struct ir_op **pass_list_ports(struct pass_context *cx, const struct ir_region *program);

#endif
