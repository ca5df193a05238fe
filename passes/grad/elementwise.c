/* Derivatives of the elementwise ops. Where there is none, at a tie or a kink, they give what
 * PyTorch gives. */
#include "passes/common/gelu.h"
#include "passes/grad/rules.h"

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

/* A bool that another program computed comes in through a cast. */
static struct ir_op *condition(struct ir_builder *b, struct ir_op *cond)
{
    if (cond->region == b->region || ir_is_static(cond) || b->region->kind != IR_REGION_KERNEL)
        return cond;
    return ir_with_number(b, IR_GREATER, ir_cast(b, cond, IR_F16), 0);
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

static struct ir_op *of_function(const struct grad_step *s, struct ir_op *x)
{
    struct ir_builder *b = s->b;
    struct ir_op *g = s->g, *y;
    switch (s->op->opcode) {
    case IR_ABS:
        return ir_select(b, ir_with_number(b, IR_LESS, x, 0), ir_unary(b, IR_NEG, g),
                         kept_where(b, ir_with_number(b, IR_GREATER, x, 0), true, g));
    case IR_RELU:
        return kept_where(b, ir_with_number(b, IR_GREATER, x, 0), true, g);
    case IR_CLIP:
        g = kept_where(b, ir_with_number(b, IR_LESS, x, s->op->attrs->clip.min), false, g);
        return kept_where(b, ir_with_number(b, IR_GREATER, x, s->op->attrs->clip.max), false, g);
    case IR_LOG:
        return ir_binary(b, IR_DIV, g, x);
    case IR_RSQRT:
        y = grad_forward(s, s->op);
        return ir_binary(b, IR_DIV, times(b, ir_with_number(b, IR_MUL, g, -0.5), y), x);
    case IR_SILU:
        y = ir_unary(b, IR_SIGMOID, x);
        return times(b, g, times(b, y, ir_with_number(b, IR_ADD, times(b, x, one_less(b, y)), 1)));
    case IR_ERF:
        x = ir_clip(b, x, -PASS_GELU_SATURATION, PASS_GELU_SATURATION);
        return times(b, g, ir_with_number(b, IR_MUL, bell(b, x, 1), 2 * INVERSE_SQRT_PI));
    case IR_GELU:
        return times(b, g, gelu_slope(b, x, s->op->attrs->gelu.mode));
    case IR_SIN:
        return times(b, g, ir_unary(b, IR_COS, x));
    case IR_COS:
        return ir_unary(b, IR_NEG, times(b, g, ir_unary(b, IR_SIN, x)));
    default:
        return NULL;
    }
}

/* The share before it is summed over the axes that broadcasting added. */
static struct ir_op *of_any(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *g = s->g, *y;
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
        return kept_where(b, condition(b, ir_operand(s->op, 0)), s->index == 1, g);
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
    default:
        return of_function(s, grad_operand(s, 0));
    }
}

struct ir_op *grad_of_elementwise(const struct grad_step *s)
{
    struct ir_op *share = ir_opcode_is(s->op->opcode, IR_OP_ELEMENTWISE) ? of_any(s) : NULL;
    return share ? grad_sum_to(s->b, share, grad_wanted(s)) : NULL;
}
