/* Taking parts of a tensor, and putting something around it. */
#include "ir/compose/layout.h"

#include <stdlib.h>

#define MAX_REVERSED 4096

static int64_t clamp_index(int64_t index, int64_t length, int64_t least)
{
    index += index < 0 ? length : 0;
    return index < least ? least : index > length + least ? length + least : index;
}

struct ir_run ir_run_between(int64_t begin, int64_t end, int64_t stride, int64_t length)
{
    int64_t least = stride < 0 ? -1 : 0, sign = stride < 0 ? -1 : 1;
    if (stride > length || stride < -length)
        stride = sign * (length > 0 ? length : 1);
    begin = clamp_index(begin, length, least);
    int64_t count = (clamp_index(end, length, least) - begin + stride - sign) / stride;
    return (struct ir_run){begin, count > 0 ? count : 0, stride};
}

struct ir_op *ir_reverse(struct ir_builder *b, struct ir_op *x, int axis)
{
    if (!ir_compose_axis(b, x, &axis))
        return b->graph->poison;
    int64_t size = x->type->dims[axis];
    if (size > MAX_REVERSED)
        return ir_compose_refuse(b, "cannot reverse more than %d entries", MAX_REVERSED);
    struct ir_op *pieces[MAX_REVERSED];
    for (int64_t i = 0; i < size; i++)
        pieces[i] = ir_slice(b, x, axis, size - 1 - i, 1);
    return ir_concat(b, pieces, (int)size, axis);
}

/* The IR's slices have no stride. Cut into groups of `stride`, the wanted entries come first. */
struct ir_op *ir_slice_run(struct ir_builder *b, struct ir_op *x, int axis, struct ir_run run)
{
    if (!ir_compose_axis(b, x, &axis))
        return b->graph->poison;
    if (run.stride == 1 || run.count <= 1)
        return ir_slice(b, x, axis, run.start, run.count);
    if (run.stride < 0) {
        run = (struct ir_run){run.start + (run.count - 1) * run.stride, run.count, -run.stride};
        return ir_reverse(b, ir_slice_run(b, x, axis, run), axis);
    }

    const struct ir_type *type = x->type;
    int64_t wanted = run.count * run.stride, left = type->dims[axis] - run.start;
    int64_t taken = wanted < left ? wanted : left;
    x = ir_pad(b, ir_slice(b, x, axis, run.start, taken), axis, 0, wanted - taken, 0);
    x = ir_reshape(b, x,
                   IR_INTS(ir_type_span(type, 0, axis), run.count, run.stride,
                           ir_type_span(type, axis + 1, type->rank)));
    struct ir_ints shape = ir_shape_of(type);
    shape.at[axis] = run.count;
    return ir_reshape(b, ir_slice(b, x, 2, 0, 1), shape);
}

/* Grows the update one axis at a time, by what lies before and after it in x. */
struct ir_op *ir_slice_update(struct ir_builder *b, struct ir_op *x, const struct ir_run *runs,
                              struct ir_op *update)
{
    int rank = x->type->rank;
    struct ir_op *bands[IR_MAX_RANK + 1] = {x};
    for (int axis = 0; axis < rank; axis++) {
        if (runs[axis].stride != 1 && runs[axis].count > 1)
            return ir_compose_refuse(b, "cannot update a slice that has a stride");
        bands[axis + 1] = ir_slice(b, bands[axis], axis, runs[axis].start, runs[axis].count);
    }
    if (bands[rank] == b->graph->poison)
        return bands[rank];
    update = ir_reshape(b, update, ir_shape_of(bands[rank]->type));
    for (int axis = rank - 1; axis >= 0; axis--) {
        int64_t end = runs[axis].start + runs[axis].count, length = x->type->dims[axis];
        struct ir_op *pieces[3];
        int count = 0;
        if (runs[axis].start > 0)
            pieces[count++] = ir_slice(b, bands[axis], axis, 0, runs[axis].start);
        pieces[count++] = update;
        if (end < length)
            pieces[count++] = ir_slice(b, bands[axis], axis, end, length - end);
        update = ir_concat(b, pieces, count, axis);
    }
    return update;
}

/* `count` entries for one side of an axis: the edge repeated, or a mirror image without it. */
static struct ir_op *side(struct ir_builder *b, struct ir_op *x, int axis, bool after,
                          int64_t count, enum ir_margin margin)
{
    int64_t length = x->type->dims[axis];
    if (margin == IR_MARGIN_REFLECT)
        return ir_slice_run(b, x, axis, (struct ir_run){after ? length - 2 : count, count, -1});
    struct ir_ints shape = ir_shape_of(x->type);
    shape.at[axis] = count;
    return ir_broadcast_to(b, ir_slice(b, x, axis, after ? length - 1 : 0, 1), shape);
}

struct ir_op *ir_pad_with(struct ir_builder *b, struct ir_op *x, struct ir_ints pairs,
                          enum ir_margin margin, double value)
{
    struct ir_op *padded = ir_build(b, IR_PAD, &x, 1, &(union ir_attrs){.pad = {pairs, value}});
    if (margin == IR_MARGIN_CONSTANT || padded == b->graph->poison)
        return padded;

    ir_op_erase(padded); /* It has checked the pairs, and made one for each axis. */
    const int64_t *pair = padded->attrs->pad.pad.at;
    for (int axis = 0; axis < x->type->rank; axis++, pair += 2) {
        int64_t length = x->type->dims[axis];
        if (margin == IR_MARGIN_REFLECT && (pair[0] >= length || pair[1] >= length))
            return ir_compose_refuse(b, "'pad' reflects more than axis %d holds", axis);
        struct ir_op *pieces[3];
        int count = 0;
        if (pair[0])
            pieces[count++] = side(b, x, axis, false, pair[0], margin);
        pieces[count++] = x;
        if (pair[1])
            pieces[count++] = side(b, x, axis, true, pair[1], margin);
        x = ir_concat(b, pieces, count, axis);
    }
    return x;
}

static struct ir_op *wrap_constant(struct ir_builder *b, struct ir_op *ids, const int64_t *lengths,
                                   int64_t depth)
{
    const int32_t *given = ids->attrs->constant.data;
    int32_t *settled = malloc(ir_type_bytes(ids->type));
    if (!settled)
        return ir_compose_refuse(b, "out of memory");
    for (int64_t i = 0; i < ir_type_count(ids->type); i++) {
        int64_t turned = given[i] + lengths[i % depth];
        settled[i] = given[i] < 0 && turned >= 0 ? (int32_t)turned : given[i];
    }
    if (memcmp(settled, given, ir_type_bytes(ids->type)) != 0)
        ids = ir_constant(b, ids->type, settled);
    free(settled);
    return ids;
}

struct ir_op *ir_wrap_indices(struct ir_builder *b, struct ir_op *ids, const int64_t *lengths,
                              int64_t depth)
{
    if (ids->type->dtype != IR_I32)
        return ids;
    if (ids->opcode == IR_CONST)
        return wrap_constant(b, ids, lengths, depth);
    int32_t sizes[IR_MAX_RANK];
    for (int64_t i = 0; i < depth; i++)
        sizes[i] = (int32_t)lengths[i];
    struct ir_op *turn = ir_constant(b, &(struct ir_type){IR_I32, depth > 1, {depth}}, sizes);
    struct ir_op *negative = ir_with_number(b, IR_LESS, ids, 0);
    return ir_select(b, negative, ir_binary(b, IR_ADD, ids, turn), ids);
}
