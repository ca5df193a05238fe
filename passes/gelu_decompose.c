/* Writes gelu as the tanh formula, since reports differ on whether the engine takes the op itself.
 *
 * The tanh's argument is clipped, so that no step overflows. Far below zero the factor x is clipped
 * too: the engine's tanh is a table, and a large x would multiply its error. Host blocks keep the
 * op, and its exact form. */
#include "passes/common/gelu.h"
#include "passes/pass.h"

static struct ir_op *decompose_gelu(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode != IR_GELU || !pass_in_kernel(op) || !pass_obeys(cx, IR_RULE_GELU))
        return NULL;
    pass_remark(cx, op->loc, "%s [gelu]",
                op->attrs->gelu.mode == IR_GELU_EXACT
                    ? "exact 'gelu' is written as the tanh formula, which is off by up to 0.00047"
                    : "'gelu' is written as the tanh formula");

    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_with_number(b, IR_MAXIMUM, ir_operand(op, 0), -PASS_GELU_SATURATION);
    struct ir_op *gate = pass_gelu_tanh(b, ir_with_number(b, IR_MINIMUM, x, PASS_GELU_SATURATION));
    gate = ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, gate, 0.5), 0.5);
    return ir_binary(b, IR_MUL, x, gate);
}

const struct pass pass_gelu_decompose = {
    "gelu-decompose", "Writes gelu as the tanh formula, finite over all of fp16.", .required = true,
    .rewrite = decompose_gelu, .triggers = PASS_TRIGGERS(IR_GELU)};
