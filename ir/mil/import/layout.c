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

/* MIL counts a negative index from the end, and the IR refuses one. Constants can be put right. */
static struct ir_op *from_the_front(struct mil_importer *im, struct ir_op *indices, int64_t length)
{
    if (indices->opcode != IR_CONST || indices->type->dtype != IR_I32)
        return indices;
    int64_t count = ir_type_count(indices->type);
    const int32_t *given = indices->attrs->constant.data;
    int32_t *settled = mil_scratch(im, count, sizeof *settled);
    for (int64_t i = 0; i < count; i++)
        settled[i] = given[i] < 0 && given[i] >= -length ? (int32_t)(given[i] + length) : given[i];
    if (memcmp(settled, given, (size_t)count * sizeof *given) == 0)
        return indices;
    return ir_constant(&im->b, indices->type, settled);
}

struct ir_op *mil_import_gather(struct mil_importer *im)
{
    if (mil_int(im, "batch_dims", 0) != 0)
        mil_reject(im, MIL_UNSUPPORTED, "batch_dims is not 0");
    struct ir_op *x = mil_tensor(im, "x");
    int axis = mil_axis(im, mil_int(im, "axis", 0), x->type->rank);
    struct ir_op *operands[] = {x,
                                from_the_front(im, mil_tensor(im, "indices"), x->type->dims[axis])};
    return ir_build(&im->b, IR_GATHER, operands, 2, &(union ir_attrs){.gather = {axis}});
}

struct ir_op *mil_import_scatter(struct mil_importer *im)
{
    const char *mode = mil_string(im->statement, "mode");
    if (mode && strcmp(mode, "add") != 0)
        mil_reject(im, MIL_UNSUPPORTED, "its mode is not \"add\"");
    struct ir_op *operands[3];
    operands[0] = mil_tensor(im, "data");
    operands[1] = mil_tensor(im, "indices");
    operands[2] = mil_tensor(im, "updates");
    union ir_attrs attrs = {.gather = {mil_int(im, "axis", 0)}};
    return ir_build(&im->b, IR_SCATTER_ADD, operands, 3, &attrs);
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
    return ir_filled(&im->b, mil_result_dtype(im, 0), shape, mil_real(im, "value", 0));
}

static int64_t factor(struct mil_importer *im, const char *name)
{
    double given = mil_real(im, name, 1);
    if (!(given >= 1 && given <= MIL_MAX_UNROLL) || given != floor(given))
        mil_reject(im, MIL_UNSUPPORTED, "its %s, %g, is not a small whole number", name, given);
    return (int64_t)given;
}

struct ir_op *mil_import_upsample(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 3, IR_MAX_RANK);
    struct ir_ints shape = ir_shape_of(x->type);
    int64_t *height = &shape.at[shape.count - 2], *width = &shape.at[shape.count - 1];
    union ir_attrs repeat = {.tile = {IR_INTS(1, factor(im, "scale_factor_height"), 1,
                                              factor(im, "scale_factor_width"))}};
    x = reshape(im, x, IR_INTS(-1, 1, *width, 1));
    *height *= repeat.tile.reps.at[1];
    *width *= repeat.tile.reps.at[3];
    return reshape(im, ir_build(&im->b, IR_TILE, &x, 1, &repeat), shape);
}

struct ir_op *mil_import_shuffle(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    if (im->statement->opcode == MIL_PIXEL_SHUFFLE)
        return ir_depth_to_space(&im->b, x, mil_int(im, "upscale_factor", 1),
                                 IR_BLOCK_CHANNEL_FIRST);
    return ir_depth_to_space(&im->b, x, mil_int(im, "block_size", 1), IR_BLOCK_OFFSET_FIRST);
}

struct ir_op *mil_import_unshuffle(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    if (im->statement->opcode == MIL_PIXEL_UNSHUFFLE)
        return ir_space_to_depth(&im->b, x, mil_int(im, "downscale_factor", 1),
                                 IR_BLOCK_CHANNEL_FIRST);
    return ir_space_to_depth(&im->b, x, mil_int(im, "block_size", 1), IR_BLOCK_OFFSET_FIRST);
}
