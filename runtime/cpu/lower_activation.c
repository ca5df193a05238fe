/* Matches the chains of elementwise ops that follow most products, so that each takes one sweep of
 * a tile. The ops inside a chain have been lowered already, and are then left unread. */
#include "runtime/cpu/lower.h"

/* The op that gives a value, if it has that opcode and nothing else reads it. */
static const struct ir_op *link_of(const struct ir_op *value, enum ir_opcode opcode)
{
    return value && value->opcode == opcode && ir_has_one_use(value) ? value : NULL;
}

/* Of `opcode(x, number)`, as such a link: x. */
static const struct ir_op *with_number(const struct ir_op *value, enum ir_opcode opcode,
                                       double *out_number)
{
    const struct ir_op *op = link_of(value, opcode);
    return op && ir_is_splat(ir_operand(op, 1), out_number) && ir_operand(op, 0)->type == op->type
               ? ir_operand(op, 0)
               : NULL;
}

/* tanh(x * (x * x * cubic + linear)) * 0.5 + 0.5 */
static struct cpu_view match_tanh_gate(struct cpu_builder *b, const struct ir_op *op)
{
    double half, other_half, linear, cubic;
    const struct ir_op *tanh = with_number(ir_operand(op, 0), IR_MUL, &half);
    tanh = link_of(tanh, IR_TANH);
    const struct ir_op *product = tanh ? link_of(ir_operand(tanh, 0), IR_MUL) : NULL;
    if (!product || tanh->type != op->type || !ir_is_splat(ir_operand(op, 1), &other_half) ||
        half != 0.5 || other_half != 0.5)
        return (struct cpu_view){0};
    const struct ir_op *x = ir_operand(product, 0);
    const struct ir_op *square = with_number(ir_operand(product, 1), IR_ADD, &linear);
    square = link_of(with_number(square, IR_MUL, &cubic), IR_MUL);
    if (!square || ir_operand(square, 0) != x || ir_operand(square, 1) != x)
        return (struct cpu_view){0};
    return cpu_with_numbers(b, CPU_TANH_GATE, b->values[x->id], cubic, linear);
}

/* x * hard_sigmoid(x) */
static struct cpu_view match_hard_swish(struct cpu_builder *b, const struct ir_op *op)
{
    for (int side = 0; side < 2; side++) {
        const struct ir_op *x = ir_operand(op, side);
        const struct ir_op *gate = link_of(ir_operand(op, !side), IR_HARD_SIGMOID);
        if (gate && ir_operand(gate, 0) == x)
            return cpu_with_numbers(b, CPU_HARD_SWISH, b->values[x->id],
                                    gate->attrs->activation.alpha, gate->attrs->activation.beta);
    }
    return (struct cpu_view){0};
}

/* Not one that became a concat, or took in a product. */
static const struct ir_op *plain_sum(struct cpu_builder *b, const struct ir_op *value)
{
    const struct cpu_node *node = b->values[value->id].node;
    return node->kind == CPU_NODE_MAP && node->function == CPU_ADD ? link_of(value, IR_ADD) : NULL;
}

/* relu(x + bias), or relu(x + bias + residual). */
static struct cpu_view match_relu_of_sum(struct cpu_builder *b, const struct ir_op *op)
{
    const struct ir_op *sum = plain_sum(b, ir_operand(op, 0));
    if (!sum)
        return (struct cpu_view){0};
    for (int side = 0; side < 2; side++) {
        const struct ir_op *inner = plain_sum(b, ir_operand(sum, side));
        if (!inner || inner->type != sum->type)
            continue;
        struct cpu_view terms[] = {cpu_operand(b, inner, 0), cpu_operand(b, inner, 1),
                                   cpu_operand(b, sum, !side)};
        return cpu_map(b, CPU_ADD3_RELU, terms, 3);
    }
    return cpu_binary(b, CPU_ADD_RELU, cpu_operand(b, sum, 0), cpu_operand(b, sum, 1));
}

struct cpu_view cpu_match_activation(struct cpu_builder *b, const struct ir_op *op)
{
    if (!ir_dtype_is_float(op->type->dtype))
        return (struct cpu_view){0};
    if (op->opcode == IR_ADD)
        return match_tanh_gate(b, op);
    if (op->opcode == IR_MUL)
        return match_hard_swish(b, op);
    return op->opcode == IR_RELU ? match_relu_of_sum(b, op) : (struct cpu_view){0};
}
