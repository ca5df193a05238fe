/* Derivatives of the ops that work along axes: reductions, softmax and the norms. */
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

static struct ir_op *of_reduce(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    const struct ir_type *x = grad_wanted(s);
    struct ir_ints axes = s->op->attrs->reduce.axes, kept = ir_shape_of(x);
    for (int i = 0; i < axes.count; i++)
        kept.at[axes.at[i]] = 1;
    struct ir_op *g = ir_reshape(b, s->g, kept);
    if (s->op->opcode == IR_REDUCE_MAX) { /* Equal maxima share it. */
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

static struct ir_op *of_softmax(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *p = grad_forward(s, s->op);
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
static struct ir_op *of_norm(const struct grad_step *s)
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

struct ir_op *grad_of_reduction(const struct grad_step *s)
{
    if (ir_opcode_is(s->op->opcode, IR_OP_REDUCES))
        return of_reduce(s);
    if (s->op->opcode == IR_SOFTMAX)
        return of_softmax(s);
    return s->op->opcode == IR_RMS_NORM || s->op->opcode == IR_LAYER_NORM ? of_norm(s) : NULL;
}
