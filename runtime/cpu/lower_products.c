/* Lowers conv, linear, matmul and sdpa, and finds attention where it is spelled out. */
#include "runtime/cpu/attention.h"
#include "runtime/cpu/lower.h"

#include <math.h>

static struct cpu_view product(struct cpu_builder *b, const struct ir_op *op, struct cpu_view left,
                               struct cpu_view right)
{
    struct cpu_view inputs[2] = {left, right};
    cpu_broadcast(inputs, 2, CPU_ROWS);
    return cpu_view_of(cpu_node_create(b, CPU_NODE_PRODUCT, cpu_shape_of(op), inputs, 2));
}

/* The input as [N, C, kh, kw, output rows, output columns]: what each tap of the filter sees. */
static struct cpu_view conv_windows(struct cpu_builder *b, const struct ir_op *op)
{
    const struct ir_type *filter = ir_operand(op, 1)->type;
    const int64_t *pad = op->attrs->conv.pad.at;
    struct cpu_view x = cpu_operand(b, op, 0);
    for (int64_t i = 0; i < 2; i++)
        x = cpu_pad(b, x, CPU_ROWS + (int)i, pad[2 * i], pad[2 * i + 1], cpu_number(b, 0));

    struct cpu_view windows = cpu_view_permute(x, (int[CPU_RANK]){2, 3, 0, 1, 4, 5});
    for (int i = 0; i < 2; i++) {
        int64_t stride = x.strides.at[CPU_ROWS + i];
        int64_t taps = filter->rank == 4 ? filter->dims[2 + i] : 1, places = op->type->dims[2 + i];
        int64_t dilation = taps > 1 ? op->attrs->conv.dilations.at[i] : 0;
        int64_t step = places > 1 ? op->attrs->conv.strides.at[i] : 0;
        cpu_view_set_axis(&windows, 2 + i, taps, stride * dilation);
        cpu_view_set_axis(&windows, CPU_ROWS + i, places, stride * step);
    }
    return windows;
}

/* Reshaping the windows into matrices copies them, except for a 1x1 filter. */
struct cpu_view cpu_lower_conv(struct cpu_builder *b, const struct ir_op *op)
{
    const int64_t *dims = op->type->dims;
    int64_t groups = op->attrs->conv.groups;
    int64_t depth = ir_type_count(ir_operand(op, 1)->type) / dims[1];
    struct cpu_view filter =
        cpu_reshape(b, cpu_operand(b, op, 1), CPU_SHAPE(groups, dims[1] / groups, depth));
    struct cpu_view windows =
        cpu_reshape(b, conv_windows(b, op), CPU_SHAPE(dims[0], groups, depth, dims[2] * dims[3]));
    struct cpu_view result = product(b, op, filter, windows);
    if (op->operand_count < 3)
        return result;
    struct cpu_view bias = cpu_reshape(b, cpu_operand(b, op, 2), CPU_SHAPE(dims[1], 1, 1));
    return cpu_binary(b, CPU_ADD, result, bias);
}

struct cpu_view cpu_lower_linear(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view x = cpu_operand(b, op, 0);
    x = cpu_reshape(b, x, CPU_SHAPE(cpu_shape_span(&x.dims, 0, CPU_COLS), x.dims.at[CPU_COLS]));
    struct cpu_view result = product(b, op, x, cpu_view_transposed(cpu_operand(b, op, 1)));
    return op->operand_count < 3 ? result : cpu_binary(b, CPU_ADD, result, cpu_operand(b, op, 2));
}

/* The result is laid out like the queries, since what follows usually undoes what led to them. */
static struct cpu_view attention(struct cpu_builder *b, struct cpu_view inputs[CPU_MASK + 1],
                                 double scale)
{
    int count = inputs[CPU_MASK].node ? CPU_MASK + 1 : CPU_MASK;
    cpu_broadcast(inputs, count, CPU_ROWS);
    struct cpu_shape dims = inputs[CPU_QUERIES].dims;
    dims.at[CPU_COLS] = inputs[CPU_VALUES].dims.at[CPU_COLS];
    struct cpu_node *node = cpu_node_create(b, CPU_NODE_ATTENTION, dims, inputs, count);
    node->scale = (float)scale;
    node->transposed = inputs[CPU_QUERIES].strides.at[CPU_ROWS] == 1;
    if (node->transposed) {
        node->dims.at[CPU_ROWS] = dims.at[CPU_COLS];
        node->dims.at[CPU_COLS] = dims.at[CPU_ROWS];
    }
    return cpu_attention_result(node);
}

/* The heads are split into [key heads, queries for each], over which keys and values broadcast. */
struct cpu_view cpu_lower_sdpa(struct cpu_builder *b, const struct ir_op *op)
{
    if (op->attrs->sdpa.causal) /* MIL has only masks. */
        return (struct cpu_view){0};
    const int64_t *queries = ir_operand(op, 0)->type->dims;
    int64_t key_heads = ir_operand(op, 1)->type->dims[1];
    struct cpu_view inputs[CPU_MASK + 1] = {0};
    for (int i = 0; i < op->operand_count; i++) {
        struct cpu_view x = cpu_operand(b, op, i);
        const int64_t *dims = x.dims.at + CPU_RANK - 4;
        int64_t outer = cpu_min(dims[1], key_heads);
        inputs[i] = cpu_reshape(b, x, CPU_SHAPE(dims[0], outer, dims[1] / outer, dims[2], dims[3]));
    }
    inputs[CPU_KEYS] = cpu_view_transposed(inputs[CPU_KEYS]);
    return cpu_reshape(b, attention(b, inputs, 1 / sqrt((double)queries[3])), cpu_shape_of(op));
}

static bool is_transposed(const struct ir_op *matmul, int side)
{
    return side ? matmul->attrs->matmul.transpose_y : matmul->attrs->matmul.transpose_x;
}

static struct cpu_view transposed_if(bool condition, struct cpu_view view)
{
    return condition ? cpu_view_transposed(view) : view;
}

/* An operand of matmul as it is multiplied. A vector on the right is a column. */
static struct cpu_view factor(const struct cpu_builder *b, const struct ir_op *matmul, int side)
{
    bool column = side == 1 && ir_operand(matmul, 1)->type->rank == 1;
    return transposed_if(column || is_transposed(matmul, side), cpu_operand(b, matmul, side));
}

static bool multiplies_matrices(const struct ir_op *op)
{
    return op->opcode == IR_MATMUL && ir_operand(op, 0)->type->rank > 1 &&
           ir_operand(op, 1)->type->rank > 1;
}

/* The operand, if `op` alone reads it and has its shape; else NULL. */
static const struct ir_op *private_operand(const struct ir_op *op, int index)
{
    const struct ir_op *operand = ir_operand(op, index);
    return ir_has_one_use(operand) && ir_shape_equal(operand->type, op->type) ? operand : NULL;
}

/* The matmul that `scores` is a constant multiple of, or NULL. */
static const struct ir_op *scaled_matmul(const struct ir_op *scores, double *out_scale)
{
    *out_scale = 1;
    if (scores && (scores->opcode == IR_MUL || scores->opcode == IR_DIV)) {
        int side = scores->opcode == IR_MUL && ir_operand(scores, 0)->opcode == IR_CONST;
        if (!ir_is_splat(ir_operand(scores, !side), out_scale))
            return NULL;
        *out_scale = scores->opcode == IR_DIV ? 1 / *out_scale : *out_scale;
        scores = private_operand(scores, side);
    }
    return scores && multiplies_matrices(scores) ? scores : NULL;
}

/* Attention, if the operand on `side` is softmax(q k * scale + mask) along the axis that `op`
 * sums. The nodes that were made for those ops are then left unread, and never run. */
static struct cpu_view match_attention(struct cpu_builder *b, const struct ir_op *op, int side)
{
    const struct ir_op *softmax = ir_defined_by(ir_operand(op, side), IR_SOFTMAX);
    bool keys_in_rows = is_transposed(op, side) != (side == 1);
    if (!softmax || !ir_has_one_use(softmax) || !multiplies_matrices(op) ||
        cpu_axis_of(softmax, softmax->attrs->softmax.axis) != (keys_in_rows ? CPU_ROWS : CPU_COLS))
        return (struct cpu_view){0};

    struct cpu_view inputs[CPU_MASK + 1] = {0};
    double scale;
    const struct ir_op *scores = private_operand(softmax, 0);
    const struct ir_op *matmul = scaled_matmul(scores, &scale);
    for (int i = 0; i < 2 && !matmul && scores && scores->opcode == IR_ADD; i++) {
        matmul = scaled_matmul(private_operand(scores, i), &scale);
        inputs[CPU_MASK] = transposed_if(keys_in_rows, cpu_operand(b, scores, !i));
    }
    if (!matmul)
        return (struct cpu_view){0};
    inputs[CPU_QUERIES] = transposed_if(keys_in_rows, factor(b, matmul, keys_in_rows));
    inputs[CPU_KEYS] = transposed_if(keys_in_rows, factor(b, matmul, !keys_in_rows));
    inputs[CPU_VALUES] = transposed_if(side == 1, factor(b, op, !side));
    return transposed_if(side == 1, attention(b, inputs, scale));
}

struct cpu_view cpu_lower_matmul(struct cpu_builder *b, const struct ir_op *op)
{
    for (int side = 0; side < 2; side++) {
        struct cpu_view fused = match_attention(b, op, side);
        if (fused.node)
            return fused;
    }
    return product(b, op, factor(b, op, 0), factor(b, op, 1));
}
