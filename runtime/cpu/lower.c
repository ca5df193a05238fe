/* Lowers the ops that move elements, and hands on the others. */
#include "runtime/cpu/lower.h"

#include "ir/op_labels.h"
#include "runtime/cpu/recurrent.h"

enum { SHORT_RUN = 8 }; /* The evaluator gathers shorter ones faster. */

struct cpu_view cpu_lower_data(struct cpu_builder *b, const struct ir_type *type, const void *data,
                               bool may_borrow)
{
    struct cpu_node *node =
        cpu_node_create(b, CPU_NODE_SOURCE, cpu_shape_from(type->dims, type->rank), NULL, 0);
    bool borrow = may_borrow && (uintptr_t)data % ir_dtype_bytes(type->dtype) == 0;
    node->dtype = type->dtype;
    node->constant = borrow ? data : ir_arena_copy(b->arena, data, ir_type_bytes(type));
    return cpu_view_of(node);
}

static struct cpu_view lower_transpose(const struct ir_op *op, struct cpu_view x)
{
    int order[CPU_RANK] = {0, 1, 2, 3, 4, 5};
    for (int axis = 0; axis < op->type->rank; axis++)
        order[cpu_axis_of(op, axis)] = cpu_axis_of(op, op->attrs->transpose.perm.at[axis]);
    return cpu_view_permute(x, order);
}

/* Each axis in turn gets a neighbour of stride 0, and is merged with it. */
static struct cpu_view lower_tile(struct cpu_builder *b, const struct ir_op *op, struct cpu_view x)
{
    struct cpu_shape tiled = cpu_shape_of(op);
    for (int axis = 0; axis < CPU_RANK; axis++) {
        struct cpu_shape dims = x.dims;
        dims.at[axis] = tiled.at[axis];
        if (x.dims.at[axis] == 1 || x.dims.at[axis] == tiled.at[axis]) {
            x.dims = dims;
            continue;
        }
        int64_t repeats = tiled.at[axis] / x.dims.at[axis];
        x = cpu_reshape(b, x,
                        CPU_SHAPE(cpu_shape_span(&x.dims, 0, axis), 1,
                                  cpu_shape_span(&x.dims, axis, CPU_RANK)));
        x.dims.at[CPU_ROWS] = repeats;
        x = cpu_reshape(b, x, dims);
    }
    return x;
}

static struct cpu_view lower_pad(struct cpu_builder *b, const struct ir_op *op, struct cpu_view x)
{
    struct cpu_view filler = cpu_number(b, op->attrs->pad.value);
    if (!ir_dtype_is_float(op->type->dtype)) {
        int32_t element;
        ir_store_element(op->type->dtype, &element, 0, op->attrs->pad.value);
        filler = cpu_lower_data(b, &(struct ir_type){.dtype = op->type->dtype}, &element, false);
    }
    const int64_t *pairs = op->attrs->pad.pad.at;
    for (int64_t axis = 0; axis < op->type->rank; axis++)
        x = cpu_pad(b, x, cpu_axis_of(op, axis), pairs[2 * axis], pairs[2 * axis + 1], filler);
    return x;
}

static struct cpu_view lower_concat(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view *parts = ir_arena_array(b->arena, (size_t)op->operand_count, sizeof *parts);
    if (!parts)
        return cpu_view_of(cpu_node_create(b, CPU_NODE_SOURCE, cpu_shape_of(op), NULL, 0));
    for (int i = 0; i < op->operand_count; i++)
        parts[i] = cpu_operand(b, op, i);
    return cpu_concat(b, parts, op->operand_count, cpu_axis_of(op, op->attrs->concat.axis));
}

/* gather or scatter_add. */
static struct cpu_view lower_lookup(struct cpu_builder *b, const struct ir_op *op,
                                    struct cpu_view table)
{
    int axis = cpu_axis_of(ir_operand(op, 0), op->attrs->gather.axis);
    int64_t outer = cpu_shape_span(&table.dims, 0, axis);
    int64_t inner = cpu_shape_span(&table.dims, axis + 1, CPU_RANK);
    int64_t count = ir_type_count(ir_operand(op, 1)->type);
    if (inner < SHORT_RUN && op->opcode == IR_GATHER && ir_dtype_is_float(op->type->dtype))
        return cpu_lower_whole(b, op);
    struct cpu_shape shapes[] = {CPU_SHAPE(outer, table.dims.at[axis], inner), CPU_SHAPE(count),
                                 CPU_SHAPE(outer, count, inner)};
    struct cpu_view inputs[3];
    for (int i = 0; i < op->operand_count; i++)
        inputs[i] = cpu_reshape(b, cpu_operand(b, op, i), shapes[i]);
    struct cpu_node *node = op->opcode == IR_GATHER
                                ? cpu_node_create(b, CPU_NODE_GATHER, shapes[2], inputs, 2)
                                : cpu_node_create(b, CPU_NODE_SCATTER, shapes[0], inputs, 3);
    return cpu_reshape(b, cpu_view_of(node), cpu_shape_of(op));
}

static struct cpu_view lower_strided_slice(struct cpu_builder *b, const struct ir_op *op,
                                           struct cpu_view x)
{
    int64_t step = op->attrs->strided_slice.step;
    x = cpu_view_stride(x, cpu_axis_of(op, op->attrs->strided_slice.axis),
                        op->attrs->strided_slice.start, op->attrs->strided_slice.size, step);
    return step > 0 ? x : cpu_unary(b, CPU_COPY, x); /* Products read only forwards. */
}

/* `count` indices of a padded axis, which read at even steps. */
static struct cpu_view border_part(struct cpu_builder *b, const struct ir_op *op, struct cpu_view x,
                                   int axis, int64_t first, int64_t count)
{
    int64_t size = ir_operand(op, 0)->type->dims[axis];
    int64_t start = ir_border_source(op->attrs, axis, size, first);
    int64_t step = count > 1 ? ir_border_source(op->attrs, axis, size, first + 1) - start : 0;
    x = cpu_view_stride(x, cpu_axis_of(op, axis), start, count, step);
    return step >= 0 ? x : cpu_unary(b, CPU_COPY, x);
}

static struct cpu_view lower_pad_border(struct cpu_builder *b, const struct ir_op *op,
                                        struct cpu_view x)
{
    const int64_t *pairs = op->attrs->pad_border.pad.at, *sizes = ir_operand(op, 0)->type->dims;
    for (int i = 0; i < 2 * op->type->rank; i++)
        if (pairs[i] >= sizes[i / 2] && op->attrs->pad_border.mode != IR_BORDER_EDGE)
            return cpu_lower_whole(b, op); /* It turns round more than once. */
    for (int axis = 0; axis < op->type->rank; axis++, pairs += 2) {
        struct cpu_view parts[3];
        int count = 0;
        if (pairs[0])
            parts[count++] = border_part(b, op, x, axis, 0, pairs[0]);
        parts[count++] = x;
        if (pairs[1])
            parts[count++] = border_part(b, op, x, axis, pairs[0] + sizes[axis], pairs[1]);
        x = cpu_concat(b, parts, count, cpu_axis_of(op, axis));
    }
    return x;
}

struct cpu_view cpu_lower(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view attention = cpu_match_attention(b, op);
    if (attention.node)
        return attention;
    struct cpu_view x = op->operand_count ? cpu_operand(b, op, 0) : (struct cpu_view){0};
    switch (op->opcode) {
    case IR_EVERY_ELEMENTWISE_OP:
        x = cpu_match_activation(b, op);
        return x.node ? x : cpu_lower_elementwise(b, op);
    case IR_CONST:
        if (ir_type_count(op->type) == 1 && ir_dtype_is_float(op->type->dtype))
            return cpu_number(b, ir_load_element(op->type->dtype, op->attrs->constant.data, 0));
        return cpu_lower_data(b, op->type, op->attrs->constant.data, false);
    case IR_REDUCE_SUM:
    case IR_REDUCE_MEAN:
    case IR_REDUCE_MAX:
    case IR_REDUCE_MIN:
        return cpu_lower_reduce(b, op);
    case IR_SOFTMAX:
    case IR_LOG_SOFTMAX:
        return cpu_lower_softmax(b, op);
    case IR_RMS_NORM:
    case IR_LAYER_NORM:
    case IR_BATCH_NORM:
    case IR_GROUP_NORM:
    case IR_INSTANCE_NORM:
        return cpu_lower_norm(b, op);
    case IR_MAX_POOL:
    case IR_AVG_POOL:
        return cpu_lower_pool(b, op);
    case IR_LSTM:
    case IR_GRU:
    case IR_RNN:
        return cpu_lower_recurrent(b, op);
    case IR_STRIDED_SLICE:
        return lower_strided_slice(b, op, x);
    case IR_CONV:
    case IR_CONV_TRANSPOSE:
        return cpu_lower_conv(b, op);
    case IR_MATMUL:
        return cpu_lower_matmul(b, op);
    case IR_LINEAR:
        return cpu_lower_linear(b, op);
    case IR_SDPA:
        return cpu_lower_sdpa(b, op);
    case IR_RESHAPE:
        return cpu_reshape(b, x, cpu_shape_of(op));
    case IR_TRANSPOSE:
        return lower_transpose(op, x);
    case IR_TILE:
        return lower_tile(b, op, x);
    case IR_PAD:
        return lower_pad(b, op, x);
    case IR_PAD_BORDER:
        return lower_pad_border(b, op, x);
    case IR_SLICE:
        return cpu_view_slice(x, cpu_axis_of(op, op->attrs->slice.axis), op->attrs->slice.start,
                              op->attrs->slice.size);
    case IR_CONCAT:
        return lower_concat(b, op);
    case IR_GATHER:
    case IR_SCATTER_ADD:
        return lower_lookup(b, op, x);

    // clang-format off
    case IR_REDUCE_PROD: case IR_CUMSUM: case IR_ARGMAX: case IR_ARGMIN: case IR_ARG_TOP_K:
    case IR_ARGMAX_POOL: case IR_RESIZE: case IR_GRID_SAMPLE: case IR_CONV3D:
    case IR_CONV3D_TRANSPOSE: case IR_SCATTER: case IR_GATHER_ALONG_AXIS:
    case IR_SCATTER_ALONG_AXIS: case IR_GATHER_ND: case IR_SCATTER_ND: case IR_RANGE:
        return cpu_lower_whole(b, op);
    case IR_INPUT: case IR_WEIGHT: case IR_OUTPUT: case IR_PORT_IN: case IR_PORT_OUT: case IR_JOIN:
    case IR_PART: case IR_EVERY_COMPRESSION_OP:
        break;
        // clang-format on
    }
    return (struct cpu_view){0};
}
