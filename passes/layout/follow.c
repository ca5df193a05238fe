/* The ops that run in whatever order their operands are held. */
#include "passes/layout/layout.h"

static bool is_plain(const struct pass_order *order, const struct ir_type *type)
{
    struct pass_order plain = pass_order_plain(type);
    return pass_orders_agree(order, &plain);
}

void layout_transpose(struct layout *l, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    const struct pass_view *view = pass_views(&l->trial, x);
    if (!view || ir_is_static(x))
        return;
    struct pass_order order = view->order;
    struct ir_op *stored = view->stored;
    if (!pass_order_align(&order, x->type)) {
        order = pass_order_plain(x->type);
        stored = pass_in_order(&l->trial, x, &order);
    }
    order = pass_order_transposed(&order, x->type, op->attrs->transpose.perm);
    pass_replace_by_view(&l->trial, op, stored, &order);
    l->gain_elements += ir_type_count(op->type);
}

/* Whether a later projection reads the last axis of `value`, shaped like `type`, as its channels.
 */
static bool is_awaited(const struct layout *l, const struct ir_op *value,
                       const struct ir_type *type)
{
    struct layout_channels wanted = l->wanted[value->id];
    return wanted.stride == 1 && wanted.size == ir_row_length(type) && type->rank >= 2 &&
           type->rank <= IR_MAX_PRODUCT_RANK;
}

static bool can_lead(const struct ir_op *x, int64_t count)
{
    return !ir_is_static(x) && ir_type_count(x->type) >= count;
}

/* The operand of `count` elements that has been reordered, or else the only one that comes at run
 * time. */
static struct ir_op *main_operand(struct layout *l, const struct ir_op *op, int64_t count)
{
    struct ir_op *reordered = NULL, *other = NULL;
    int other_count = 0;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *x = ir_operand(op, i);
        if (!can_lead(x, count))
            continue;
        const struct pass_view *view = pass_replacing_view(&l->trial, x);
        if (view && !is_plain(&view->order, x->type))
            return x;
        if (view) {
            reordered = x;
        } else if (x != other) {
            other = x;
            other_count++;
        }
    }
    return reordered ? reordered : other_count == 1 ? other : NULL;
}

/* The operand whose order an op follows. If a projection waits, that is the order of an image: to
 * transpose now and not at the projection leaves a residual stream in that order too. */
static struct ir_op *find_leader(struct layout *l, const struct ir_op *op, int64_t count,
                                 struct pass_order *out_order)
{
    struct ir_op *x = main_operand(l, op, count);
    if (!x)
        return NULL;
    if (!is_awaited(l, ir_opcode_is(op->opcode, IR_OP_REDUCES) ? x : op, x->type)) {
        const struct pass_view *view = pass_replacing_view(&l->trial, x);
        if (view)
            *out_order = view->order;
        return view && pass_order_align(out_order, x->type) ? x : NULL;
    }
    *out_order = layout_image_order(l, x, x->type->rank - 1);
    for (int i = 0; i < op->operand_count && !pass_has_order(&l->trial, x, out_order); i++) {
        struct ir_op *other = ir_operand(op, i);
        if (can_lead(other, count) && other->type == x->type &&
            pass_replacing_view(&l->trial, other)) {
            x = other;
            *out_order = layout_image_order(l, x, x->type->rank - 1);
        }
    }
    return x;
}

/* Builds the op again on its first `count` operands in the leader's order, and on the others as
 * they are. `result` is its shape with every axis kept. */
static void rebuild(struct layout *l, struct ir_op *op, int count, const union ir_attrs *attrs,
                    const struct pass_order *order, const struct ir_type *leader,
                    const struct ir_type *result)
{
    struct ir_op **operands = pass_alloc_ops(l->cx, (size_t)op->operand_count);
    if (!operands)
        return;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *x = ir_operand(op, i);
        struct pass_order own = i < count && x->type->rank
                                    ? pass_order_resized(order, leader, x->type)
                                    : pass_order_plain(x->type);
        operands[i] = pass_in_order(&l->trial, x, &own);
    }
    struct pass_order resized = pass_order_resized(order, leader, result);
    pass_replace_by_view(&l->trial, op,
                         ir_build(l->cx->b, op->opcode, operands, op->operand_count, attrs),
                         &resized);
}

void layout_elementwise(struct layout *l, struct ir_op *op)
{
    struct pass_order order;
    if (find_leader(l, op, ir_type_count(op->type), &order))
        rebuild(l, op, op->operand_count, op->attrs, &order, op->type, op->type);
}

void layout_reduce(struct layout *l, struct ir_op *op)
{
    struct pass_order order;
    struct ir_op *x = find_leader(l, op, 0, &order);
    if (!x || op->operand_count != 1 || is_plain(&order, x->type))
        return;
    struct ir_type kept = *x->type;
    for (int i = 0; i < op->attrs->reduce.axes.count; i++)
        kept.dims[op->attrs->reduce.axes.at[i]] = 1;
    union ir_attrs attrs = {.reduce.keep_dims = true};
    for (int i = 0; i < order.shape.count; i++) {
        int axis = pass_axis_of_stride(x->type, order.strides[i]);
        if (axis >= 0 && kept.dims[axis] == 1)
            attrs.reduce.axes.at[attrs.reduce.axes.count++] = i;
    }
    if (attrs.reduce.axes.count)
        rebuild(l, op, 1, &attrs, &order, x->type, &kept);
}

void layout_along_axis(struct layout *l, struct ir_op *op, union ir_attrs *attrs, int64_t *axis)
{
    struct pass_order order;
    bool joins = op->opcode == IR_CONCAT;
    struct ir_op *x =
        find_leader(l, op, joins ? 0 : ir_type_count(ir_operand(op, 0)->type), &order);
    if (!x || (!joins && x != ir_operand(op, 0)) || is_plain(&order, x->type))
        return;
    *axis = pass_order_isolate(&order, x->type, (int)*axis);
    bool is_last = *axis == order.shape.count - 1;
    if (*axis < 0 || (is_last && joins && pass_obeys(l->cx, IR_RULE_LAST_AXIS_CONCAT)) ||
        (is_last && op->opcode == IR_SLICE && attrs->slice.start &&
         pass_obeys(l->cx, IR_RULE_SLICE_OFFSET)))
        return;
    rebuild(l, op, joins ? op->operand_count : 1, attrs, &order, x->type, op->type);
}

void layout_pad(struct layout *l, struct ir_op *op)
{
    struct pass_order order;
    struct ir_op *x = find_leader(l, op, 0, &order);
    if (!x || is_plain(&order, x->type))
        return;
    union ir_attrs attrs = *op->attrs;
    attrs.pad.pad = (struct ir_ints){.count = 2 * order.shape.count};
    const int64_t *pair = op->attrs->pad.pad.at;
    for (int axis = 0; axis < op->type->rank; axis++, pair += 2) {
        if (pair[0] == 0 && pair[1] == 0)
            continue;
        int64_t index = pass_order_isolate(&order, x->type, axis);
        if (index < 0)
            return;
        memcpy(&attrs.pad.pad.at[2 * index], pair, 2 * sizeof *pair);
    }
    rebuild(l, op, 1, &attrs, &order, x->type, op->type);
}

/* Repeats along an axis of size 1, as of key heads for their query heads. */
void layout_tile(struct layout *l, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    const struct pass_view *view = pass_replacing_view(&l->trial, x);
    if (!view)
        return;
    struct pass_order order = view->order;
    if (!pass_order_align(&order, x->type) || is_plain(&order, x->type))
        return;
    for (int axis = 0; axis < x->type->rank; axis++)
        if (op->attrs->tile.reps.at[axis] > 1 && x->type->dims[axis] > 1)
            return;
    order = pass_order_resized(&order, x->type, op->type);
    for (int axis = 0; axis < x->type->rank; axis++)
        if (op->attrs->tile.reps.at[axis] > 1 && !pass_order_add_axis(&order, op->type, axis))
            return;
    union ir_attrs attrs = {.tile.reps.count = order.shape.count};
    for (int i = 0; i < order.shape.count; i++) {
        int axis = pass_axis_of_stride(op->type, order.strides[i]);
        attrs.tile.reps.at[i] = axis < 0 ? 1 : op->attrs->tile.reps.at[axis];
    }
    rebuild(l, op, 1, &attrs, &order, op->type, op->type);
}
