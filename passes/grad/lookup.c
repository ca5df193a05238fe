/* Derivatives of the gathers and scatters, each of which undoes the other. */
#include "ir/compose/layout.h"
#include "passes/grad/rules.h"

static struct ir_op *zeros_like(const struct grad_step *s, const struct ir_type *shape)
{
    return grad_repeat_to(s->b, ir_scalar(s->b, s->g->type->dtype, 0), shape);
}

static struct ir_op *scatter(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                             struct ir_op *ids, struct ir_op *updates, int64_t axis, int mode)
{
    return ir_build(b, opcode, (struct ir_op *[]){x, ids, updates}, 3,
                    &(union ir_attrs){.scatter = {axis, mode}});
}

/* scatter_nd has no batch axes, so they become one, whose index leads each row of ids. */
static struct ir_op *of_gather_nd(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *ids = ir_operand(s->op, 1);
    const struct ir_type *x = grad_wanted(s);
    int batch = (int)s->op->attrs->gather_nd.batch_dims;
    if (batch == 0)
        return scatter(b, IR_SCATTER_ND, zeros_like(s, x), ids, s->g, 0, IR_SCATTER_MODE_ADD);

    int64_t depth = ir_row_length(ids->type), count = ir_type_count(ids->type) / depth;
    struct ir_type table = {x->dtype, 1, {ir_type_span(x, 0, batch)}};
    struct ir_ints updates = IR_INTS(count);
    for (int axis = batch; axis < x->rank; axis++) {
        table.dims[table.rank++] = x->dims[axis];
        if (axis >= batch + depth)
            updates.at[updates.count++] = x->dims[axis];
    }
    int32_t *leads = pass_alloc(s->cx, (size_t)count, sizeof *leads);
    if (!leads)
        return b->graph->poison;
    for (int64_t i = 0; i < count; i++)
        leads[i] = (int32_t)(i / (count / table.dims[0]));
    struct ir_op *columns[] = {ir_constant(b, &(struct ir_type){IR_I32, 2, {count, 1}}, leads),
                               ir_reshape(b, ids, IR_INTS(count, depth))};
    ids = ir_concat(b, columns, 2, 1);
    struct ir_op *g = ir_reshape(b, s->g, updates);
    g = scatter(b, IR_SCATTER_ND, zeros_like(s, &table), ids, g, 0, IR_SCATTER_MODE_ADD);
    return ir_reshape(b, g, ir_shape_of(x));
}

struct ir_op *grad_of_gather(const struct grad_step *s)
{
    if (s->op->opcode == IR_GATHER_ND)
        return of_gather_nd(s);
    struct ir_op *zeros = zeros_like(s, grad_wanted(s)), *ids = ir_operand(s->op, 1);
    if (s->op->opcode == IR_GATHER)
        return ir_build(s->b, IR_SCATTER_ADD, (struct ir_op *[]){zeros, ids, s->g}, 3,
                        s->op->attrs);
    return scatter(s->b, IR_SCATTER_ALONG_AXIS, zeros, ids, s->g, s->op->attrs->gather.axis,
                   IR_SCATTER_MODE_ADD);
}

/* What a tensor like the scatter's result holds at the place of each update. */
static struct ir_op *at_updates(const struct grad_step *s, struct ir_op *x)
{
    const struct ir_op *op = s->op;
    struct ir_op *operands[] = {x, ir_operand(op, 1)};
    if (op->opcode == IR_SCATTER_ND)
        return ir_build(s->b, IR_GATHER_ND, operands, 2, NULL);
    int64_t axis = op->opcode == IR_SCATTER_ADD ? op->attrs->gather.axis : op->attrs->scatter.axis;
    if (op->opcode == IR_SCATTER)
        operands[1] = ir_wrap_indices(s->b, operands[1], &op->type->dims[axis], 1);
    return ir_build(s->b, op->opcode == IR_SCATTER_ALONG_AXIS ? IR_GATHER_ALONG_AXIS : IR_GATHER,
                    operands, 2, &(union ir_attrs){.gather = {axis}});
}

static struct ir_op *scatter_alike(const struct grad_step *s, struct ir_op *x,
                                   struct ir_op *updates, int mode)
{
    return scatter(s->b, s->op->opcode, x, ir_operand(s->op, 1), updates,
                   s->op->attrs->scatter.axis, mode);
}

/* All that equal the result share its gradient. */
static struct ir_op *of_extreme(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *y = grad_forward(s, s->op);
    struct ir_op *kept =
        ir_cast(b, ir_binary(b, IR_EQUAL, grad_operand(s, 0), y), s->g->type->dtype);
    struct ir_op *put = at_updates(s, y);
    put = ir_cast(b, ir_binary(b, IR_EQUAL, grad_operand(s, 2), put), s->g->type->dtype);
    struct ir_op *g = ir_binary(b, IR_DIV, s->g, scatter_alike(s, kept, put, IR_SCATTER_MODE_ADD));
    return s->index == 0 ? ir_binary(b, IR_MUL, kept, g)
                         : ir_binary(b, IR_MUL, put, at_updates(s, g));
}

/* An update's share is the product of all else at its place, which no 0 may be divided out of. */
static struct ir_op *of_product(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *updates = grad_operand(s, 2);
    if (s->index == 0)
        return scatter_alike(s, s->g, updates, IR_SCATTER_MODE_MUL);
    struct grad_zeros zeros = grad_set_zeros_apart(b, updates);
    struct ir_op *none = zeros_like(s, s->op->type),
                 *rest = ir_binary(b, IR_MUL, s->g, grad_operand(s, 0));
    struct grad_zeros all;
    all.rest = at_updates(s, scatter_alike(s, rest, zeros.rest, IR_SCATTER_MODE_MUL));
    all.count = at_updates(s, scatter_alike(s, none, zeros.count, IR_SCATTER_MODE_ADD));
    all.sum = at_updates(s, scatter_alike(s, none, zeros.sum, IR_SCATTER_MODE_ADD));
    return grad_product_without(b, all, zeros);
}

struct ir_op *grad_of_scatter(const struct grad_step *s)
{
    int mode = s->op->opcode == IR_SCATTER_ADD ? IR_SCATTER_MODE_ADD : s->op->attrs->scatter.mode;
    if (mode == IR_SCATTER_MODE_MUL)
        return of_product(s);
    if (mode == IR_SCATTER_MODE_MIN || mode == IR_SCATTER_MODE_MAX)
        return of_extreme(s);
    if (s->index == 2)
        return at_updates(s, s->g);
    return mode == IR_SCATTER_MODE_ADD
               ? s->g
               : scatter_alike(s, s->g, zeros_like(s, ir_operand(s->op, 2)->type), mode);
}
