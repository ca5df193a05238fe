/* Derivatives of the ops that work along axes: reductions, softmax and the norms. */
#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "ir/support/fp16.h"
#include "passes/common/derive.h"
#include "passes/common/stable.h"
#include "passes/grad/rules.h"

static struct ir_op *sum_over(struct ir_builder *b, struct ir_op *x, struct ir_ints axes)
{
    if (axes.count == 0)
        return x;
    return ir_build(b, IR_REDUCE_SUM, &x, 1, &(union ir_attrs){.reduce = {axes, true}});
}

struct ir_op *grad_sum_to(struct ir_builder *b, struct ir_op *g, const struct ir_type *shape)
{
    struct ir_ints axes = {0};
    int added = g->type->rank - shape->rank;
    for (int i = 0; i < g->type->rank; i++)
        if (g->type->dims[i] > 1 && (i < added || shape->dims[i - added] == 1))
            axes.at[axes.count++] = i;
    return ir_reshape(b, sum_over(b, g, axes), ir_shape_of(shape));
}

struct ir_op *grad_sum_but(struct ir_builder *b, struct ir_op *g, int axis)
{
    struct ir_type kept = *g->type;
    for (int i = 0; i < kept.rank; i++)
        if (i != axis)
            kept.dims[i] = 1;
    return ir_reshape(b, grad_sum_to(b, g, &kept), IR_INTS(-1));
}

struct ir_op *grad_repeat_to(struct ir_builder *b, struct ir_op *g, const struct ir_type *shape)
{
    struct ir_ints aligned = {.count = shape->rank}, reps = aligned;
    int added = shape->rank - g->type->rank;
    for (int i = 0; i < shape->rank; i++) {
        aligned.at[i] = i < added ? 1 : g->type->dims[i - added];
        reps.at[i] = shape->dims[i] / aligned.at[i];
    }
    g = ir_reshape(b, g, aligned);
    if (ir_shape_equal(g->type, shape))
        return g;
    return ir_build(b, IR_TILE, &g, 1, &(union ir_attrs){.tile = {reps}});
}

struct grad_zeros grad_set_zeros_apart(struct ir_builder *b, struct ir_op *x)
{
    struct ir_op *is_zero = ir_with_number(b, IR_EQUAL, x, 0);
    struct grad_zeros zeros = {.count = ir_cast(b, is_zero, x->type->dtype)};
    zeros.rest = ir_select(b, is_zero, zeros.count, x);
    zeros.sum = ir_select(b, is_zero, x, zeros.count);
    return zeros;
}

struct ir_op *grad_product_without(struct ir_builder *b, struct grad_zeros product,
                                   struct grad_zeros factor)
{
    struct ir_op *count = ir_binary(b, IR_SUB, product.count, factor.count);
    struct ir_op *zeros = ir_binary(b, IR_SUB, product.sum, factor.sum);
    struct ir_op *none = ir_cast(b, ir_with_number(b, IR_EQUAL, count, 0), count->type->dtype);
    zeros = ir_select(b, ir_with_number(b, IR_EQUAL, count, 1), zeros, none);
    return ir_binary(b, IR_MUL, ir_binary(b, IR_DIV, product.rest, factor.rest), zeros);
}

struct ir_op *grad_of_reduce(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    const struct ir_type *x = grad_wanted(s);
    struct ir_ints axes = s->op->attrs->reduce.axes, kept = ir_shape_of(x);
    for (int i = 0; i < axes.count; i++)
        kept.at[axes.at[i]] = 1;
    struct ir_op *g = ir_reshape(b, s->g, kept);
    if (s->op->opcode == IR_REDUCE_PROD) {
        struct grad_zeros zeros = grad_set_zeros_apart(b, grad_operand(s, 0)), all;
        all.rest =
            ir_binary(b, IR_MUL, g, ir_reduce_over(b, IR_REDUCE_PROD, zeros.rest, axes, true));
        all.count = sum_over(b, zeros.count, axes);
        all.sum = sum_over(b, zeros.sum, axes);
        return grad_product_without(b, all, zeros);
    }
    if (s->op->opcode == IR_REDUCE_MAX || s->op->opcode == IR_REDUCE_MIN) { /* Equals share it. */
        struct ir_op *peak = ir_reshape(b, grad_forward(s, s->op), kept);
        struct ir_op *hits =
            ir_cast(b, ir_binary(b, IR_EQUAL, grad_operand(s, 0), peak), g->type->dtype);
        return ir_binary(b, IR_MUL, hits, ir_binary(b, IR_DIV, g, sum_over(b, hits, axes)));
    }
    /* An axis at a time: their product, or its inverse, may be no fp16 number. */
    for (int i = 0; i < axes.count && s->op->opcode == IR_REDUCE_MEAN; i++) {
        double size = (double)x->dims[axes.at[i]];
        if (size > IR_F16_MAX) {
            g = ir_with_number(b, IR_DIV, g, 0x1p15);
            size /= 0x1p15;
        }
        g = ir_with_number(b, IR_DIV, g, size);
    }
    return grad_repeat_to(b, g, x);
}

struct ir_op *grad_of_softmax(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *p = grad_forward(s, s->op);
    if (s->op->opcode == IR_LOG_SOFTMAX) {
        struct ir_op *total = ir_reduce(b, IR_REDUCE_SUM, s->g, (int)s->op->attrs->softmax.axis);
        return ir_binary(b, IR_SUB, s->g, ir_binary(b, IR_MUL, ir_unary(b, IR_EXP, p), total));
    }
    struct ir_op *expected =
        ir_reduce(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, s->g, p), (int)s->op->attrs->softmax.axis);
    return ir_binary(b, IR_MUL, p, ir_binary(b, IR_SUB, s->g, expected));
}

/* Taken apart, this would divide by probabilities that have underflowed. */
struct ir_op *grad_of_log_softmax(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    int axis = (int)ir_operand(s->op, 0)->attrs->softmax.axis;
    struct ir_op *total = ir_reduce(b, IR_REDUCE_SUM, s->g, axis);
    return ir_binary(b, IR_SUB, s->g, ir_binary(b, IR_MUL, grad_operand(s, 0), total));
}

/* The normalised value is worked out again from x, which saves a port, and in the form that is
 * safe in fp16. */
struct ir_op *grad_of_norm(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    int axis = (int)s->op->attrs->norm.axis;
    if (s->index == 2)
        return grad_sum_but(b, s->g, axis);
    struct pass_norm_terms terms = pass_expand_norm(b, s->op, grad_operand(s, 0));
    if (s->index == 1)
        return grad_sum_but(b, ir_binary(b, IR_MUL, s->g, terms.unit), axis);

    struct ir_op *g = s->g, *factor = terms.factor;
    if (s->op->operand_count > 1)
        g = ir_binary(b, IR_MUL, g,
                      pass_along_axis(s->cx, grad_operand(s, 1), s->op->type->rank, axis));
    struct ir_op *along = ir_reduce(b, IR_REDUCE_MEAN, ir_binary(b, IR_MUL, g, terms.unit), axis);
    if (s->op->opcode == IR_LAYER_NORM) {
        g = ir_binary(b, IR_SUB, g, ir_reduce(b, IR_REDUCE_MEAN, g, axis));
        factor = ir_with_number(b, IR_MUL, factor, 0.5);
    }
    g = ir_binary(b, IR_SUB, g, ir_binary(b, IR_MUL, terms.unit, along));
    return ir_binary(b, IR_MUL, g, ir_binary(b, IR_DIV, factor, terms.divisor));
}

struct ir_op *grad_of_cumsum(const struct grad_step *s)
{
    union ir_attrs attrs = *s->op->attrs;
    attrs.cumsum.reverse = !attrs.cumsum.reverse;
    return ir_build(s->b, IR_CUMSUM, &s->g, 1, &attrs);
}

struct ir_op *grad_expand_channel_norm(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    bool given = op->opcode == IR_BATCH_NORM;
    int rank = op->type->rank, axis = given ? (int)op->attrs->norm.axis : 1;
    struct ir_op *x = ir_operand(op, 0);
    if (given) {
        /* In f32, since eps may be too small for f16. */
        struct ir_op *scale =
            ir_with_number(b, IR_ADD, ir_cast(b, ir_operand(op, 2), IR_F32), op->attrs->norm.eps);
        scale =
            ir_along_axis(b, ir_cast(b, ir_unary(b, IR_RSQRT, scale), op->type->dtype), axis, rank);
        x = ir_binary(b, IR_SUB, x, ir_along_axis(b, ir_operand(op, 1), axis, rank));
        x = ir_binary(b, IR_MUL, x, scale);
    } else {
        int64_t groups = op->opcode == IR_GROUP_NORM ? op->attrs->norm.groups : op->type->dims[1];
        x = ir_reshape(b, x, IR_INTS(op->type->dims[0], groups, -1));
        x = ir_build(b, IR_LAYER_NORM, &x, 1,
                     &(union ir_attrs){.norm = {.axis = 2, .eps = op->attrs->norm.eps}});
        x = ir_reshape(b, x, ir_shape_of(op->type));
    }
    for (int gain = given ? 3 : 1, i = gain; i < op->operand_count; i++)
        x = ir_binary(b, i == gain ? IR_MUL : IR_ADD, x,
                      ir_along_axis(b, ir_operand(op, i), axis, rank));
    return x;
}
