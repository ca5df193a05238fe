/* Derivatives of matmul, linear and the convs. */
#include "ir/compose/layout.h"
#include "passes/grad/rules.h"

/* A vector operand as the matrix that matmul takes it for. */
static struct ir_type as_matrix(const struct ir_type *type, int index)
{
    if (type->rank > 1)
        return *type;
    return index == 0 ? (struct ir_type){type->dtype, 2, {1, type->dims[0]}}
                      : (struct ir_type){type->dtype, 2, {type->dims[0], 1}};
}

static struct ir_op *of_matmul(const struct grad_step *s, bool transpose_x, bool transpose_y)
{
    struct ir_builder *b = s->b;
    struct ir_type x = as_matrix(ir_operand(s->op, 0)->type, 0);
    struct ir_type y = as_matrix(ir_operand(s->op, 1)->type, 1);
    struct ir_ints result = ir_shape_of(s->op->type);
    result.count = x.rank > y.rank ? x.rank : y.rank;
    result.at[result.count - 2] = x.dims[x.rank - 2 + transpose_x];
    result.at[result.count - 1] = y.dims[y.rank - 1 - transpose_y];
    struct ir_op *g = ir_reshape(b, s->g, result), *share;
    struct ir_op *other =
        ir_reshape(b, grad_operand(s, 1 - s->index), ir_shape_of(s->index == 0 ? &y : &x));

    if (s->index == 0) {
        share = transpose_x ? ir_matmul(b, other, g, transpose_y, true)
                            : ir_matmul(b, g, other, false, !transpose_y);
    } else {
        if (y.rank == 2 && !transpose_x) { /* A batch is more rows, and the product sums those. */
            g = ir_reshape(b, g, IR_INTS(-1, result.at[result.count - 1]));
            other = ir_reshape(b, other, IR_INTS(-1, x.dims[x.rank - 1]));
        }
        share = transpose_y ? ir_matmul(b, g, other, true, transpose_x)
                            : ir_matmul(b, other, g, !transpose_x, false);
    }
    return ir_reshape(b, grad_sum_to(b, share, s->index == 0 ? &x : &y),
                      ir_shape_of(grad_wanted(s)));
}

static bool is_pointwise(const union ir_attrs *attrs, const struct ir_type *w)
{
    const int64_t *pad = attrs->conv.pad.at, *strides = attrs->conv.strides.at;
    return ir_type_count(w) == w->dims[0] * w->dims[1] && attrs->conv.groups == 1 &&
           strides[0] * strides[1] == 1 && pad[0] + pad[1] + pad[2] + pad[3] == 0;
}

static struct ir_op *of_conv_input(const struct grad_step *s)
{
    struct ir_builder *b = s->b;
    struct ir_op *w = grad_operand(s, 1);
    union ir_attrs attrs = *s->op->attrs;
    if (is_pointwise(&attrs, w->type))
        return ir_binary(b, IR_CONV, s->g, ir_swap_axes(b, w, 0, 1));

    /* Untrimmed, the result covers the padded input but for what the last stride left over. */
    memset(attrs.conv.pad.at, 0, sizeof attrs.conv.pad.at);
    struct ir_op *share = ir_build(b, IR_CONV_TRANSPOSE, (struct ir_op *[]){s->g, w}, 2, &attrs);
    const int64_t *pad = s->op->attrs->conv.pad.at;
    for (int axis = 2; axis < 4; axis++, pad += 2) {
        int64_t size = grad_wanted(s)->dims[axis];
        int64_t missing = pad[0] + size - share->type->dims[axis];
        share = ir_pad(b, share, axis, 0, missing > 0 ? missing : 0, 0);
        share = ir_slice(b, share, axis, pad[0], size);
    }
    return share;
}

/* [N, C, H, W] with its elements in the order of [C, N, H, W]. */
static struct ir_op *channels_first(struct ir_builder *b, struct ir_op *x)
{
    return x->type->dims[0] > 1 ? ir_swap_axes(b, x, 0, 1) : x;
}

/* Each tap's gradient is the product of the outputs' gradient with the inputs that the tap met. The
 * rows that the taps meet are stacked, so that one product serves a whole column of the kernel. */
static struct ir_op *of_conv_weight(const struct grad_step *s, struct ir_op *x, struct ir_op *g)
{
    struct ir_builder *b = s->b;
    const struct ir_type *w = grad_wanted(s), *out = g->type;
    const union ir_attrs *attrs = s->op->attrs;
    const int64_t *pad = attrs->conv.pad.at, *dilations = attrs->conv.dilations.at;
    int64_t height = w->rank == 4 ? w->dims[2] : 1, width = w->rank == 4 ? w->dims[3] : 1;
    int64_t groups = attrs->conv.groups;
    struct ir_op **parts = pass_alloc_ops(s->cx, (size_t)(height > width ? height : width));
    if (!parts)
        return b->graph->poison;

    x = ir_pad(b, ir_pad(b, x, 2, pad[0], pad[1], 0), 3, pad[2], pad[3], 0);
    x = channels_first(b, x);
    for (int64_t i = 0; i < height; i++) {
        parts[i] =
            ir_strided_slice(b, x, 2, i * dilations[0], out->dims[2], attrs->conv.strides.at[0]);
        parts[i] = ir_reshape(b, parts[i],
                              IR_INTS(groups * w->dims[1], 1, out->dims[0] * out->dims[2], -1));
    }
    struct ir_op *rows = ir_concat(b, parts, (int)height, 1);
    g = ir_reshape(b, channels_first(b, g), IR_INTS(groups, w->dims[0] / groups, -1));
    for (int64_t j = 0; j < width; j++) {
        struct ir_op *met =
            ir_strided_slice(b, rows, 3, j * dilations[1], out->dims[3], attrs->conv.strides.at[1]);
        met = ir_reshape(b, met, IR_INTS(groups, w->dims[1] * height, -1));
        parts[j] = ir_reshape(b, ir_matmul(b, g, met, false, true),
                              IR_INTS(w->dims[0], w->dims[1] * height, 1));
    }
    return ir_reshape(b, ir_concat(b, parts, (int)width, 2), ir_shape_of(w));
}

struct ir_op *grad_of_matmul(const struct grad_step *s)
{
    if (s->op->opcode == IR_MATMUL)
        return of_matmul(s, s->op->attrs->matmul.transpose_x, s->op->attrs->matmul.transpose_y);
    return s->index == 2 ? grad_sum_but(s->b, s->g, s->op->type->rank - 1)
                         : of_matmul(s, false, true);
}

struct ir_op *grad_of_conv(const struct grad_step *s)
{
    if (s->index == 2)
        return grad_sum_but(s->b, s->g, 1);
    if (s->op->opcode == IR_CONV)
        return s->index == 0 ? of_conv_input(s) : of_conv_weight(s, grad_operand(s, 0), s->g);

    /* A transposed conv is the same sum, with input and output exchanged. */
    if (s->index == 1)
        return of_conv_weight(s, s->g, grad_operand(s, 0));
    return ir_build(s->b, IR_CONV, (struct ir_op *[]){s->g, grad_operand(s, 1)}, 2, s->op->attrs);
}

/* A conv of each plane of [N, D, C, H, W] with one plane of the weight. */
static struct ir_op *conv_planes(struct ir_builder *b, const struct ir_op *op, struct ir_op *x,
                                 int64_t tap)
{
    const int64_t *in = x->type->dims, *out = op->type->dims;
    struct ir_op *w = ir_operand(op, 1);
    const int64_t *dims = w->type->dims;
    if (w->type->rank > 2)
        w = ir_reshape(b, ir_slice(b, w, 2, tap, 1), IR_INTS(dims[0], dims[1], dims[3], dims[4]));
    const int64_t *strides = op->attrs->conv.strides.at, *pad = op->attrs->conv.pad.at,
                  *dilations = op->attrs->conv.dilations.at;
    struct ir_conv_options options = {
        op->opcode == IR_CONV3D_TRANSPOSE, IR_INTS(strides[1], strides[2]),
        IR_INTS(pad[2], pad[3], pad[4], pad[5]), IR_INTS(dilations[1], dilations[2]),
        .groups = op->attrs->conv.groups};
    struct ir_op *y =
        ir_conv(b, ir_reshape(b, x, IR_INTS(-1, in[2], in[3], in[4])), w, NULL, &options);
    return ir_reshape(b, y, IR_INTS(in[0], in[1], out[1], out[3], out[4]));
}

/* Puts the planes of [N, D, C, H, W] `stride` apart from `start` on, among `depth` planes of zeros.
 */
static struct ir_op *spread_planes(struct ir_builder *b, struct ir_op *x, int64_t start,
                                   int64_t stride, int64_t depth)
{
    struct ir_ints shape = ir_shape_of(x->type);
    int64_t length = (shape.at[1] - 1) * stride + 1;
    x = ir_pad(b, ir_reshape(b, x, IR_INTS(shape.at[0], shape.at[1], 1, -1)), 2, 0, stride - 1, 0);
    shape.at[1] *= stride;
    return ir_pad(b, ir_slice(b, ir_reshape(b, x, shape), 1, 0, length), 1, start,
                  depth - start - length, 0);
}

struct ir_op *grad_expand_conv3d(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    const struct ir_type *w = ir_operand(op, 1)->type;
    const int64_t *pad = op->attrs->conv.pad.at;
    int64_t stride = op->attrs->conv.strides.at[0], depth = op->type->dims[2];
    bool transposed = op->opcode == IR_CONV3D_TRANSPOSE;
    struct ir_op *x = ir_swap_axes(b, ir_operand(op, 0), 1, 2), *sum = NULL;
    if (!transposed)
        x = ir_pad(b, x, 1, pad[0], pad[1], 0);
    for (int64_t tap = 0; tap < (w->rank > 2 ? w->dims[2] : 1) && sum != b->graph->poison; tap++) {
        int64_t start = tap * op->attrs->conv.dilations.at[0];
        struct ir_op *y =
            transposed ? spread_planes(b, conv_planes(b, op, x, tap), start, stride,
                                       pad[0] + depth + pad[1])
                       : conv_planes(b, op, ir_strided_slice(b, x, 1, start, depth, stride), tap);
        sum = sum ? ir_binary(b, IR_ADD, sum, y) : y;
    }
    sum = ir_swap_axes(b, ir_slice(b, sum, 1, transposed ? pad[0] : 0, depth), 1, 2);
    return op->operand_count > 2
               ? ir_binary(b, IR_ADD, sum, ir_along_axis(b, ir_operand(op, 2), 1, 5))
               : sum;
}
