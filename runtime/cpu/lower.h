/* Turns ops into nodes and views. Each function takes an op whose operands have been lowered. */
#ifndef RUNTIME_CPU_LOWER_H
#define RUNTIME_CPU_LOWER_H

#include "runtime/cpu/concat.h"
#include "runtime/cpu/whole_op.h"

/* Any op of a MIL function but an input, a weight or an output. Others give a view of no node. */
struct cpu_view cpu_lower(struct cpu_builder *b, const struct ir_op *op);

/* Its parts. */
struct cpu_view cpu_lower_elementwise(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_reduce(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_softmax(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_norm(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_pool(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_conv(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_linear(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_matmul(struct cpu_builder *b, const struct ir_op *op);
struct cpu_view cpu_lower_sdpa(struct cpu_builder *b, const struct ir_op *op);

/* A conv or a pool of `x`, which is [N, C, H, W]. `filters` has a column for each output. */
struct cpu_view cpu_slide(struct cpu_builder *b, struct cpu_view x, struct cpu_view filters,
                          const struct cpu_windows *windows);

/* An op as the end of attention that is spelled out, or a view of no node if it is not that. */
struct cpu_view cpu_match_attention(struct cpu_builder *b, const struct ir_op *op);

/* Likewise for the end of an activation that takes several ops. */
struct cpu_view cpu_match_activation(struct cpu_builder *b, const struct ir_op *op);

/* The operand of matmul on `side`, turned as it is multiplied. */
struct cpu_view cpu_factor(const struct ir_op *matmul, int side, struct cpu_view operand);

/* The function that is an elementwise op on operands of that type, or CPU_COPY if none is. */
enum cpu_function cpu_function_for(enum ir_opcode opcode, enum ir_dtype dtype);

/* Borrows `data` if that is allowed and it is aligned; else copies it. */
struct cpu_view cpu_lower_data(struct cpu_builder *b, const struct ir_type *type, const void *data,
                               bool may_borrow);

#endif
