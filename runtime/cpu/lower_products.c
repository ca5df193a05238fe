/* Lowers conv, linear and matmul, each to one batch of matrix products. */
#include "runtime/cpu/lower.h"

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

struct cpu_view cpu_factor(const struct cpu_builder *b, const struct ir_op *matmul, int side)
{
    bool turned = side ? matmul->attrs->matmul.transpose_y || ir_operand(matmul, 1)->type->rank == 1
                       : matmul->attrs->matmul.transpose_x;
    struct cpu_view operand = cpu_operand(b, matmul, side);
    return turned ? cpu_view_transposed(operand) : operand;
}

struct cpu_view cpu_lower_matmul(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view attention = cpu_match_attention(b, op);
    return attention.node ? attention : product(b, op, cpu_factor(b, op, 0), cpu_factor(b, op, 1));
}
