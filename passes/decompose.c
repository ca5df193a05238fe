/* Writes the composite ops in terms of ones that the engine runs and gets right. Its own
 * attention op ignores the mask, and reports differ on whether its conv takes a bias. */
#include "passes/common/derive.h"
#include "passes/common/expand.h"
#include "passes/common/stable.h"

static struct ir_op *add_bias(struct pass_context *cx, const struct ir_op *op, struct ir_op *y,
                              int axis)
{
    struct ir_op *bias = ir_operand(op, 2);
    return bias ? ir_binary(cx->b, IR_ADD, y, pass_along_axis(cx, bias, op->type->rank, axis)) : y;
}

static struct ir_op *split_conv_bias(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *bias = ir_operand(op, 2);
    if (!bias || (ir_is_static(bias) && !cx->options->weight_input_count &&
                  !pass_obeys(cx, IR_RULE_CONV_BIAS)))
        return NULL;
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1)};
    return add_bias(cx, op, ir_build(cx->b, IR_CONV, operands, 2, op->attrs), 1);
}

static struct ir_op *decompose(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region))
        return NULL;
    if (op->opcode == IR_SDPA)
        return pass_expand_sdpa(cx, op);
    if (op->opcode == IR_LAYER_NORM || op->opcode == IR_RMS_NORM)
        return pass_lower_norm(cx, op);
    if (op->opcode == IR_CONV)
        return split_conv_bias(cx, op);
    if (op->opcode == IR_CONV_TRANSPOSE)
        return add_bias(cx, op, pass_expand_conv_transpose(cx, op), 1);
    if (op->opcode == IR_LINEAR)
        return add_bias(cx, op, ir_matmul(cx->b, ir_operand(op, 0), ir_operand(op, 1), false, true),
                        op->type->rank - 1);
    struct ir_op *softmax =
        op->opcode == IR_LOG ? ir_defined_by(ir_operand(op, 0), IR_SOFTMAX) : NULL;
    bool reachable = softmax && (softmax->region == op->region || pass_in_kernel(softmax));
    return reachable ? pass_lower_log_softmax(cx, softmax) : NULL;
}

const struct pass pass_decompose = {
    "decompose",
    "Writes sdpa, layer_norm, linear, conv_transpose, biases and log(softmax) as plain ops.",
    .required = true, .rewrite = decompose};
