/* Two neighbouring axes that an op treats alike can be one axis, between reshapes. An op that has
 * no such pair is first written as two ops that do. The reshapes to and from six axes then meet,
 * and cancel. */
#include "passes/common/rank.h"

#include "passes/common/derive.h"

_Static_assert(IR_MAX_RANK == IR_MAX_ENGINE_RANK + 1, "one merge must be enough");

/* The axes that the op's attributes count. */
static const struct ir_type *frame_of(const struct ir_op *op)
{
    return ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE) ? op->type : ir_operand(op, 0)->type;
}

/* A value's shape with ones in front, as it broadcasts. */
static struct ir_ints full_shape(const struct ir_op *value)
{
    struct ir_ints shape = {.count = IR_MAX_RANK};
    for (int axis = 0, own = value->type->rank - IR_MAX_RANK; axis < IR_MAX_RANK; axis++, own++)
        shape.at[axis] = own < 0 ? 1 : value->type->dims[own];
    return shape;
}

static int position_in(const struct ir_ints *list, int64_t item)
{
    for (int i = 0; i < list->count; i++)
        if (list->at[i] == item)
            return i;
    return -1;
}

static void remove_at(struct ir_ints *list, int position)
{
    list->count--;
    for (int i = position; i < list->count; i++)
        list->at[i] = list->at[i + 1];
    list->at[list->count] = 0;
}

/* Takes an axis out of a list of axes, and renumbers the later ones. */
static void remove_axis(struct ir_ints *axes, int axis)
{
    if (position_in(axes, axis) >= 0)
        remove_at(axes, position_in(axes, axis));
    for (int i = 0; i < axes->count; i++)
        axes->at[i] -= axes->at[i] > axis;
}

static bool works_along(const struct ir_op *op, int axis)
{
    if (op->opcode == IR_SOFTMAX || op->opcode == IR_CONCAT)
        return op->attrs->softmax.axis == axis;
    if (op->opcode == IR_SLICE)
        return op->attrs->slice.axis == axis;
    if (op->opcode == IR_PAD || op->opcode == IR_TILE)
        return op->type->dims[axis] != ir_operand(op, 0)->type->dims[axis];
    return position_in(&op->attrs->reduce.axes, axis) >= 0;
}

/* Whether an operand of an elementwise op is broadcast along both axes of a pair, or neither. */
static bool spans_evenly(const struct ir_op *op, const struct ir_op *operand, int axis)
{
    struct ir_ints shape = full_shape(operand);
    int64_t span = shape.at[axis] * shape.at[axis + 1];
    return span == 1 || span == ir_type_span(op->type, axis, axis + 2);
}

static bool can_merge(const struct ir_op *op, int axis)
{
    if (ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE)) {
        for (int i = 0; i < op->operand_count; i++)
            if (!spans_evenly(op, ir_operand(op, i), axis))
                return false;
        return true;
    }
    if (op->opcode == IR_TRANSPOSE)
        return position_in(&op->attrs->transpose.perm, axis) + 1 ==
               position_in(&op->attrs->transpose.perm, axis + 1);
    if (ir_opcode_is(op->opcode, IR_OP_REDUCES))
        return works_along(op, axis) == works_along(op, axis + 1);
    return !works_along(op, axis) && !works_along(op, axis + 1);
}

/* The first axis of the pair that makes the shortest axis, or -1. */
static int choose_pair(const struct ir_op *op)
{
    const struct ir_type *frame = frame_of(op);
    int best = -1;
    for (int axis = 0; axis + 1 < IR_MAX_RANK; axis++)
        if (can_merge(op, axis) &&
            (best < 0 || ir_type_span(frame, axis, axis + 2) < ir_type_span(frame, best, best + 2)))
            best = axis;
    return best;
}

static void drop_from_attrs(enum ir_opcode opcode, union ir_attrs *attrs, int axis)
{
    if (opcode == IR_SOFTMAX || opcode == IR_CONCAT) {
        attrs->softmax.axis -= attrs->softmax.axis > axis;
    } else if (opcode == IR_SLICE) {
        attrs->slice.axis -= attrs->slice.axis > axis;
    } else if (opcode == IR_TRANSPOSE) {
        remove_axis(&attrs->transpose.perm, axis);
    } else if (opcode == IR_TILE) {
        remove_at(&attrs->tile.reps, axis);
    } else if (opcode == IR_PAD) {
        remove_at(&attrs->pad.pad, 2 * axis);
        remove_at(&attrs->pad.pad, 2 * axis);
    } else if (ir_opcode_is(opcode, IR_OP_REDUCES)) {
        remove_axis(&attrs->reduce.axes, axis);
    }
}

static struct ir_op *merge_pair(struct pass_context *cx, const struct ir_op *op, int axis)
{
    struct ir_op **operands = pass_alloc_ops(cx, (size_t)op->operand_count);
    if (!operands)
        return cx->graph->poison;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *x = ir_operand(op, i);
        struct ir_ints shape = full_shape(x);
        shape.at[axis] *= shape.at[axis + 1];
        remove_at(&shape, axis + 1);
        operands[i] = x->type->rank ? pass_derive(cx, ir_reshape(cx->b, x, shape)) : x;
    }
    union ir_attrs attrs = op->attrs ? *op->attrs : (union ir_attrs){0};
    drop_from_attrs(op->opcode, &attrs, axis + 1);
    return ir_reshape(cx->b, ir_build(cx->b, op->opcode, operands, op->operand_count, &attrs),
                      ir_shape_of(op->type));
}

/* Repeats the operands of an elementwise op until they agree on the first two axes. */
static struct ir_op *even_out(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op **operands = pass_alloc_ops(cx, (size_t)op->operand_count);
    if (!operands)
        return cx->graph->poison;
    for (int i = 0; i < op->operand_count; i++) {
        struct ir_op *x = operands[i] = ir_operand(op, i);
        if (spans_evenly(op, x, 0))
            continue;
        struct ir_ints shape = full_shape(x);
        struct ir_ints reps =
            IR_INTS(op->type->dims[0] / shape.at[0], op->type->dims[1] / shape.at[1], 1, 1, 1, 1);
        x = pass_derive(cx, ir_reshape(cx->b, x, shape));
        operands[i] =
            pass_derive(cx, ir_build(cx->b, IR_TILE, &x, 1, &(union ir_attrs){.tile = {reps}}));
    }
    return ir_build_like(cx->b, op, operands);
}

/* First moves one axis next to its future neighbour, which leaves other neighbours together. */
static struct ir_op *split_transpose(struct ir_builder *b, const struct ir_op *op)
{
    struct ir_ints first = {0}, second = op->attrs->transpose.perm;
    for (int axis = 0; axis < IR_MAX_RANK; axis++) {
        if (axis != second.at[1])
            first.at[first.count++] = axis;
        if (axis == second.at[0])
            first.at[first.count++] = second.at[1];
    }
    for (int i = 0; i < IR_MAX_RANK; i++)
        second.at[i] = position_in(&first, second.at[i]);
    return ir_transpose(b, ir_transpose(b, ir_operand(op, 0), first), second);
}

/* A pad, a tile or a reduction, along the first of its axes and then along the rest. */
static struct ir_op *split_off_axis(struct ir_builder *b, const struct ir_op *op)
{
    int axis = 0;
    while (!works_along(op, axis))
        axis++;
    struct ir_op *x = ir_operand(op, 0);
    union ir_attrs rest = *op->attrs;
    if (op->opcode == IR_PAD) {
        int64_t *pair = &rest.pad.pad.at[2 * (size_t)axis];
        x = ir_pad(b, x, axis, pair[0], pair[1], rest.pad.value);
        pair[0] = pair[1] = 0;
    } else if (op->opcode == IR_TILE) {
        union ir_attrs first = {.tile = {IR_INTS(1, 1, 1, 1, 1, 1)}};
        first.tile.reps.at[axis] = rest.tile.reps.at[axis];
        x = ir_build(b, IR_TILE, &x, 1, &first);
        rest.tile.reps.at[axis] = 1;
    } else {
        x = ir_reduce(b, op->opcode, x, axis);
        remove_at(&rest.reduce.axes, 0);
    }
    return ir_reshape(b, ir_build(b, op->opcode, &x, 1, &rest), ir_shape_of(op->type));
}

static bool is_lowered(const struct ir_op *op)
{
    /* A cast may stand at the kernel's edge, where it is to become part of a port. */
    if (op->opcode == IR_CAST)
        return pass_has_ports(op->region);
    return ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE | IR_OP_REDUCES | IR_OP_MOVES) ||
           op->opcode == IR_SOFTMAX;
}

struct ir_op *pass_lower_rank(struct pass_context *cx, struct ir_op *op)
{
    if (!op->operand_count || frame_of(op)->rank < IR_MAX_RANK || !is_lowered(op) ||
        !pass_obeys(cx, IR_RULE_RANK_LIMIT))
        return NULL;
    if (op->opcode == IR_RESHAPE) {
        struct ir_op *inner = pass_inner(op, 0, IR_RESHAPE);
        return inner ? ir_reshape(cx->b, ir_operand(inner, 0), ir_shape_of(op->type)) : NULL;
    }
    int axis = choose_pair(op);
    if (axis >= 0)
        return merge_pair(cx, op, axis);
    if (ir_opcode_is(op->opcode, IR_OP_ELEMENTWISE))
        return even_out(cx, op);
    return op->opcode == IR_TRANSPOSE ? split_transpose(cx->b, op) : split_off_axis(cx->b, op);
}
