/* Derivatives of the ops that move elements: each sends the gradient back where it came from. */
#include "passes/grad/rules.h"

struct ir_op *grad_of_reshape(const struct grad_step *s)
{
    return ir_reshape(s->b, s->g, ir_shape_of(grad_wanted(s)));
}

struct ir_op *grad_of_transpose(const struct grad_step *s)
{
    const struct ir_ints *perm = &s->op->attrs->transpose.perm;
    struct ir_ints inverse = {.count = perm->count};
    for (int i = 0; i < perm->count; i++)
        inverse.at[perm->at[i]] = i;
    return ir_transpose(s->b, s->g, inverse);
}

struct ir_op *grad_of_tile(const struct grad_step *s)
{
    struct ir_op *g = s->g;
    for (int axis = 0; axis < s->op->type->rank && g != s->b->graph->poison; axis++) {
        int64_t reps = s->op->attrs->tile.reps.at[axis];
        if (reps == 1)
            continue;
        struct ir_ints shape = ir_shape_of(g->type);
        shape.at[axis] /= reps;
        g = ir_reshape(s->b, g, IR_INTS(ir_type_span(g->type, 0, axis), reps, shape.at[axis], -1));
        g = ir_reshape(s->b, ir_reduce(s->b, IR_REDUCE_SUM, g, 1), shape);
    }
    return g;
}

struct ir_op *grad_of_pad(const struct grad_step *s)
{
    struct ir_op *g = s->g;
    const int64_t *pair = s->op->attrs->pad.pad.at;
    for (int axis = 0; axis < s->op->type->rank; axis++, pair += 2)
        g = ir_slice(s->b, g, axis, pair[0], grad_wanted(s)->dims[axis]);
    return g;
}

struct ir_op *grad_of_slice(const struct grad_step *s)
{
    int64_t axis = s->op->attrs->slice.axis, start = s->op->attrs->slice.start;
    int64_t after = grad_wanted(s)->dims[axis] - start - s->op->attrs->slice.size;
    return ir_pad(s->b, s->g, (int)axis, start, after, 0);
}

struct ir_op *grad_of_concat(const struct grad_step *s)
{
    int axis = (int)s->op->attrs->concat.axis;
    int64_t start = 0;
    for (int i = 0; i < s->index; i++)
        start += ir_operand(s->op, i)->type->dims[axis];
    return ir_slice(s->b, s->g, axis, start, grad_wanted(s)->dims[axis]);
}
