/* Ops that give the same elements another arrangement, and ops that make tensors from shapes. */
#include "ir/mil/import/importer.h"

#include <math.h>

/* Unlike ir_reshape, this makes an op even where nothing changes: one statement, one op. */
static struct ir_op *reshape(struct mil_importer *im, struct ir_op *x, struct ir_ints shape)
{
    return mil_built(im,
                     ir_build(&im->b, IR_RESHAPE, &x, 1, &(union ir_attrs){.reshape = {shape}}));
}

/* A size of 0 copies the size of x, with the two shapes aligned at their ends. */
struct ir_op *mil_import_reshape(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints shape = mil_ints(im, "shape");
    for (int i = 0; i < shape.count; i++) {
        int axis = i + x->type->rank - shape.count;
        if (shape.at[i] == 0)
            shape.at[i] = axis >= 0 ? x->type->dims[axis] : 1;
    }
    return reshape(im, x, shape);
}

static int64_t entry_of(struct mil_importer *im, const char *name, uint32_t index, uint32_t count)
{
    uint32_t given;
    const struct mil_arg *args = mil_find_arg(im->statement, name, &given);
    struct mil_elements entry = {0};
    if (given == count && args[index].var->type)
        entry = mil_elements_of(im, args[index].var);
    if (entry.count != 1 || entry.absent)
        mil_reject(im, MIL_INVALID, "'%s' needs a number in '%s' for each of its %u tensors",
                   im->statement->op_name, name, count);
    return mil_whole(im, mil_element(&entry, 0));
}

struct ir_op *mil_import_reshape_like(struct mil_importer *im)
{
    int count;
    struct ir_op **models = mil_tensors(im, "ref_tensors", &count);
    struct ir_ints shape = {0};
    for (uint32_t i = 0, n = (uint32_t)count; i < n; i++) {
        int64_t end = entry_of(im, "end_masks", i, n) ? INT64_MAX : entry_of(im, "ends", i, n);
        struct ir_run axes =
            ir_run_between(entry_of(im, "begins", i, n), end, 1, models[i]->type->rank);
        if (shape.count + axes.count > IR_MAX_RANK)
            mil_reject(im, MIL_UNSUPPORTED, "it would make more than %d axes", IR_MAX_RANK);
        for (int64_t at = 0; at < axes.count; at++)
            shape.at[shape.count++] = models[i]->type->dims[axes.start + at];
    }
    return reshape(im, mil_tensor(im, "x"), shape);
}

struct ir_op *mil_import_transpose(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    union ir_attrs attrs = {.transpose = {mil_ints_of(im, "perm", x->type->rank, 0)}};
    return ir_build(&im->b, IR_TRANSPOSE, &x, 1, &attrs);
}

struct ir_op *mil_import_expand_dims(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints axes = mil_ints(im, "axes");
    if (x->type->rank + axes.count > IR_MAX_RANK)
        mil_reject(im, MIL_UNSUPPORTED, "it would make more than %d axes", IR_MAX_RANK);
    return ir_expand_dims(&im->b, x, axes);
}

/* An axis that is named, but is longer than 1, stays. */
struct ir_op *mil_import_squeeze(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints axes = mil_ints(im, "axes"), shape = {0};
    bool named[IR_MAX_RANK] = {false};
    for (int i = 0; i < axes.count; i++)
        named[mil_axis(im, axes.at[i], x->type->rank)] = true;
    for (int i = 0; i < x->type->rank; i++) {
        if (x->type->dims[i] != 1 || (axes.count > 0 && !named[i]))
            shape.at[shape.count++] = x->type->dims[i];
    }
    return reshape(im, x, shape);
}

struct ir_op *mil_import_flatten2d(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    int64_t given = mil_int(im, "axis", 1);
    int axis = given == x->type->rank ? x->type->rank : mil_axis(im, given, x->type->rank);
    return reshape(im, x, IR_INTS(ir_type_span(x->type, 0, axis), -1));
}

struct ir_op *mil_import_concat(struct mil_importer *im)
{
    int count;
    struct ir_op **values = mil_tensors(im, "values", &count);
    for (int i = 0; i < count; i++) { /* Shapes are put together from scalars. */
        if (values[i]->type->rank == 0)
            values[i] = reshape(im, values[i], IR_INTS(1));
    }
    struct ir_ints shape = ir_shape_of(values[0]->type);
    int axis = mil_axis(im, mil_int(im, "axis", 0), shape.count);
    if (!mil_int(im, "interleave", 0))
        return ir_build(&im->b, IR_CONCAT, values, count, &(union ir_attrs){.concat = {axis}});
    shape.at[axis] *= count;
    return reshape(im, ir_stack(&im->b, values, count, axis + 1), shape);
}

struct ir_op *mil_import_stack(struct mil_importer *im)
{
    int count;
    struct ir_op **values = mil_tensors(im, "values", &count);
    return ir_stack(&im->b, values, count,
                    mil_axis(im, mil_int(im, "axis", 0), values[0]->type->rank + 1));
}

struct ir_op *mil_import_tile(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    return ir_build(&im->b, IR_TILE, &x, 1, &(union ir_attrs){.tile = {mil_ints(im, "reps")}});
}

struct ir_op *mil_import_shape(struct mil_importer *im)
{
    const struct ir_type *type = mil_tensor(im, "x")->type;
    int32_t sizes[IR_MAX_RANK];
    for (int i = 0; i < type->rank; i++)
        sizes[i] = (int32_t)type->dims[i];
    return ir_constant(&im->b, &(struct ir_type){IR_I32, 1, {type->rank}}, sizes);
}

struct ir_op *mil_import_range(struct mil_importer *im)
{
    double start = mil_real(im, "start", 0), step = mil_real(im, "step", 1);
    int64_t count = mil_whole(im, ceil((mil_real(im, "end", 0) - start) / step));
    if (count < 1)
        mil_reject(im, MIL_EMPTY, "it counts nothing");
    mil_need_unroll(im, count / MIL_MAX_UNROLL);
    struct ir_type type = {mil_result_dtype(im, 0), 1, {count}};
    void *data = mil_scratch(im, count, ir_dtype_bytes(type.dtype));
    for (int64_t i = 0; i < count; i++)
        ir_store_element(type.dtype, data, i, start + (double)i * step);
    return ir_constant(&im->b, &type, data);
}

struct ir_op *mil_import_fill(struct mil_importer *im)
{
    struct ir_ints shape = im->statement->opcode == MIL_FILL
                               ? mil_ints(im, "shape")
                               : ir_shape_of(mil_tensor(im, "ref_tensor")->type);
    for (int i = 0; i < shape.count; i++) {
        if (shape.at[i] == 0)
            mil_reject(im, MIL_EMPTY, "it fills nothing");
    }
    return ir_filled(&im->b, mil_result_dtype(im, 0), shape, mil_real(im, "value", 0));
}

struct ir_op *mil_import_one_hot(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *indices = mil_tensor(im, "indices");
    int rank = indices->type->rank + 1, axis = mil_axis(im, mil_int(im, "axis", -1), rank);
    indices = mil_built(im, ir_expand_dims(b, indices, IR_INTS(axis)));
    struct ir_op *places =
        ir_along_axis(b, ir_iota(b, 0, mil_int(im, "one_hot_vector_size", 0), 1), axis, rank);
    struct ir_op *on = ir_scalar(b, mil_result_dtype(im, 0), mil_real(im, "on_value", 1));
    struct ir_op *off = ir_scalar(b, on->type->dtype, mil_real(im, "off_value", 0));
    return ir_select(b, ir_binary(b, IR_EQUAL, indices, places), on, off);
}

struct ir_op *mil_import_band_part(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 2, IR_MAX_RANK);
    const int64_t *sizes = x->type->dims + x->type->rank - 2;
    int64_t lower = mil_int(im, "lower", -1), upper = mil_int(im, "upper", -1);
    struct ir_op *rows = ir_along_axis(b, ir_iota(b, 0, sizes[0], 1), 0, 2);
    struct ir_op *diagonal = ir_binary(b, IR_SUB, ir_iota(b, 0, sizes[1], 1), rows);
    struct ir_op *from =
        ir_with_number(b, IR_GREATER_EQUAL, diagonal, (double)(lower < 0 ? -sizes[0] : -lower));
    struct ir_op *to =
        ir_with_number(b, IR_LESS_EQUAL, diagonal, (double)(upper < 0 ? sizes[1] : upper));
    struct ir_op *inside = ir_binary(b, IR_LOGICAL_AND, from, to);
    return ir_select(b, inside, x, ir_scalar(b, x->type->dtype, 0));
}
