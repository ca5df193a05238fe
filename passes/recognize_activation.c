/* x times a gate of x: GELU by erf or by tanh, SiLU and hard swish. And the forms of softplus. */
#include "passes/common/gelu.h"
#include "passes/common/stable.h"
#include "passes/recognize_patterns.h"

enum { TERMS = 4, MAX_DEPTH = 7 };

/* The coefficients of 1, x, x^2 and x^3. */
struct cubic {
    double at[TERMS];
};

static bool times(struct cubic *product, struct cubic factor)
{
    struct cubic first = *product;
    *product = (struct cubic){0};
    for (int i = 0; i < TERMS; i++) {
        for (int j = 0; j < TERMS; j++) {
            if (i + j < TERMS)
                product->at[i + j] += first.at[i] * factor.at[j];
            else if (first.at[i] != 0 && factor.at[j] != 0)
                return false;
        }
    }
    return true;
}

static bool as_cubic(struct ir_op *op, const struct ir_op *x, int depth, struct cubic *out)
{
    double number;
    struct cubic second;
    *out = (struct cubic){{0, op == x}};
    if (op == x || pass_is_number(op, &out->at[0]))
        return true;
    if (depth == MAX_DEPTH || op->operand_count != 2 ||
        !as_cubic(ir_operand(op, 0), x, depth + 1, out))
        return false;
    if (pass_beside_number(op, IR_DIV, &number))
        return times(out, (struct cubic){{1 / number}});
    if (pass_beside_number(op, IR_POW, &number)) {
        second = *out;
        return (number == 2 || (number == 3 && times(out, second))) && times(out, second);
    }
    if ((op->opcode != IR_ADD && op->opcode != IR_MUL) ||
        !as_cubic(ir_operand(op, 1), x, depth + 1, &second))
        return false;
    for (int i = 0; op->opcode == IR_ADD && i < TERMS; i++)
        out->at[i] += second.at[i];
    return op->opcode == IR_ADD || times(out, second);
}

/* `scale` times `gate` should be (1 + erf(x / sqrt(2))) / 2, or the same with the tanh formula. */
static struct ir_op *recognize_gelu(struct pass_context *cx, struct ir_op *x, struct ir_op *gate,
                                    double scale)
{
    double offset;
    struct ir_op *term = pass_beside_number(gate, IR_ADD, &offset);
    struct pass_product curve = term ? pass_product_of(term) : (struct pass_product){0};
    if (curve.count != 1 || curve.factors[0].power != 1)
        return NULL;
    const struct ir_op *function = curve.factors[0].base;
    bool by_tanh = function->opcode == IR_TANH;
    struct cubic inner;
    if ((!by_tanh && function->opcode != IR_ERF) ||
        !as_cubic(ir_operand(function, 0), x, 0, &inner))
        return NULL;
    if (scale * offset != 0.5 || scale * curve.coefficient != 0.5 || inner.at[0] != 0 ||
        inner.at[2] != 0 || !pass_is_about(inner.at[1], by_tanh ? PASS_GELU_LINEAR : sqrt(0.5)) ||
        !pass_is_about(inner.at[3], by_tanh ? PASS_GELU_CUBIC : 0))
        return NULL;
    pass_remark(cx, cx->b->loc, "recognised a GELU by %s", by_tanh ? "tanh" : "erf");
    union ir_attrs attrs = {.gelu = {by_tanh ? IR_GELU_TANH : IR_GELU_EXACT}};
    return ir_build(cx->b, IR_GELU, &x, 1, &attrs);
}

static struct ir_op *recognize_swish(struct pass_context *cx, struct ir_op *x,
                                     const struct ir_op *gate)
{
    if (ir_operand(gate, 0) != x)
        return NULL;
    if (gate->opcode == IR_SIGMOID)
        return ir_unary(cx->b, IR_SILU, x);
    /* coremltools first zeroes x where the hard gate is 0 anyway. */
    if (x->opcode == IR_THRESHOLDED_RELU && x->attrs->activation.alpha <= -3)
        x = ir_operand(x, 0);
    if (gate->opcode == IR_HARD_SIGMOID && gate->attrs->activation.beta == 0.5 &&
        pass_is_about(gate->attrs->activation.alpha, 1.0 / 6))
        return ir_unary(cx->b, IR_HARD_SWISH, x);
    return NULL;
}

struct ir_op *pass_recognize_activation(struct pass_context *cx, struct ir_op *op)
{
    struct pass_product p = pass_product_of(op);
    if (p.count != 2 || p.factors[0].power != 1 || p.factors[1].power != 1)
        return NULL;
    struct ir_op *whole = NULL;
    for (int i = 0; i < 2 && !whole; i++) {
        struct ir_op *x = p.factors[i].base, *gate = p.factors[1 - i].base;
        if (x->type != op->type)
            continue;
        whole = p.coefficient == 1 ? recognize_swish(cx, x, gate) : NULL;
        whole = whole ? whole : recognize_gelu(cx, x, gate, p.coefficient);
    }
    return whole;
}

/* In fp16 the exponential overflows from 11 on, and the sigmoid is 0 below -17. */
struct ir_op *pass_recognize_softplus(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *inner = ir_operand(op, 0);
    if (inner->opcode == IR_SIGMOID)
        return pass_log_sigmoid(b, ir_operand(inner, 0));
    double one;
    struct ir_op *power = pass_beside_number(inner, IR_ADD, &one);
    return power && one == 1 && power->opcode == IR_EXP
               ? ir_unary(b, IR_SOFTPLUS, ir_operand(power, 0))
               : NULL;
}
