/* Taking parts of a tensor, and replacing them. */
#include "ir/compose/layout.h"

#include <stdlib.h>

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

struct ir_op *ir_slice_run(struct ir_builder *b, struct ir_op *x, int axis, struct ir_run run)
{
    return ir_strided_slice(b, x, axis, run.start, run.count, run.stride);
}

struct ir_op *ir_reverse(struct ir_builder *b, struct ir_op *x, int axis)
{
    if (!ir_compose_axis(b, x, &axis))
        return b->graph->poison;
    return ir_strided_slice(b, x, axis, x->type->dims[axis] - 1, x->type->dims[axis], -1);
}

/* The longest run at the start of some ids, or one of no elements if the first is out of range. */
static struct ir_run first_run(const int32_t *ids, int64_t count, int64_t length)
{
    struct ir_run run = {ids[0], 0, count > 1 ? (int64_t)ids[1] - ids[0] : 1};
    run.stride += run.stride == 0;
    while (run.count < count && ids[run.count] == run.start + run.count * run.stride &&
           ids[run.count] >= 0 && ids[run.count] < length)
        run.count++;
    return run;
}

struct ir_op *ir_take(struct ir_builder *b, struct ir_op *x, struct ir_op *ids, int axis)
{
    enum { MAX_RUNS = 4 };
    struct ir_op *gather =
        ir_build(b, IR_GATHER, (struct ir_op *[]){x, ids}, 2, &(union ir_attrs){.gather = {axis}});
    if (gather == b->graph->poison || ids->opcode != IR_CONST)
        return gather;
    const int32_t *at = ids->attrs->constant.data;
    struct ir_run runs[MAX_RUNS];
    int count = 0;
    for (int64_t left = ir_type_count(ids->type); left > 0; left -= runs[count++].count) {
        if (count == (ir_is_static(x) ? 1 : MAX_RUNS))
            return gather;
        runs[count] = first_run(at, left, x->type->dims[gather->attrs->gather.axis]);
        at += runs[count].count;
    }
    struct ir_op *pieces[MAX_RUNS];
    for (int i = 0; i < count; i++)
        pieces[i] = ir_slice_run(b, x, axis, runs[i]);
    struct ir_ints shape = ir_shape_of(gather->type);
    ir_op_erase(gather);
    return ir_reshape(b, ir_concat(b, pieces, count, axis), shape);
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
