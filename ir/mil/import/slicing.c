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

struct ir_op *mil_import_slice_by_size(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    int rank = x->type->rank;
    struct ir_ints begin = mil_ints_of(im, "begin", rank, 0),
                   size = mil_ints_of(im, "size", rank, 0);
    for (int axis = 0; axis < rank; axis++) {
        int64_t length = x->type->dims[axis];
        int64_t start = begin.at[axis] + (begin.at[axis] < 0 ? length : 0);
        int64_t count = size.at[axis] == -1 ? length - start : size.at[axis];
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

struct ir_op *mil_import_slice_by_index(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_run runs[IR_MAX_RANK] = {0};
    struct ir_ints shape = read_runs(im, x->type, runs);
    for (int axis = 0; axis < x->type->rank; axis++)
        x = ir_slice_run(&im->b, x, axis, runs[axis]);
    return ir_reshape(&im->b, x, shape);
}

struct ir_op *mil_import_slice_update(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x"), *update = mil_tensor(im, "update");
    struct ir_run runs[IR_MAX_RANK] = {0};
    read_runs(im, x->type, runs);
    for (int axis = 0; axis < x->type->rank; axis++) {
        if (runs[axis].stride != 1)
            mil_reject(im, MIL_UNSUPPORTED, "it has a stride");
    }
    return ir_slice_update(&im->b, x, runs, update);
}

struct ir_op *mil_import_pad(struct mil_importer *im)
{
    static const char *const modes[] = {"constant", "reflect", "replicate", NULL};
    static const enum ir_margin margins[] = {IR_MARGIN_CONSTANT, IR_MARGIN_REFLECT, IR_MARGIN_EDGE};
    enum ir_margin margin = margins[mil_choice(im, "mode", modes)];
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints pairs = mil_ints(im, "pad");
    return ir_pad_with(&im->b, x, pairs, margin, mil_real(im, "constant_val", 0));
}
