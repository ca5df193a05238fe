/* Writes gelu as 0.5 x (1 + tanh(sqrt(2/pi) (x + 0.044715 x^3))), since reports differ on whether
 * the engine takes the op itself.
 *
 * The cube would overflow fp16 from about 40. Beyond 6 the tanh is 1 or -1 even in fp32, so its
 * argument is clipped there. Below -6 the factor x is clipped too: the engine's tanh is a table,
 * and a large x would multiply its error. Host blocks keep the op, and its exact form. */
#include "passes/pass.h"

#define SATURATION 6.0
#define SQRT_2_OVER_PI 0.7978845608028654
#define CUBIC_WEIGHT 0.044715

static struct ir_op *decompose_gelu(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode != IR_GELU || !pass_in_kernel(op) || !pass_obeys(cx, IR_RULE_GELU))
        return NULL;
    pass_remark(cx, op->loc, "%s",
                op->attrs->gelu.mode == IR_GELU_EXACT
                    ? "exact 'gelu' is written as the tanh formula, which is off by up to 0.00047"
                    : "'gelu' is written as the tanh formula");

    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_with_number(b, IR_MAXIMUM, ir_operand(op, 0), -SATURATION);
    struct ir_op *u = ir_with_number(b, IR_MINIMUM, x, SATURATION);
    struct ir_op *slope = ir_binary(b, IR_MUL, u, u);
    slope = ir_with_number(b, IR_MUL, slope, SQRT_2_OVER_PI * CUBIC_WEIGHT);
    slope = ir_with_number(b, IR_ADD, slope, SQRT_2_OVER_PI);
    struct ir_op *gate = ir_unary(b, IR_TANH, ir_binary(b, IR_MUL, u, slope));
    gate = ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, gate, 0.5), 0.5);
    return ir_binary(b, IR_MUL, x, gate);
}

const struct pass pass_gelu_decompose = {
    "gelu-decompose", "Writes gelu as the tanh formula, finite over all of fp16.", .required = true,
    .rewrite = decompose_gelu};
