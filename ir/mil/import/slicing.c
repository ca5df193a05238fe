/* Ops that take parts of a tensor, or put something around it. */
#include "ir/mil/import/importer.h"

#include <inttypes.h>

/* The indices that a slice takes from one axis. */
struct run {
    int64_t start, count, stride;
};

static struct ir_op *reverse(struct mil_importer *im, struct ir_op *x, int axis)
{
    int64_t size = x->type->dims[axis];
    mil_need_unroll(im, size);
    struct ir_op **pieces = (struct ir_op **)mil_scratch(im, size, sizeof(void *));
    for (int64_t i = 0; i < size; i++)
        pieces[i] = ir_slice(&im->b, x, axis, size - 1 - i, 1);
    return mil_built(im, ir_concat(&im->b, pieces, (int)size, axis));
}

/* The IR's slices have no stride. Cut into groups of `stride`, the wanted entries come first. */
struct ir_op *mil_strided(struct mil_importer *im, struct ir_op *x, int axis, int64_t start,
                          int64_t count, int64_t stride)
{
    struct ir_builder *b = &im->b;
    if (stride == 1 || count == 1)
        return mil_built(im, ir_slice(b, x, axis, start, count));
    if (stride < 0)
        return reverse(im, mil_strided(im, x, axis, start + (count - 1) * stride, count, -stride),
                       axis);

    const struct ir_type *type = x->type;
    int64_t wanted = count * stride, left = type->dims[axis] - start;
    int64_t taken = wanted < left ? wanted : left;
    x = ir_pad(b, ir_slice(b, x, axis, start, taken), axis, 0, wanted - taken, 0);
    x = ir_reshape(b, x,
                   IR_INTS(ir_type_span(type, 0, axis), count, stride,
                           ir_type_span(type, axis + 1, type->rank)));
    struct ir_ints shape = ir_shape_of(type);
    shape.at[axis] = count;
    return mil_built(im, ir_reshape(b, ir_slice(b, x, 2, 0, 1), shape));
}

struct ir_op *mil_import_reverse(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints axes = mil_ints(im, "axes");
    for (int i = 0; i < (axes.count ? axes.count : x->type->rank); i++)
        x = reverse(im, x, axes.count ? mil_axis(im, axes.at[i], x->type->rank) : i);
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

static int64_t clamp_index(int64_t index, int64_t length, int64_t least)
{
    index += index < 0 ? length : 0;
    return index < least ? least : index > length + least ? length + least : index;
}

/* Python's rules for begin:end:stride, under MIL's masks. Returns the shape that is taken. */
static struct ir_ints read_runs(struct mil_importer *im, const struct ir_type *type,
                                struct run *runs)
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
        int64_t least = stride < 0 ? -1 : 0, sign = stride < 0 ? -1 : 1;
        int64_t from = open_begin.at[axis] ? -sign * INT32_MAX : begin.at[axis];
        int64_t to = open_end.at[axis] ? sign * INT32_MAX : end.at[axis];
        from = clamp_index(from, length, least);
        to = squeeze.at[axis] ? from + 1 : clamp_index(to, length, least);
        runs[axis] = (struct run){from, (to - from + stride - sign) / stride, stride};
        if (runs[axis].count < 1)
            mil_reject(im, MIL_UNSUPPORTED, "it takes nothing from axis %d", axis);
        if (!squeeze.at[axis])
            shape.at[shape.count++] = runs[axis].count;
    }
    return shape;
}

struct ir_op *mil_import_slice_by_index(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct run runs[IR_MAX_RANK] = {0};
    struct ir_ints shape = read_runs(im, x->type, runs);
    for (int axis = 0; axis < x->type->rank; axis++)
        x = mil_strided(im, x, axis, runs[axis].start, runs[axis].count, runs[axis].stride);
    return ir_reshape(&im->b, x, shape);
}

/* Grows the update one axis at a time, by what lies before and after it in x. */
struct ir_op *mil_import_slice_update(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x"), *update = mil_tensor(im, "update");
    struct run runs[IR_MAX_RANK] = {0};
    struct ir_op *bands[IR_MAX_RANK + 1] = {x};
    read_runs(im, x->type, runs);
    for (int axis = 0; axis < x->type->rank; axis++) {
        if (runs[axis].stride != 1)
            mil_reject(im, MIL_UNSUPPORTED, "it has a stride");
        bands[axis + 1] = mil_strided(im, bands[axis], axis, runs[axis].start, runs[axis].count, 1);
    }
    update = ir_reshape(b, update, ir_shape_of(bands[x->type->rank]->type));
    for (int axis = x->type->rank - 1; axis >= 0; axis--) {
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

/* `count` entries for one side of an axis: the edge repeated, or a mirror image without the edge.
 */
static struct ir_op *margin(struct mil_importer *im, struct ir_op *x, int axis, bool after,
                            int64_t count, bool reflect)
{
    int64_t length = x->type->dims[axis];
    if (reflect)
        return mil_strided(im, x, axis, after ? length - 2 : count, count, -1);
    union ir_attrs attrs = {.tile.reps.count = x->type->rank};
    for (int i = 0; i < x->type->rank; i++)
        attrs.tile.reps.at[i] = i == axis ? count : 1;
    struct ir_op *edge = ir_slice(&im->b, x, axis, after ? length - 1 : 0, 1);
    return ir_build(&im->b, IR_TILE, &edge, 1, &attrs);
}

struct ir_op *mil_import_pad(struct mil_importer *im)
{
    enum { CONSTANT, REFLECT, REPLICATE };
    static const char *const modes[] = {"constant", "reflect", "replicate", NULL};
    int mode = mil_choice(im, "mode", modes);
    struct ir_op *x = mil_tensor(im, "x");
    union ir_attrs attrs = {.pad = {mil_ints(im, "pad"), mil_real(im, "constant_val", 0)}};
    struct ir_op *padded = mil_built(im, ir_build(&im->b, IR_PAD, &x, 1, &attrs));
    if (mode == CONSTANT)
        return padded;

    ir_op_erase(padded); /* It has checked the pairs, and made one for each axis. */
    const int64_t *pair = padded->attrs->pad.pad.at;
    for (int axis = 0; axis < x->type->rank; axis++, pair += 2) {
        if (mode == REFLECT && (pair[0] >= x->type->dims[axis] || pair[1] >= x->type->dims[axis]))
            mil_reject(im, MIL_INVALID, "'pad' reflects more than axis %d holds", axis);
        struct ir_op *pieces[3];
        int count = 0;
        if (pair[0])
            pieces[count++] = margin(im, x, axis, false, pair[0], mode == REFLECT);
        pieces[count++] = x;
        if (pair[1])
            pieces[count++] = margin(im, x, axis, true, pair[1], mode == REFLECT);
        x = mil_built(im, ir_concat(&im->b, pieces, count, axis));
    }
    return x;
}
