/* Reductions, searches and norms. */
#include "ir/compose/window.h"
#include "ir/mil/import/importer.h"

#include <math.h>

struct ir_op *mil_import_reduce(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_ints axes = mil_ints(im, "axes");
    bool keep_dims = mil_int(im, "keep_dims", 0);
    switch (im->statement->opcode) {
    case MIL_REDUCE_MEAN:
        return ir_reduce_mean(b, x, axes, keep_dims);
    case MIL_REDUCE_MAX:
        return ir_reduce_over(b, IR_REDUCE_MAX, x, axes, keep_dims);
    case MIL_REDUCE_MIN:
        return ir_reduce_over(b, IR_REDUCE_MIN, x, axes, keep_dims);
    case MIL_REDUCE_PROD:
        return ir_reduce_over(b, IR_REDUCE_PROD, x, axes, keep_dims);
    case MIL_REDUCE_L1_NORM:
        return ir_reduce_over(b, IR_REDUCE_SUM, ir_unary(b, IR_ABS, x), axes, keep_dims);
    case MIL_REDUCE_SUM_SQUARE:
        return ir_reduce_sum_square(b, x, axes, keep_dims);
    case MIL_REDUCE_L2_NORM:
        return ir_reduce_l2_norm(b, x, axes, keep_dims);
    case MIL_REDUCE_LOG_SUM:
        return ir_reduce_log_sum(b, x, axes, keep_dims);
    case MIL_REDUCE_LOG_SUM_EXP:
        return ir_reduce_log_sum_exp(b, x, axes, keep_dims);
    default:
        return ir_reduce_over(b, IR_REDUCE_SUM, x, axes, keep_dims);
    }
}

struct ir_op *mil_import_argmax(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    union ir_attrs attrs = {
        .arg = {.axis = mil_int(im, "axis", -1), .keep_dims = mil_int(im, "keep_dims", 0)}};
    return ir_build(&im->b, im->statement->opcode == MIL_REDUCE_ARGMAX ? IR_ARGMAX : IR_ARGMIN, &x,
                    1, &attrs);
}

/* Without `sort` any order will do. */
struct ir_op *mil_import_top_k(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    bool sorts_all = im->statement->opcode == MIL_ARGSORT;
    int axis = mil_axis(im, mil_int(im, "axis", -1), x->type->rank);
    int64_t k = sorts_all ? x->type->dims[axis] : mil_int(im, "k", 1);
    union ir_attrs attrs = {.top_k = {k, axis, .largest = !mil_int(im, "ascending", 0)}};
    struct ir_op *indices = ir_build(&im->b, IR_ARG_TOP_K, &x, 1, &attrs);
    if (sorts_all)
        return indices;
    if (mil_int(im, "return_indices", 1))
        mil_set_result(im, 1, indices);
    return ir_build(&im->b, IR_GATHER_ALONG_AXIS, (struct ir_op *[]){x, indices}, 2,
                    &(union ir_attrs){.gather = {axis}});
}

struct ir_op *mil_import_cumsum(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    union ir_attrs attrs = {
        .cumsum = {mil_int(im, "axis", 0), mil_int(im, "exclusive", 0), mil_int(im, "reverse", 0)}};
    return ir_build(&im->b, IR_CUMSUM, &x, 1, &attrs);
}

struct ir_op *mil_import_softmax(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    return ir_build(&im->b, IR_SOFTMAX, &x, 1,
                    &(union ir_attrs){.softmax = {mil_int(im, "axis", -1)}});
}

/* The axes of a norm, gathered in their order at the place of the first. Gives the first. */
static int gather_axes(struct mil_importer *im, int rank, struct ir_ints *perm, int *out_count)
{
    struct ir_ints axes = mil_ints(im, "axes");
    bool named[IR_MAX_RANK] = {false};
    for (int i = 0; i < (axes.count ? axes.count : rank); i++)
        named[axes.count ? mil_axis(im, axes.at[i], rank) : i] = true;
    int first = 0;
    for (; !named[first]; first++)
        perm->at[perm->count++] = first;
    for (int wanted = 1; wanted >= 0; wanted--) {
        for (int axis = first; axis < rank; axis++) {
            if (named[axis] == wanted)
                perm->at[perm->count++] = axis;
        }
        *out_count = wanted ? perm->count - first : *out_count;
    }
    for (int i = 1; i < axes.count; i++) {
        if (mil_axis(im, axes.at[i], rank) <= mil_axis(im, axes.at[i - 1], rank) &&
            (mil_operand(im->statement, "gamma") || mil_operand(im->statement, "beta")))
            mil_reject(im, MIL_UNSUPPORTED, "it has weights, and its axes are out of order");
    }
    return first;
}

struct ir_op *mil_import_layer_norm(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    mil_need_rank(im, x, 1, IR_MAX_RANK);
    struct ir_ints perm = {0}, back = {.count = x->type->rank};
    int count = 0, first = gather_axes(im, x->type->rank, &perm, &count);
    for (int i = 0; i < perm.count; i++)
        back.at[perm.at[i]] = i;
    struct ir_op *gamma = mil_weight_for(im, "gamma", x), *beta = mil_weight_for(im, "beta", x);
    x = ir_norm_over(b, IR_LAYER_NORM, ir_transpose(b, x, perm), gamma, beta, first, first + count,
                     mil_real(im, "epsilon", 1e-5));
    return ir_transpose(b, x, back);
}

struct ir_op *mil_import_channel_norm(struct mil_importer *im)
{
    bool batch = im->statement->opcode == MIL_BATCH_NORM;
    struct ir_op *x = mil_tensor(im, "x"), *operands[5] = {x};
    int count = 1;
    for (; batch && count < 3; count++) {
        const char *name = count == 1 ? "mean" : "variance";
        mil_required(im, name);
        operands[count] = mil_weight_for(im, name, x);
    }
    struct ir_op *gamma = mil_weight_for(im, "gamma", x), *beta = mil_weight_for(im, "beta", x);
    if (gamma || beta)
        operands[count++] = gamma ? gamma : mil_splat(im, beta->type, 1);
    if (beta)
        operands[count++] = beta;
    union ir_attrs attrs = {.norm = {.axis = 1, .eps = mil_real(im, "epsilon", 1e-5)}};
    return ir_build(&im->b, batch ? IR_BATCH_NORM : IR_INSTANCE_NORM, operands, count, &attrs);
}

struct ir_op *mil_import_response_norm(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    int64_t size = mil_int(im, "size", 1);
    return ir_local_response_norm(&im->b, x, size / 2, (size - 1) / 2, mil_real(im, "alpha", 1e-4),
                                  mil_real(im, "beta", 0.75), mil_real(im, "k", 1));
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
