/* Normalizations. Their `stash_type` asks for statistics in fp32, which the ops of the IR match. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"
#include "ir/compose/math.h"

/* A parameter in the type of the first input, or NULL. */
static struct ir_op *parameter(struct onnx_node *n, int index)
{
    struct ir_op *op = onnx_parameter(n, index);
    return op ? onnx_checked(n, ir_cast(n->b, op, onnx_type(n, 0)->dtype)) : NULL;
}

/* Whether a gain or a bias has one entry for each element of the axes from `axis` on. */
static bool covers(const struct ir_op *parameter, const struct ir_type *x, int axis)
{
    const struct ir_type *own = parameter->type;
    bool same = own->rank <= x->rank && ir_type_count(own) == ir_type_span(x, axis, x->rank);
    for (int i = 1; same && i <= own->rank && i <= x->rank - axis; i++)
        same = own->dims[own->rank - i] == x->dims[x->rank - i];
    return same && ir_type_span(own, 0, (int)ir_max(own->rank - (x->rank - axis), 0)) == 1;
}

static struct ir_op *normalize(struct onnx_node *n, struct ir_op *x, struct ir_op *gain,
                               struct ir_op *bias, int axis, double eps)
{
    const struct ir_type *type = onnx_checked(n, x)->type;
    enum ir_opcode opcode = n->op->variant;
    if (covers(gain, type, axis) &&
        (!bias || (covers(bias, type, axis) && opcode == IR_LAYER_NORM)))
        return ir_norm_over(n->b, opcode, x, gain, bias, axis, type->rank, eps);
    x = ir_binary(n->b, IR_MUL, ir_norm_over(n->b, opcode, x, NULL, NULL, axis, type->rank, eps),
                  gain);
    return bias ? ir_binary(n->b, IR_ADD, x, bias) : x;
}

static void return_statistics(struct onnx_node *n, int axis, double eps)
{
    struct ir_builder *b = n->b;
    struct ir_op *x = ir_cast(b, onnx_operand(n, 0), IR_F32);
    struct ir_ints axes = {0};
    while (axis < onnx_type(n, 0)->rank)
        axes.at[axes.count++] = axis++;
    struct ir_op *mean = ir_reduce_over(b, IR_REDUCE_MEAN, x, axes, true);
    x = ir_binary(b, IR_SUB, x, mean);
    struct ir_op *variance =
        ir_reduce_over(b, IR_REDUCE_MEAN, ir_binary(b, IR_MUL, x, x), axes, true);
    onnx_return_at(n, 1, mean);
    onnx_return_at(n, 2, ir_unary(b, IR_RSQRT, ir_with_number(b, IR_ADD, variance, eps)));
}

static void import_layer_norm(struct onnx_node *n)
{
    int axis = onnx_axis(n, onnx_int(n, "axis", -1), onnx_type(n, 0)->rank);
    double eps = onnx_real(n, "epsilon", 1e-5);
    struct ir_op *x = onnx_operand(n, 0), *gain = parameter(n, 1);
    x = normalize(n, x, gain, parameter(n, 2), axis, eps);
    onnx_return(n, ir_cast(n->b, x, onnx_type(n, n->op->variant == IR_RMS_NORM)->dtype));
    if (n->op->variant == IR_LAYER_NORM && n->output_count > 1)
        return_statistics(n, axis, eps);
}

/* ONNX Runtime's norm of a sum: the input, a residual and a bias. */
static void import_skip_norm(struct onnx_node *n)
{
    bool has_beta = n->op->variant == IR_LAYER_NORM;
    struct ir_op *x = onnx_operand(n, 0), *bias = parameter(n, 3 + has_beta);
    x = ir_binary(n->b, IR_ADD, x, onnx_operand(n, 1));
    x = onnx_checked(n, bias ? ir_binary(n->b, IR_ADD, x, bias) : x);
    struct ir_op *gain = parameter(n, 2), *beta = has_beta ? parameter(n, 3) : NULL;
    int axis = onnx_axis(n, -1, x->type->rank);
    onnx_return(n, normalize(n, x, gain, beta, axis, onnx_real(n, "epsilon", 1e-12)));
    onnx_return_at(n, 3, x);
}

/* ONNX Runtime's start of a BERT: the norm of three embeddings, and the length of each mask. */
static void import_embed_norm(struct onnx_node *n)
{
    enum { IDS, SEGMENT_IDS, WORDS, PLACES, SEGMENTS, GAIN, BIAS, MASK, PLACE_IDS };
    struct ir_builder *b = n->b;
    const int64_t *dims = onnx_ranked(n, IDS, 2, 2)->dims;
    struct ir_op *ids[] = {onnx_operand(n, IDS), onnx_optional(n, PLACE_IDS),
                           onnx_optional(n, SEGMENT_IDS)};
    ids[1] = ids[1] ? ids[1] : ir_iota(b, 0, dims[1], 1);
    struct ir_op *x = NULL;
    for (int i = 0; i < 3 && ids[i]; i++) {
        struct ir_op *rows = ir_take(b, onnx_operand(n, WORDS + i), ids[i], 0);
        x = onnx_checked(n, x ? ir_binary(b, IR_ADD, x, rows) : rows);
    }
    struct ir_op *gain = onnx_operand(n, GAIN), *bias = onnx_operand(n, BIAS);
    onnx_return(n, normalize(n, x, gain, bias, x->type->rank - 1, onnx_real(n, "epsilon", 1e-12)));
    struct ir_op *lengths = ir_filled(b, IR_I32, IR_INTS(dims[0]), 0);
    if (onnx_has(n, MASK)) {
        lengths = ir_cast(b, ir_with_number(b, IR_EQUAL, onnx_operand(n, MASK), 1), IR_I32);
        lengths = ir_reduce_over(b, IR_REDUCE_SUM, lengths, IR_INTS(1), false);
    }
    onnx_return_at(n, 1, lengths);
    onnx_return_at(n, 2, x);
}

/* An instance norm of the whole batch. Networks such as NFNet standardize their weights so. */
static void normalize_by_batch(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const struct ir_type *type = onnx_ranked(n, 0, 2, IR_MAX_RANK);
    if (!onnx_input(n, 0)->is_static)
        ir_report(b->diags, IR_WARNING, n->loc,
                  "it is in training mode, and normalizes by each batch's own statistics; if that "
                  "is a mistake, export after model.eval()");
    struct ir_op *x = onnx_checked(n, ir_swap_axes(b, onnx_operand(n, 0), 0, 1));
    struct ir_op *rows = ir_reshape(b, x, IR_INTS(1, type->dims[1], -1)), *gain = parameter(n, 1);
    union ir_attrs attrs = {.norm = {1, .eps = onnx_real(n, "epsilon", 1e-5)}};
    struct ir_op *y = onnx_build(n, IR_INSTANCE_NORM, &attrs, rows, gain, parameter(n, 2));
    onnx_return(n, ir_swap_axes(b, ir_reshape(b, y, ir_shape_of(x->type)), 0, 1));

    double momentum = onnx_real(n, "momentum", 0.9);
    for (int i = 1; i <= 2; i++) { /* The running mean, and then the running variance. */
        struct ir_op *mean = ir_reduce(b, IR_REDUCE_MEAN, rows, 2);
        struct ir_op *fresh =
            ir_reshape(b, ir_with_number(b, IR_MUL, mean, 1 - momentum), IR_INTS(-1));
        struct ir_op *kept = ir_with_number(b, IR_MUL, parameter(n, 2 + i), momentum);
        onnx_return_at(n, i, ir_binary(b, IR_ADD, kept, fresh));
        rows = ir_binary(b, IR_SUB, rows, mean);
        rows = ir_binary(b, IR_MUL, rows, rows);
    }
}

static void import_batch_norm(struct onnx_node *n)
{
    if (!onnx_int(n, "spatial", 1))
        onnx_refuse(n, "spatial=0 is not supported");
    if (onnx_int(n, "training_mode", 0) || onnx_wants(n, 1)) {
        normalize_by_batch(n);
        return;
    }
    struct ir_op *operands[5] = {onnx_operand(n, 0)};
    for (int i = 1; i < 5; i++)
        operands[i] = parameter(n, (i + 1) % 4 + 1); /* The mean and the variance go first. */
    onnx_ranked(n, 0, 2, IR_MAX_RANK);
    union ir_attrs attrs = {.norm = {1, .eps = onnx_real(n, "epsilon", 1e-5)}};
    onnx_return(n, ir_build(n->b, IR_BATCH_NORM, operands, 5, &attrs));
}

static void import_instance_norm(struct onnx_node *n)
{
    union ir_attrs attrs = {.norm = {1, .eps = onnx_real(n, "epsilon", 1e-5)}};
    struct ir_op *x = onnx_operand(n, 0), *gain = parameter(n, 1);
    onnx_return(n, onnx_build(n, IR_INSTANCE_NORM, &attrs, x, gain, parameter(n, 2)));
}

/* Before opset 21 the gain and the bias had an entry for each group. */
static struct ir_op *for_each_channel(struct onnx_node *n, int index, int64_t groups)
{
    struct ir_op *vector = parameter(n, index);
    int64_t channels = onnx_ranked(n, 0, 2, IR_MAX_RANK)->dims[1];
    if (n->scope->opset >= 21 || ir_type_count(vector->type) == channels)
        return vector;
    vector = ir_reshape(n->b, vector, IR_INTS(groups, 1));
    vector = ir_broadcast_to(n->b, vector, IR_INTS(groups, ir_div_up(channels, groups)));
    return ir_reshape(n->b, vector, IR_INTS(channels));
}

static void import_group_norm(struct onnx_node *n)
{
    int64_t groups = onnx_size(n, "num_groups");
    union ir_attrs attrs = {.norm = {1, onnx_real(n, "epsilon", 1e-5), groups}};
    struct ir_op *x = onnx_operand(n, 0), *gain = for_each_channel(n, 1, groups);
    onnx_return(n, onnx_build(n, IR_GROUP_NORM, &attrs, x, gain, for_each_channel(n, 2, groups)));
}

/* Where the norm is 0, so is the result. */
static void import_lp_norm(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    struct ir_op *x = onnx_operand(n, 0);
    int64_t p = onnx_int(n, "p", 2);
    int axis = onnx_axis(n, onnx_int(n, "axis", -1), x->type->rank);
    if (p != 1 && p != 2)
        onnx_refuse(n, "p must be 1 or 2");
    struct ir_op *norm = p == 1 ? ir_reduce(b, IR_REDUCE_SUM, ir_unary(b, IR_ABS, x), axis)
                                : ir_reduce_l2_norm(b, x, IR_INTS(axis), true);
    struct ir_op *is_zero = ir_with_number(b, IR_EQUAL, norm, 0);
    norm = ir_select(b, is_zero, ir_scalar(b, x->type->dtype, 1), norm);
    onnx_return(n, ir_binary(b, IR_DIV, x, norm));
}

static void import_mean_variance_norm(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    struct ir_op *x = ir_cast(b, onnx_operand(n, 0), IR_F32);
    struct onnx_list given = onnx_attribute(n, "axes", ONNX_INTEGERS)
                                 ? onnx_list(n, -1, "axes")
                                 : (struct onnx_list){3, (const int64_t[]){0, 2, 3}};
    struct ir_ints axes = onnx_axes(n, given, onnx_type(n, 0)->rank);
    struct ir_op *mean = onnx_checked(n, ir_reduce_over(b, IR_REDUCE_MEAN, x, axes, true));
    int64_t count = ir_type_count(x->type) / ir_type_count(mean->type);
    x = ir_binary(b, IR_SUB, x, mean);
    struct ir_op *deviation = ir_with_number(b, IR_MUL, x, 1 / sqrt((double)count));
    deviation = ir_reduce_l2_norm(b, deviation, axes, true);
    deviation = ir_with_number(b, IR_ADD, deviation, onnx_real(n, "epsilon", 1e-9));
    onnx_return(n, ir_cast(b, ir_binary(b, IR_DIV, x, deviation), onnx_type(n, 0)->dtype));
}

/* The channels become the rows of an image, to be pooled. Alpha goes in before the squaring. */
static void import_lrn(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    const struct ir_type *type = onnx_ranked(n, 0, 2, IR_MAX_RANK);
    int64_t size = onnx_size(n, "size");
    double alpha = onnx_real(n, "alpha", 1e-4);
    if (!(alpha >= 0))
        onnx_refuse(n, "alpha must not be negative");
    struct ir_op *x = onnx_operand(n, 0), *y = ir_with_number(b, IR_MUL, x, sqrt(alpha));
    y = ir_reshape(b, ir_binary(b, IR_MUL, y, y), IR_INTS(type->dims[0], 1, type->dims[1], -1));
    union ir_attrs pool = {.pool = {IR_INTS(size, 1), IR_INTS(1, 1),
                                    IR_INTS((size - 1) / 2, size / 2, 0, 0), .count_pad = true}};
    y = ir_reshape(b, onnx_build(n, IR_AVG_POOL, &pool, y), ir_shape_of(type));
    y = ir_with_number(b, IR_ADD, y, onnx_real(n, "bias", 1));
    onnx_return(n,
                ir_binary(b, IR_MUL, x, ir_with_number(b, IR_POW, y, -onnx_real(n, "beta", 0.75))));
}

const struct onnx_op onnx_norm_ops[] = {
    {"BatchNormalization", import_batch_norm, .inputs = {5, 5},
     "epsilon momentum spatial training_mode"},
    {"GroupNormalization", import_group_norm, .inputs = {3, 3}, "epsilon num_groups stash_type"},
    {"InstanceNormalization", import_instance_norm, .inputs = {3, 3}, "epsilon"},
    {"LRN", import_lrn, .inputs = {1, 1}, "alpha beta bias size"},
    {"LayerNormalization", import_layer_norm, .inputs = {2, 3}, "axis epsilon stash_type",
     IR_LAYER_NORM},
    {"LpNormalization", import_lp_norm, .inputs = {1, 1}, "axis p"},
    {"MeanVarianceNormalization", import_mean_variance_norm, .inputs = {1, 1}, "axes epsilon"},
    {"RMSNormalization", import_layer_norm, .inputs = {2, 2}, "axis epsilon stash_type",
     IR_RMS_NORM},
    {"SimplifiedLayerNormalization", import_layer_norm, .inputs = {2, 2}, "axis epsilon stash_type",
     IR_RMS_NORM},
    {"com.microsoft.EmbedLayerNormalization", import_embed_norm, .inputs = {1, 9},
     "epsilon mask_index_type", IR_LAYER_NORM},
    {"com.microsoft.SkipLayerNormalization", import_skip_norm, .inputs = {3, 5}, "epsilon",
     IR_LAYER_NORM},
    {"com.microsoft.SkipSimplifiedLayerNormalization", import_skip_norm, .inputs = {3, 4},
     "epsilon", IR_RMS_NORM},
    {0},
};
