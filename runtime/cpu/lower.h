/* Turns ops into nodes and views. Each function takes an op whose operands have been lowered. */
#ifndef RUNTIME_CPU_LOWER_H
#define RUNTIME_CPU_LOWER_H

#include "runtime/cpu/build.h"

/* Any op of a MIL function but an input, a weight or an output. Others give a view of no node. */
struct cpu_view cpu_lower(struct cpu_builder *b, const struct ir_op *op);

/* Its parts. */
struct cpu_view cpu_lower_elementwise(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_conv(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_linear(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_matmul(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_sdpa(struct cpu_builder *b, const struct ir_op *op);

/* Borrows `data` if that is allowed and it is aligned; else copies it. */
struct cpu_view cpu_lower_data(struct cpu_builder *b, const struct ir_type *type, const void *data,
                               bool may_borrow);

#endif
