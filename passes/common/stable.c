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

static struct ir_op *reduce(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                            struct ir_ints axes)
{
    return ir_build(b, opcode, &x, 1, &(union ir_attrs){.reduce = {axes, true}});
}

/* x / sqrt(mean(x^2) + eps). Squares overflow fp16 from 256 and vanish below 0.0002, and a usual
 * eps is a subnormal. So divide by m = max(|x|, c), with c about sqrt(eps):
 *
 *     u = x / m        result = u / sqrt(mean(u^2) + (c / m)^2 * eps / c^2)
 *
 * No term is above 1, and the sum is at least 1 / size or 1 / 4. */
static struct pass_norm_terms normalize(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                        double eps)
{
    double c = smallest_scale(eps);
    struct ir_op *least = ir_scalar(b, x->type->dtype, c);
    struct ir_op *m = reduce(b, IR_REDUCE_MAX, ir_unary(b, IR_ABS, x), axes);
    m = ir_binary(b, IR_MAXIMUM, m, least);
    struct ir_op *u = ir_binary(b, IR_DIV, x, m);
    struct ir_op *mean = reduce(b, IR_REDUCE_MEAN, ir_binary(b, IR_MUL, u, u), axes);
    struct ir_op *ratio = ir_binary(b, IR_DIV, least, m);
    double share = eps > 0 ? fmax(eps / (c * c), 0x1p-14) : 0; /* Any less would round to 0. */
    struct ir_op *slack = ir_with_number(b, IR_MUL, ir_binary(b, IR_MUL, ratio, ratio), share);
    struct ir_op *factor = ir_unary(b, IR_RSQRT, ir_binary(b, IR_ADD, mean, slack));
    return (struct pass_norm_terms){ir_binary(b, IR_MUL, u, factor), factor, m};
}

/* For layer_norm, halving first keeps x - mean finite. The mean is rounded to fp16, an error that
 * can be as large as the deviation; centring a second time takes it out. */
static struct pass_norm_terms expand_norm(struct ir_builder *b, const struct ir_op *norm,
                                          struct ir_op *x, struct ir_ints axes)
{
    if (norm->opcode == IR_RMS_NORM)
        return normalize(b, x, axes, norm->attrs->norm.eps);
    x = ir_with_number(b, IR_MUL, x, 0.5);
    for (int i = 0; i < 2; i++)
        x = ir_binary(b, IR_SUB, x, reduce(b, IR_REDUCE_MEAN, x, axes));
    return normalize(b, x, axes, norm->attrs->norm.eps / 4);
}

struct pass_norm_terms pass_expand_norm(struct ir_builder *b, const struct ir_op *norm,
                                        struct ir_op *x)
{
    return expand_norm(b, norm, x, IR_INTS(norm->attrs->norm.axis));
}

struct ir_op *pass_as_planes(struct pass_context *cx, struct ir_op *x, int64_t batch, int64_t size)
{
    int64_t limit = ir_target_max_axis(cx->target), count = ir_type_count(x->type) / batch / size;
    if (ir_row_length(x->type) <= limit || count > limit || cx->b->region->kind != IR_REGION_KERNEL)
        return NULL;
    while (x->opcode == IR_RESHAPE && x->region == cx->b->region && ir_row_length(x->type) > limit)
        x = ir_operand(x, 0);
    int64_t row = ir_row_length(x->type);
    for (int64_t width = row; width <= limit; width += row)
        if (size % width == 0 && size / width <= limit)
            return ir_reshape(cx->b, x, IR_INTS(batch, count, size / width, width));
    return NULL;
}

static struct ir_op *lower_by_planes(struct pass_context *cx, const struct ir_op *norm,
                                     struct ir_op *y)
{
    struct ir_builder *b = cx->b;
    union ir_attrs attrs = {.norm = {.axis = 1, .eps = norm->attrs->norm.eps}};
    y = norm->opcode == IR_LAYER_NORM && !pass_obeys(cx, IR_RULE_LAYER_NORM) &&
                attrs.norm.eps >= 0x1p-24
            ? ir_build(b, IR_INSTANCE_NORM, &y, 1, &attrs)
            : expand_norm(b, norm, y, IR_INTS(2, 3)).unit;
    for (int i = 1; i < norm->operand_count; i++) {
        struct ir_op *plane =
            ir_reshape(b, ir_operand(norm, i), IR_INTS(-1, ir_row_length(y->type)));
        y = ir_binary(b, i == 1 ? IR_MUL : IR_ADD, y, pass_derive(cx, plane));
    }
    return ir_reshape(b, y, ir_shape_of(norm->type));
}

struct ir_op *pass_lower_norm(struct pass_context *cx, const struct ir_op *norm)
{
    struct ir_op *planes =
        norm->attrs->norm.axis == norm->type->rank - 1
            ? pass_as_planes(cx, ir_operand(norm, 0), 1, ir_row_length(norm->type))
            : NULL;
    if (planes)
        return lower_by_planes(cx, norm, planes);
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

struct ir_op *pass_log_sigmoid(struct ir_builder *b, struct ir_op *x)
{
    return ir_unary(b, IR_NEG, ir_unary(b, IR_SOFTPLUS, ir_unary(b, IR_NEG, x)));
}
