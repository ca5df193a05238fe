/* Ops that take parts of a tensor, or put something around it. */
#include "ir/mil/import/importer.h"

#include <inttypes.h>

struct ir_op *mil_import_reverse(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints axes = mil_ints(im, "axes");
    for (int i = 0; i < (axes.count ? axes.count : x->type->rank); i++)
        x = ir_reverse(&im->b, x, axes.count ? (int)axes.at[i] : i);
    return x;
}

struct ir_op *mil_import_split(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *first = NULL;
    int axis = mil_axis(im, mil_int(im, "axis", 0), x->type->rank);
    int64_t total = x->type->dims[axis], start = 0;
    struct mil_elements sizes = {.count = mil_int(im, "num_splits", 0), .absent = true};
    if (mil_operand(im->statement, "split_sizes"))
        sizes = mil_elements_of(im, mil_required(im, "split_sizes"));
    if (sizes.count < 1 || sizes.count != im->statement->result_count)
        mil_reject(im, MIL_INVALID, "'split' needs num_splits or split_sizes for its %u results",
                   im->statement->result_count);

    for (uint32_t i = 0; i < sizes.count; i++) {
        /* Where the sizes are in a blob that is not at hand, the results declare them too. */
        int64_t size = !sizes.type    ? total / sizes.count
                       : sizes.absent ? mil_result_type(im, i).dims[axis]
                                      : mil_whole(im, mil_element(&sizes, i));
        struct ir_op *piece = ir_slice(&im->b, x, axis, start, size);
        mil_set_result(im, i, piece);
        first = first ? first : piece;
        start += size;
    }
    if (start != total)
        mil_reject(im, MIL_INVALID, "'split' covers %" PRId64 " of the %" PRId64 " along axis %d",
                   start, total, axis);
    return first;
}

/* The indices of a run along one axis, whose start is known only at run time. */
static struct ir_op *moving_run(struct mil_importer *im, const struct ir_op *x, int axis,
                                struct ir_run run)
{
    struct ir_builder *b = &im->b;
    struct ir_op *start = ir_slice(b, mil_tensor(im, "begin"), 0, axis, 1);
    start = ir_wrap_indices(b, start, &x->type->dims[axis], 1);
    return ir_binary(b, IR_ADD, start, ir_iota(b, 0, run.count, run.stride));
}

static struct ir_op *take(struct ir_builder *b, struct ir_op *x, int axis, struct ir_op *ids)
{
    return ir_build(b, IR_GATHER, (struct ir_op *[]){x, ids}, 2,
                    &(union ir_attrs){.gather = {axis}});
}

static struct ir_op *slice_at_run_time(struct mil_importer *im, struct ir_op *x)
{
    struct ir_ints size = mil_ints_of(im, "size", x->type->rank, 0);
    for (int axis = 0; axis < size.count; axis++) {
        if (size.at[axis] == -1 && (size.at[axis] = mil_result_type(im, 0).dims[axis]) < 1)
            mil_reject(im, MIL_INVALID, "'slice_by_size' has a result of another rank");
        if (size.at[axis] != x->type->dims[axis])
            x = mil_built(im, take(&im->b, x, axis,
                                   moving_run(im, x, axis, (struct ir_run){0, size.at[axis], 1})));
    }
    return x;
}

struct ir_op *mil_import_slice_by_size(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    int rank = x->type->rank;
    if (!mil_is_known(im, "begin"))
        return slice_at_run_time(im, x);
    struct ir_ints begin = mil_ints_of(im, "begin", rank, 0),
                   size = mil_ints_of(im, "size", rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = x->type->dims[axis];
        int64_t start = begin.at[axis] + (begin.at[axis] < 0 ? length : 0);
        int64_t count = size.at[axis] == -1 ? length - start : size.at[axis];
        if (count == 0)
            mil_reject(im, MIL_EMPTY, "it takes nothing from axis %d", axis);
        x = mil_built(im, ir_slice(&im->b, x, axis, start, count));
    }
    return x;
}

/* Python's rules for begin:end:stride, under MIL's masks. Returns the shape that is taken. */
static struct ir_ints read_runs(struct mil_importer *im, const struct ir_type *type,
                                struct ir_run *runs)
{
    int rank = type->rank;
    struct ir_ints begin = mil_ints_of(im, "begin", rank, 0), end = mil_ints_of(im, "end", rank, 0),
                   strides = mil_ints_of(im, "stride", rank, 1),
                   open_begin = mil_ints_of(im, "begin_mask", rank, 0),
                   open_end = mil_ints_of(im, "end_mask", rank, 0),
                   squeeze = mil_ints_of(im, "squeeze_mask", rank, 0), shape = {0};
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = type->dims[axis], stride = squeeze.at[axis] ? 1 : strides.at[axis];
        if (stride == 0)
            mil_reject(im, MIL_INVALID, "'%s' has a stride of 0", im->statement->op_name);
        int64_t far = stride < 0 ? -INT64_MAX : INT64_MAX;
        runs[axis] = ir_run_between(open_begin.at[axis] ? -far : begin.at[axis],
                                    open_end.at[axis] || squeeze.at[axis] ? far : end.at[axis],
                                    stride, length);
        if (squeeze.at[axis])
            runs[axis].count = 1;
        if (runs[axis].count < 1)
            mil_reject(im, im->statement->opcode == MIL_SLICE_UPDATE ? MIL_UNSUPPORTED : MIL_EMPTY,
                       "it takes nothing from axis %d", axis);
        if (!squeeze.at[axis])
            shape.at[shape.count++] = runs[axis].count;
    }
    return shape;
}

/* Where the bounds come at run time, the shape of the part says how many indices each axis has.
 * Sets the indices for each axis, or NULL where they are all of them. */
static void read_moving_runs(struct mil_importer *im, const struct ir_op *x,
                             const struct ir_type *part, struct ir_op **ids)
{
    int rank = x->type->rank, next = 0;
    struct ir_ints strides = mil_ints_of(im, "stride", rank, 1),
                   open_begin = mil_ints_of(im, "begin_mask", rank, 0),
                   squeeze = mil_ints_of(im, "squeeze_mask", rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        if (!squeeze.at[axis] && next == part->rank)
            mil_reject(im, MIL_INVALID, "'%s' cannot take %s from %s", im->statement->op_name,
                       ir_spell_type(part).text, ir_spell_type(x->type).text);
        int64_t length = x->type->dims[axis], stride = strides.at[axis];
        struct ir_run run = {stride < 0 ? length - 1 : 0, squeeze.at[axis] ? 1 : part->dims[next++],
                             stride};
        ids[axis] = run.count == length && stride == 1 ? NULL
                    : open_begin.at[axis] ? ir_iota(&im->b, run.start, run.count, stride)
                                          : moving_run(im, x, axis, run);
    }
}

static bool has_known_bounds(struct mil_importer *im)
{
    return mil_is_known(im, "begin") && mil_is_known(im, "end");
}

struct ir_op *mil_import_slice_by_index(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    int rank = x->type->rank;
    if (!has_known_bounds(im)) {
        if (im->statement->result_count && mil_type_is_flexible(im->statement->results[0].type))
            mil_reject(im, MIL_UNSUPPORTED, "the size of its result is known only at run time");
        struct ir_type part = mil_result_type(im, 0);
        struct ir_op *ids[IR_MAX_RANK];
        read_moving_runs(im, x, &part, ids);
        for (int axis = 0; axis < rank; axis++)
            x = ids[axis] ? take(&im->b, x, axis, ids[axis]) : x;
        return ir_reshape(&im->b, x, ir_shape_of(&part));
    }
    struct ir_run runs[IR_MAX_RANK] = {0};
    struct ir_ints shape = read_runs(im, x->type, runs);
    for (int axis = 0; axis < rank; axis++)
        x = ir_slice_run(&im->b, x, axis, runs[axis]);
    return ir_reshape(&im->b, x, shape);
}

/* Narrows x down to the part one axis at a time, and scatters each band back into the one before.
 */
static struct ir_op *update_by_scatters(struct ir_builder *b, struct ir_op *x,
                                        struct ir_op *const *ids, int axis, struct ir_op *update)
{
    if (axis >= x->type->rank)
        return ir_reshape(b, update, ir_shape_of(x->type));
    if (!ids[axis])
        return update_by_scatters(b, x, ids, axis + 1, update);
    struct ir_op *band = update_by_scatters(b, take(b, x, axis, ids[axis]), ids, axis + 1, update);
    return ir_build(b, IR_SCATTER, (struct ir_op *[]){x, ids[axis], band}, 3,
                    &(union ir_attrs){.scatter = {axis, IR_SCATTER_MODE_UPDATE}});
}

struct ir_op *mil_import_slice_update(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *update = mil_tensor(im, "update"),
                 *ids[IR_MAX_RANK] = {0};
    if (!has_known_bounds(im)) {
        read_moving_runs(im, x, update->type, ids);
        return update_by_scatters(&im->b, x, ids, 0, update);
    }
    struct ir_run runs[IR_MAX_RANK] = {0};
    read_runs(im, x->type, runs);
    bool dense = true;
    for (int axis = 0; axis < x->type->rank; axis++)
        dense &= runs[axis].stride == 1 || runs[axis].count == 1;
    if (dense)
        return ir_slice_update(&im->b, x, runs, update);
    for (int axis = 0; axis < x->type->rank; axis++) {
        if (runs[axis].count != x->type->dims[axis] || runs[axis].stride != 1)
            ids[axis] = ir_iota(&im->b, runs[axis].start, runs[axis].count, runs[axis].stride);
    }
    return update_by_scatters(&im->b, x, ids, 0, update);
}

struct ir_op *mil_import_pad(struct mil_importer *im)
{
    enum { CONSTANT, REFLECT, REPLICATE };
    static const char *const modes[] = {"constant", "reflect", "replicate", NULL};
    int mode = mil_choice(im, "mode", modes);
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints pairs = mil_ints(im, "pad");
    if (mode == CONSTANT)
        return ir_build(&im->b, IR_PAD, &x, 1,
                        &(union ir_attrs){.pad = {pairs, mil_real(im, "constant_val", 0)}});
    for (int i = 0; mode == REFLECT && i < pairs.count; i++) {
        int axis = x->type->rank - (pairs.count + 1) / 2 + i / 2;
        if (axis >= 0 && pairs.at[i] >= x->type->dims[axis])
            mil_reject(im, MIL_INVALID, "'pad' reflects more than axis %d holds", axis);
    }
    union ir_attrs attrs = {
        .pad_border = {pairs, mode == REFLECT ? IR_BORDER_REFLECT : IR_BORDER_EDGE}};
    return ir_build(&im->b, IR_PAD_BORDER, &x, 1, &attrs);
}
