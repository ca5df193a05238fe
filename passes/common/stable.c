#include "passes/common/stable.h"

#include "ir/support/fp16.h"
#include "passes/common/derive.h"

/* The first power of two from sqrt(eps) on that fp16 holds. */
static double smallest_scale(double eps)
{
    double scale = 0x1p-24;
    while (scale * scale < eps && scale < 0x1p15)
        scale *= 2;
    return scale;
}

/* x / sqrt(mean(x^2) + eps). Squares overflow fp16 from 256 and vanish below 0.0002, and a usual
 * eps is a subnormal. So divide by m = max(|x|, c), with c about sqrt(eps):
 *
 *     u = x / m        result = u / sqrt(mean(u^2) + (c / m)^2 * eps / c^2)
 *
 * No term is above 1, and the sum is at least 1 / size or 1 / 4. */
static struct pass_norm_terms normalize(struct ir_builder *b, struct ir_op *x, int axis, double eps)
{
    double c = smallest_scale(eps);
    struct ir_op *least = ir_scalar(b, x->type->dtype, c);
    struct ir_op *m = ir_reduce(b, IR_REDUCE_MAX, ir_unary(b, IR_ABS, x), axis);
    m = ir_binary(b, IR_MAXIMUM, m, least);
    struct ir_op *u = ir_binary(b, IR_DIV, x, m);
    struct ir_op *mean = ir_reduce(b, IR_REDUCE_MEAN, ir_binary(b, IR_MUL, u, u), axis);
    struct ir_op *ratio = ir_binary(b, IR_DIV, least, m);
    double share = eps > 0 ? fmax(eps / (c * c), 0x1p-14) : 0; /* Any less would round to 0. */
    struct ir_op *slack = ir_with_number(b, IR_MUL, ir_binary(b, IR_MUL, ratio, ratio), share);
    struct ir_op *factor = ir_unary(b, IR_RSQRT, ir_binary(b, IR_ADD, mean, slack));
    return (struct pass_norm_terms){ir_binary(b, IR_MUL, u, factor), factor, m};
}

/* For layer_norm, halving first keeps x - mean finite. The mean is rounded to fp16, an error that
 * can be as large as the deviation; centring a second time takes it out. */
struct pass_norm_terms pass_expand_norm(struct ir_builder *b, const struct ir_op *norm,
                                        struct ir_op *x)
{
    int axis = (int)norm->attrs->norm.axis;
    if (norm->opcode == IR_RMS_NORM)
        return normalize(b, x, axis, norm->attrs->norm.eps);
    x = ir_with_number(b, IR_MUL, x, 0.5);
    for (int i = 0; i < 2; i++)
        x = ir_binary(b, IR_SUB, x, ir_reduce(b, IR_REDUCE_MEAN, x, axis));
    return normalize(b, x, axis, norm->attrs->norm.eps / 4);
}

struct ir_op *pass_lower_norm(struct pass_context *cx, const struct ir_op *norm)
{
    struct ir_op *y = pass_expand_norm(cx->b, norm, ir_operand(norm, 0)).unit;
    for (int i = 1; i < norm->operand_count; i++)
        y = ir_binary(cx->b, i == 1 ? IR_MUL : IR_ADD, y,
                      pass_along_axis(cx, ir_operand(norm, i), norm->type->rank,
                                      (int)norm->attrs->norm.axis));
    return y;
}

/* A softmax is powers / sum, where powers = exp(shifted) * shrink. */
struct softmax_terms {
    struct ir_op *shifted, *powers, *sum;
    double shrink; /* Below 1 only where the axis is so long that the plain sum could overflow. */
};

static struct softmax_terms expand_softmax(struct ir_builder *b, const struct ir_op *softmax)
{
    int axis = (int)softmax->attrs->softmax.axis;
    struct ir_op *x = ir_operand(softmax, 0);
    struct softmax_terms terms = {.shrink = 1};
    while ((double)x->type->dims[axis] * terms.shrink > IR_F16_MAX)
        terms.shrink /= 2;

    /* Without this, a row of -inf gives NaN instead of being uniform. */
    x = ir_with_number(b, IR_MAXIMUM, x, x->type->dtype == IR_F16 ? -IR_F16_MAX : -0x1p127);
    terms.shifted = ir_binary(b, IR_SUB, x, ir_reduce(b, IR_REDUCE_MAX, x, axis));
    terms.powers = ir_unary(b, IR_EXP, terms.shifted);
    if (terms.shrink < 1)
        terms.powers = ir_with_number(b, IR_MUL, terms.powers, terms.shrink);
    terms.sum = ir_reduce(b, IR_REDUCE_SUM, terms.powers, axis);
    return terms;
}

struct ir_op *pass_lower_softmax(struct pass_context *cx, const struct ir_op *softmax)
{
    struct softmax_terms terms = expand_softmax(cx->b, softmax);
    return ir_binary(cx->b, IR_DIV, terms.powers, terms.sum);
}

struct ir_op *pass_lower_log_softmax(struct pass_context *cx, const struct ir_op *softmax)
{
    struct softmax_terms terms = expand_softmax(cx->b, softmax);
    struct ir_op *log_sum = ir_unary(cx->b, IR_LOG, terms.sum);
    if (terms.shrink < 1)
        log_sum = ir_with_number(cx->b, IR_SUB, log_sum, log(terms.shrink));
    return ir_binary(cx->b, IR_SUB, terms.shifted, log_sum);
}
