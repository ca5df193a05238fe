/* Lowers the convs, linear and matmul, each to one batch of matrix products. */
#include "runtime/cpu/lower.h"

static struct cpu_view product(struct cpu_builder *b, const struct ir_op *op, struct cpu_view left,
                               struct cpu_view right)
{
    struct cpu_view inputs[2] = {left, right};
    cpu_broadcast(inputs, 2, CPU_ROWS);
    return cpu_view_of(cpu_node_create(b, CPU_NODE_PRODUCT, cpu_shape_of(op), inputs, 2));
}

/* conv_transpose is a conv of stride 1, over an input with zeros between its elements and around
 * them. This makes one axis of that input. */
static struct cpu_view spread(struct cpu_builder *b, struct cpu_view x, int axis, int64_t stride,
                              int64_t margin, const int64_t trim[2])
{
    struct cpu_shape dims = x.dims;
    struct cpu_view zero = cpu_number(b, 0);
    int64_t length = (dims.at[axis] - 1) * stride + 1;
    if (length > dims.at[axis]) {
        x = cpu_reshape(b, x,
                        CPU_SHAPE(cpu_shape_span(&dims, 0, axis + 1), 1,
                                  cpu_shape_span(&dims, axis + 1, CPU_RANK)));
        dims.at[axis] *= stride;
        x = cpu_reshape(b, cpu_pad(b, x, CPU_ROWS, 0, stride - 1, zero), dims);
    }
    x = cpu_pad(b, cpu_view_slice(x, axis, 0, length), axis, margin, margin, zero);
    return cpu_view_slice(x, axis, trim[0], x.dims.at[axis] - trim[0] - trim[1]);
}

/* The input as [N, C, kh, kw, output rows, output columns]: what each tap of the filter sees. */
static struct cpu_view conv_windows(struct cpu_builder *b, const struct ir_op *op,
                                    const int64_t taps[2])
{
    const int64_t *pad = op->attrs->conv.pad.at, *strides = op->attrs->conv.strides.at;
    const int64_t *dilations = op->attrs->conv.dilations.at;
    bool transposed = op->opcode == IR_CONV_TRANSPOSE;
    struct cpu_view x = cpu_operand(b, op, 0);
    for (int i = 0; i < 2; i++, pad += 2)
        x = transposed ? spread(b, x, CPU_ROWS + i, strides[i], (taps[i] - 1) * dilations[i], pad)
                       : cpu_pad(b, x, CPU_ROWS + i, pad[0], pad[1], cpu_number(b, 0));

    struct cpu_view windows = cpu_view_permute(x, (int[CPU_RANK]){2, 3, 0, 1, 4, 5});
    for (int i = 0; i < 2; i++) {
        int64_t unit = x.strides.at[CPU_ROWS + i], places = op->type->dims[2 + i];
        int64_t between_taps = taps[i] > 1 ? unit * dilations[i] : 0;
        int64_t between_places = places > 1 && !transposed ? unit * strides[i] : unit;
        if (transposed) { /* Its filter runs backwards. */
            windows.offset += (taps[i] - 1) * between_taps;
            between_taps = -between_taps;
        }
        cpu_view_set_axis(&windows, 2 + i, taps[i], between_taps);
        cpu_view_set_axis(&windows, CPU_ROWS + i, places, between_places);
    }
    return windows;
}

/* Reshaping the windows into matrices copies them, except for a 1x1 filter. */
struct cpu_view cpu_lower_conv(struct cpu_builder *b, const struct ir_op *op)
{
    const struct ir_type *w = ir_operand(op, 1)->type;
    const int64_t *dims = op->type->dims;
    int64_t taps[2] = {w->rank == 4 ? w->dims[2] : 1, w->rank == 4 ? w->dims[3] : 1};
    int64_t groups = op->attrs->conv.groups, outputs = dims[1] / groups;
    int64_t depth = ir_type_count(w) / dims[1];

    struct cpu_view filter = cpu_operand(b, op, 1);
    if (op->opcode == IR_CONV_TRANSPOSE) {
        filter = cpu_reshape(b, filter,
                             CPU_SHAPE(groups, w->dims[0] / groups, outputs, taps[0] * taps[1]));
        filter = cpu_view_permute(filter, (int[CPU_RANK]){0, 1, 2, 4, 3, 5});
    }
    filter = cpu_reshape(b, filter, CPU_SHAPE(groups, outputs, depth));
    struct cpu_view windows = cpu_reshape(b, conv_windows(b, op, taps),
                                          CPU_SHAPE(dims[0], groups, depth, dims[2] * dims[3]));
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

struct cpu_view cpu_factor(const struct ir_op *matmul, int side, struct cpu_view operand)
{
    bool turned = side ? matmul->attrs->matmul.transpose_y || ir_operand(matmul, 1)->type->rank == 1
                       : matmul->attrs->matmul.transpose_x;
    return turned ? cpu_view_transposed(operand) : operand;
}

struct cpu_view cpu_lower_matmul(struct cpu_builder *b, const struct ir_op *op)
{
    return product(b, op, cpu_factor(op, 0, cpu_operand(b, op, 0)),
                   cpu_factor(op, 1, cpu_operand(b, op, 1)));
}
