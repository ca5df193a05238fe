/* Derivatives of the elementwise ops. Where there is none, at a tie or a kink, they give what
 * PyTorch gives. */
#include "ir/compose/math.h"
#include "ir/op_labels.h"
#include "passes/common/gelu.h"
#include "passes/grad/grad.h"
#include "passes/grad/rules.h"

#include <math.h>

#define INVERSE_SQRT_PI 0.5641895835477563
#define INVERSE_SQRT_2 0.7071067811865476

static struct ir_op *times(struct ir_builder *b, struct ir_op *x, struct ir_op *y)
{
    return ir_binary(b, IR_MUL, x, y);
}

static struct ir_op *one_less(struct ir_builder *b, struct ir_op *x)
{
    return ir_binary(b, IR_SUB, ir_scalar(b, x->type->dtype, 1), x);
}

static struct ir_op *kept_where(struct ir_builder *b, struct ir_op *cond, bool wanted,
                                struct ir_op *g)
{
    struct ir_op *zero = ir_scalar(b, g->type->dtype, 0);
    return wanted ? ir_select(b, cond, g, zero) : ir_select(b, cond, zero, g);
}

static struct ir_op *of_extreme(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *own = grad_operand(s, s->index), *other = grad_operand(s, 1 - s->index);
    struct ir_op *wins =
        ir_binary(b, s->op->opcode == IR_MAXIMUM ? IR_GREATER : IR_LESS, own, other);
    struct ir_op *ties = ir_binary(b, IR_EQUAL, own, other);
    return ir_select(b, wins, s->g,
                     kept_where(b, ties, true, ir_with_number(b, IR_MUL, s->g, 0.5)));
}

static struct ir_op *of_pow(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *x = grad_operand(s, 0), *n = grad_operand(s, 1);
    if (s->index == 1) {
        struct ir_op *slope = times(b, grad_forward(s, s->op), ir_unary(b, IR_LOG, x));
        return kept_where(b, ir_with_number(b, IR_EQUAL, x, 0), false, times(b, s->g, slope));
    }
    double exponent;
    bool known = ir_is_splat(ir_operand(s->op, 1), &exponent) && exponent != 0;
    struct ir_op *power =
        known && exponent == 2 ? x : ir_binary(b, IR_POW, x, ir_with_number(b, IR_SUB, n, 1));
    struct ir_op *share = times(b, times(b, s->g, n), power);
    return known ? share : kept_where(b, ir_with_number(b, IR_EQUAL, n, 0), false, share);
}

/* exp(-(x * scale)^2) */
static struct ir_op *bell(struct ir_builder *b, struct ir_op *x, double scale)
{
    return ir_unary(b, IR_EXP, ir_with_number(b, IR_MUL, times(b, x, x), -scale * scale));
}

/* gelu is x * gate(x), and flat or straight beyond the saturation. */
static struct ir_op *gelu_slope(struct ir_builder *b, struct ir_op *x, int mode)
{
    x = ir_clip(b, x, -PASS_GELU_SATURATION, PASS_GELU_SATURATION);
    struct ir_op *sign, *gate_slope;
    if (mode == IR_GELU_EXACT) {
        sign = ir_unary(b, IR_ERF, ir_with_number(b, IR_MUL, x, INVERSE_SQRT_2));
        gate_slope =
            ir_with_number(b, IR_MUL, bell(b, x, INVERSE_SQRT_2), INVERSE_SQRT_PI * INVERSE_SQRT_2);
    } else {
        sign = pass_gelu_tanh(b, x);
        struct ir_op *inner = ir_with_number(b, IR_MUL, times(b, x, x), 1.5 * PASS_GELU_CUBIC);
        gate_slope = times(b, ir_with_number(b, IR_ADD, inner, 0.5 * PASS_GELU_LINEAR),
                           one_less(b, times(b, sign, sign)));
    }
    struct ir_op *gate = ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, sign, 0.5), 0.5);
    return ir_binary(b, IR_ADD, gate, times(b, x, gate_slope));
}

static struct ir_op *over(struct ir_builder *b, struct ir_op *x, struct ir_op *y)
{
    return ir_binary(b, IR_DIV, x, y);
}

static struct ir_op *plus_one(struct ir_builder *b, struct ir_op *x)
{
    return ir_with_number(b, IR_ADD, x, 1);
}

/* g where x is positive, and else g times a slope. */
static struct ir_op *bent(struct ir_builder *b, struct ir_op *g, struct ir_op *x,
                          struct ir_op *slope)
{
    return ir_select(b, ir_with_number(b, IR_GREATER, x, 0), g, times(b, g, slope));
}

static struct ir_op *of_hard_sigmoid(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    double alpha = s->op->attrs->activation.alpha;
    struct ir_op *x = ir_with_number(b, IR_MUL, grad_operand(s, 0), alpha);
    struct ir_op *g = ir_with_number(b, IR_MUL, s->g, alpha);
    g = kept_where(b, ir_with_number(b, IR_GREATER, x, -s->op->attrs->activation.beta), true, g);
    return kept_where(b, ir_with_number(b, IR_LESS, x, 1 - s->op->attrs->activation.beta), true, g);
}

static struct ir_op *of_hard_swish(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *x = grad_operand(s, 0);
    struct ir_op *g = times(b, s->g, ir_affine(b, ir_clip(b, x, -3, 3), 1.0 / 3, 0.5));
    g = ir_select(b, ir_with_number(b, IR_LESS, x, 3), g, s->g);
    return kept_where(b, ir_with_number(b, IR_GREATER, x, -3), true, g);
}

/* The share before it is summed over the axes that broadcasting added. */
// NOLINTNEXTLINE(readability-function-size): one switch, so that the compiler finds a missing op
static struct ir_op *of_any(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *g = s->g, *x, *y;
    switch (s->op->opcode) {
    case IR_ADD:
        return g;
    case IR_SUB:
        return s->index == 0 ? g : ir_unary(b, IR_NEG, g);
    case IR_NEG:
        return ir_unary(b, IR_NEG, g);
    case IR_MUL:
        return times(b, g, grad_operand(s, 1 - s->index));
    case IR_DIV:
        g = ir_binary(b, IR_DIV, g, grad_operand(s, 1));
        return s->index == 0 ? g : ir_unary(b, IR_NEG, times(b, g, grad_forward(s, s->op)));
    case IR_POW:
        return of_pow(s);
    case IR_MAXIMUM:
    case IR_MINIMUM:
        return of_extreme(s);
    case IR_SELECT:
        return kept_where(b, ir_admit_bool(b, ir_operand(s->op, 0)), s->index == 1, g);
    case IR_CAST:
        return s->wide ? g : ir_cast(b, g, grad_wanted(s)->dtype);
    case IR_EXP:
        return times(b, g, grad_forward(s, s->op));
    case IR_SQRT:
        return ir_binary(b, IR_DIV, ir_with_number(b, IR_MUL, g, 0.5), grad_forward(s, s->op));
    case IR_TANH:
        y = grad_forward(s, s->op);
        return times(b, g, one_less(b, times(b, y, y)));
    case IR_SIGMOID:
        y = grad_forward(s, s->op);
        return times(b, g, times(b, y, one_less(b, y)));
    case IR_ABS:
        x = grad_operand(s, 0);
        return ir_select(b, ir_with_number(b, IR_LESS, x, 0), ir_unary(b, IR_NEG, g),
                         kept_where(b, ir_with_number(b, IR_GREATER, x, 0), true, g));
    case IR_RELU:
        x = grad_operand(s, 0);
        return kept_where(b, ir_with_number(b, IR_GREATER, x, 0), true, g);
    case IR_CLIP:
        x = grad_operand(s, 0);
        g = kept_where(b, ir_with_number(b, IR_LESS, x, s->op->attrs->clip.min), false, g);
        return kept_where(b, ir_with_number(b, IR_GREATER, x, s->op->attrs->clip.max), false, g);
    case IR_LOG:
        x = grad_operand(s, 0);
        return ir_binary(b, IR_DIV, g, x);
    case IR_RSQRT:
        x = grad_operand(s, 0);
        y = grad_forward(s, s->op);
        return ir_binary(b, IR_DIV, times(b, ir_with_number(b, IR_MUL, g, -0.5), y), x);
    case IR_SILU:
        x = grad_operand(s, 0);
        y = ir_unary(b, IR_SIGMOID, x);
        return times(b, g, times(b, y, ir_with_number(b, IR_ADD, times(b, x, one_less(b, y)), 1)));
    case IR_ERF:
        x = grad_operand(s, 0);
        x = ir_clip(b, x, -PASS_GELU_SATURATION, PASS_GELU_SATURATION);
        return times(b, g, ir_with_number(b, IR_MUL, bell(b, x, 1), 2 * INVERSE_SQRT_PI));
    case IR_GELU:
        x = grad_operand(s, 0);
        return times(b, g, gelu_slope(b, x, s->op->attrs->gelu.mode));
    case IR_SIN:
        x = grad_operand(s, 0);
        return times(b, g, ir_unary(b, IR_COS, x));
    case IR_COS:
        x = grad_operand(s, 0);
        return ir_unary(b, IR_NEG, times(b, g, ir_unary(b, IR_SIN, x)));
    case IR_MOD:
    case IR_FMOD:
        if (s->index == 0)
            return g;
        x = grad_operand(s, 0);
        y = ir_binary(b, s->op->opcode == IR_MOD ? IR_FLOOR_DIV : IR_TRUNC_DIV, x,
                      grad_operand(s, 1));
        return ir_unary(b, IR_NEG, times(b, g, y));
    case IR_TAN:
        y = grad_forward(s, s->op);
        return times(b, g, plus_one(b, times(b, y, y)));
    case IR_ASIN:
    case IR_ACOS:
        x = grad_operand(s, 0);
        g = times(b, g, ir_unary(b, IR_RSQRT, times(b, one_less(b, x), plus_one(b, x))));
        return s->op->opcode == IR_ASIN ? g : ir_unary(b, IR_NEG, g);
    case IR_ATAN:
        x = grad_operand(s, 0);
        return over(b, g, plus_one(b, times(b, x, x)));
    case IR_SINH:
        return times(b, g, ir_unary(b, IR_COSH, grad_operand(s, 0)));
    case IR_COSH:
        return times(b, g, ir_unary(b, IR_SINH, grad_operand(s, 0)));
    case IR_ASINH:
        x = grad_operand(s, 0);
        return times(b, g, ir_unary(b, IR_RSQRT, plus_one(b, times(b, x, x))));
    case IR_ACOSH:
        x = grad_operand(s, 0);
        return times(
            b, g, ir_unary(b, IR_RSQRT, times(b, ir_with_number(b, IR_SUB, x, 1), plus_one(b, x))));
    case IR_ATANH:
        x = grad_operand(s, 0);
        return over(b, g, times(b, one_less(b, x), plus_one(b, x)));
    case IR_LEAKY_RELU:
        return bent(b, g, grad_operand(s, 0),
                    ir_scalar(b, g->type->dtype, s->op->attrs->activation.alpha));
    case IR_PRELU:
        x = grad_operand(s, 0);
        if (s->index == 0)
            return bent(b, g, x, grad_operand(s, 1));
        return times(b, g, ir_with_number(b, IR_MINIMUM, x, 0));
    case IR_ELU:
        x = grad_operand(s, 0);
        y = ir_unary(b, IR_EXP, ir_clip(b, x, -INFINITY, 0));
        return bent(b, g, x, ir_with_number(b, IR_MUL, y, s->op->attrs->activation.alpha));
    case IR_THRESHOLDED_RELU:
        x = grad_operand(s, 0);
        return kept_where(b, ir_with_number(b, IR_LESS, x, s->op->attrs->activation.alpha), false,
                          g);
    case IR_SOFTPLUS:
        return times(b, g, ir_unary(b, IR_SIGMOID, grad_operand(s, 0)));
    case IR_SOFTSIGN:
        y = plus_one(b, ir_unary(b, IR_ABS, grad_operand(s, 0)));
        return over(b, over(b, g, y), y);
    case IR_HARD_SIGMOID:
        return of_hard_sigmoid(s);
    case IR_HARD_SWISH:
        return of_hard_swish(s);

    // clang-format off
    case IR_FLOOR: case IR_CEIL: case IR_ROUND: case IR_SIGN: case IR_FLOOR_DIV: case IR_TRUNC_DIV:
    case IR_GREATER: case IR_LESS: case IR_EQUAL: case IR_GREATER_EQUAL: case IR_LESS_EQUAL:
    case IR_NOT_EQUAL: case IR_LOGICAL_AND: case IR_LOGICAL_OR: case IR_LOGICAL_XOR:
    case IR_LOGICAL_NOT: case IR_EVERY_OTHER_OP:
        break;
        // clang-format on
    }
    return grad_fill(b, ir_scalar(b, g->type->dtype, 0), grad_wanted(s)); /* It is flat. */
}

struct ir_op *grad_of_elementwise(const struct grad_step *s)
{
    return grad_sum_to(s->b, of_any(s), grad_wanted(s));
}
