/* Lowers linear and matmul, each to one batch of matrix products. */
#include "runtime/cpu/lower.h"

static struct cpu_view product(struct cpu_builder *b, const struct ir_op *op, struct cpu_view left,
                               struct cpu_view right)
{
    struct cpu_view inputs[2] = {left, right};
    cpu_broadcast(inputs, 2, CPU_ROWS);
    return cpu_view_of(cpu_node_create(b, CPU_NODE_PRODUCT, cpu_shape_of(op), inputs, 2));
}

struct cpu_view cpu_lower_linear(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view x = cpu_operand(b, op, 0);
    x = cpu_reshape(b, x, CPU_SHAPE(cpu_shape_span(&x.dims, 0, CPU_COLS), x.dims.at[CPU_COLS]));
    struct cpu_view result = product(b, op, x, cpu_view_transposed(cpu_operand(b, op, 1)));
    return op->operand_count < 3 ? result : cpu_binary(b, CPU_ADD, result, cpu_operand(b, op, 2));
}

struct cpu_view cpu_factor(const struct ir_op *matmul, int side, struct cpu_view operand)
{
    bool turned = side ? matmul->attrs->matmul.transpose_y || ir_operand(matmul, 1)->type->rank == 1
                       : matmul->attrs->matmul.transpose_x;
    return turned ? cpu_view_transposed(operand) : operand;
}

struct cpu_view cpu_lower_matmul(struct cpu_builder *b, const struct ir_op *op)
{
    return product(b, op, cpu_factor(op, 0, cpu_operand(b, op, 0)),
                   cpu_factor(op, 1, cpu_operand(b, op, 1)));
}
