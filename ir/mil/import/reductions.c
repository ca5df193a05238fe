/* Reductions, and the norms that are built on them. */
#include "ir/mil/import/importer.h"

#include <math.h>

static struct ir_op *reduce(struct mil_importer *im, enum ir_opcode opcode, struct ir_op *x,
                            const union ir_attrs *attrs)
{
    return mil_built(im, ir_build(&im->b, opcode, &x, 1, attrs));
}

static struct ir_op *product(struct mil_importer *im, struct ir_op *x, const union ir_attrs *attrs)
{
    struct ir_op *sum = reduce(im, IR_REDUCE_SUM, x, attrs); /* For its axes and shape. */
    for (int i = 0; i < sum->attrs->reduce.axes.count; i++) {
        int axis = (int)sum->attrs->reduce.axes.at[i];
        int64_t size = x->type->dims[axis];
        mil_need_unroll(im, size);
        struct ir_op *so_far = ir_slice(&im->b, x, axis, 0, 1);
        for (int64_t at = 1; at < size; at++)
            so_far = ir_binary(&im->b, IR_MUL, so_far, ir_slice(&im->b, x, axis, at, 1));
        x = mil_built(im, so_far);
    }
    ir_op_erase(sum);
    return ir_reshape(&im->b, x, ir_shape_of(sum->type));
}

struct ir_op *mil_import_reduce(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    union ir_attrs attrs = {.reduce = {mil_ints(im, "axes"), mil_int(im, "keep_dims", 0) != 0}};
    switch (im->statement->opcode) {
    case MIL_REDUCE_MEAN:
        return reduce(im, IR_REDUCE_MEAN, x, &attrs);
    case MIL_REDUCE_MAX:
        return reduce(im, IR_REDUCE_MAX, x, &attrs);
    case MIL_REDUCE_MIN:
        return ir_unary(b, IR_NEG, reduce(im, IR_REDUCE_MAX, ir_unary(b, IR_NEG, x), &attrs));
    case MIL_REDUCE_PROD:
        return product(im, x, &attrs);
    case MIL_REDUCE_L1_NORM:
        return reduce(im, IR_REDUCE_SUM, ir_unary(b, IR_ABS, x), &attrs);
    case MIL_REDUCE_SUM_SQUARE:
        return reduce(im, IR_REDUCE_SUM, ir_binary(b, IR_MUL, x, x), &attrs);
    case MIL_REDUCE_L2_NORM:
        return ir_reduce_l2_norm(b, x, attrs.reduce.axes, attrs.reduce.keep_dims);
    case MIL_REDUCE_LOG_SUM:
        return ir_reduce_log_sum(b, x, attrs.reduce.axes, attrs.reduce.keep_dims);
    case MIL_REDUCE_LOG_SUM_EXP:
        return ir_reduce_log_sum_exp(b, x, attrs.reduce.axes, attrs.reduce.keep_dims);
    default:
        return reduce(im, IR_REDUCE_SUM, x, &attrs);
    }
}

/* The first index of the extreme value: the largest negated index among its occurrences. */
struct ir_op *mil_import_argmax(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    int axis = mil_axis(im, mil_int(im, "axis", -1), x->type->rank);
    int64_t size = x->type->dims[axis];
    mil_need_unroll(im, size / MIL_MAX_UNROLL);
    int32_t *negated = mil_scratch(im, size, sizeof *negated);
    for (int32_t i = 0; i < size; i++)
        negated[i] = -i;
    struct ir_op *indices = ir_along_axis(
        b, ir_constant(b, &(struct ir_type){IR_I32, 1, {size}}, negated), axis, x->type->rank);

    if (im->statement->opcode == MIL_REDUCE_ARGMIN)
        x = ir_unary(b, IR_NEG, x);
    struct ir_op *found = ir_binary(b, IR_EQUAL, x, ir_reduce(b, IR_REDUCE_MAX, x, axis));
    indices = ir_select(b, found, indices, ir_scalar(b, IR_I32, (double)-size));
    union ir_attrs attrs = {.reduce = {{1, {axis}}, mil_int(im, "keep_dims", 0) != 0}};
    return ir_unary(b, IR_NEG, reduce(im, IR_REDUCE_MAX, indices, &attrs));
}

/* A product with a triangle of ones. */
struct ir_op *mil_import_cumsum(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    int axis = mil_axis(im, mil_int(im, "axis", 0), x->type->rank);
    bool exclusive = mil_int(im, "exclusive", 0), reverse = mil_int(im, "reverse", 0);
    int64_t size = x->type->dims[axis];
    mil_need_unroll(im, size);
    enum ir_dtype dtype = ir_dtype_is_float(x->type->dtype) ? x->type->dtype : IR_F32;
    void *ones = mil_scratch(im, size * size, ir_dtype_bytes(dtype));
    for (int64_t from = 0; from < size; from++) {
        for (int64_t to = 0; to < size; to++)
            ir_store_element(dtype, ones, from * size + to,
                             from == to ? !exclusive : (from < to) != reverse);
    }
    struct ir_op *triangle = ir_constant(b, &(struct ir_type){dtype, 2, {size, size}}, ones);
    struct ir_op *rows = ir_swap_axes(b, ir_cast(b, x, dtype), axis, -1);
    rows = ir_matmul(b, rows, triangle, false, false);
    return ir_cast(b, ir_swap_axes(b, rows, axis, -1), x->type->dtype);
}

struct ir_op *mil_import_softmax(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    return ir_build(&im->b, IR_SOFTMAX, &x, 1,
                    &(union ir_attrs){.softmax = {mil_int(im, "axis", -1)}});
}

struct ir_op *mil_import_layer_norm(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 1, IR_MAX_RANK);
    struct ir_ints axes = mil_ints(im, "axes");
    int first = axes.count ? mil_axis(im, axes.at[0], x->type->rank) : 0;
    int end = axes.count ? first + axes.count : x->type->rank;
    for (int i = 0; i < axes.count; i++) {
        if (mil_axis(im, axes.at[i], x->type->rank) != first + i)
            mil_reject(im, MIL_UNSUPPORTED, "its axes are not neighbours in order");
    }
    struct ir_op *gamma = mil_weight_for(im, "gamma", x), *beta = mil_weight_for(im, "beta", x);
    return ir_norm_over(&im->b, IR_LAYER_NORM, x, gamma, beta, first, end,
                        mil_real(im, "epsilon", 1e-5));
}

/* Applies a parameter that has one entry for each channel, if the statement has it. */
static struct ir_op *by_channel(struct mil_importer *im, enum ir_opcode opcode, struct ir_op *x,
                                const char *name)
{
    struct ir_op *vector = mil_weight_for(im, name, mil_built(im, x));
    return vector ? ir_binary(&im->b, opcode, x, ir_along_axis(&im->b, vector, 1, x->type->rank))
                  : x;
}

struct ir_op *mil_import_batch_norm(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    mil_required(im, "mean");
    mil_required(im, "variance");
    struct ir_op *spread = mil_weight_for(im, "variance", x);
    spread =
        ir_unary(b, IR_RSQRT, ir_with_number(b, IR_ADD, spread, mil_real(im, "epsilon", 1e-5)));
    spread = ir_along_axis(b, spread, 1, x->type->rank);
    x = ir_binary(b, IR_MUL, by_channel(im, IR_SUB, x, "mean"), spread);
    return by_channel(im, IR_ADD, by_channel(im, IR_MUL, x, "gamma"), "beta");
}

struct ir_op *mil_import_instance_norm(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 3, IR_MAX_RANK);
    x = ir_norm_over(&im->b, IR_LAYER_NORM, x, NULL, NULL, 2, x->type->rank,
                     mil_real(im, "epsilon", 1e-5));
    return by_channel(im, IR_ADD, by_channel(im, IR_MUL, x, "gamma"), "beta");
}

/* x / sqrt(sum(x * x) + eps), by way of rms_norm, whose lowering cannot overflow. */
struct ir_op *mil_import_l2_norm(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 3, IR_MAX_RANK);
    int rank = x->type->rank;
    double count = (double)ir_type_span(x->type, rank - 3, rank);
    x = ir_norm_over(&im->b, IR_RMS_NORM, x, NULL, NULL, rank - 3, rank,
                     mil_real(im, "epsilon", 1e-6) / count);
    return ir_with_number(&im->b, IR_MUL, x, 1 / sqrt(count));
}
