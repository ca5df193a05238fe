/* Derivatives of matmul, linear and the convs. */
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

/* `count` indices of axis 2 or 3, `stride` apart. */
static struct ir_op *strided(struct ir_builder *b, struct ir_op *x, int axis, int64_t start,
                             int64_t count, int64_t stride)
{
    x = ir_slice(b, x, axis, start, (count - 1) * stride + 1);
    if (stride == 1 || count == 1)
        return x;
    struct ir_ints shape = ir_shape_of(x->type);
    shape.at[axis] = count;
    x = ir_pad(b, x, axis, 0, stride - 1, 0);
    x = ir_reshape(b, x,
                   axis == 2 ? IR_INTS(shape.at[0], shape.at[1], count, stride, shape.at[3])
                             : IR_INTS(shape.at[0], shape.at[1], shape.at[2], count, stride));
    return ir_reshape(b, ir_slice(b, x, axis + 1, 0, 1), shape);
}

/* [N, C, H, W] as [groups, C / groups, N * H * W]. */
static struct ir_op *by_channel(struct ir_builder *b, struct ir_op *x, int64_t groups)
{
    struct ir_ints shape = IR_INTS(groups, x->type->dims[1] / groups, -1);
    return ir_reshape(b, x->type->dims[0] > 1 ? ir_swap_axes(b, x, 0, 1) : x, shape);
}

/* Each tap's gradient is the product of the outputs' gradient with the inputs that the tap met. */
static struct ir_op *of_conv_weight(const struct grad_step *s, struct ir_op *x, struct ir_op *g)
{
    struct ir_builder *b = s->b;
    const struct ir_type *w = grad_wanted(s), *out = g->type;
    const union ir_attrs *attrs = s->op->attrs;
    const int64_t *pad = attrs->conv.pad.at, *dilations = attrs->conv.dilations.at;
    int64_t height = w->rank == 4 ? w->dims[2] : 1, width = w->rank == 4 ? w->dims[3] : 1;
    struct ir_op **taps = pass_alloc_ops(s->cx, (size_t)(height * width));
    if (!taps)
        return b->graph->poison;

    x = ir_pad(b, ir_pad(b, x, 2, pad[0], pad[1], 0), 3, pad[2], pad[3], 0);
    g = by_channel(b, g, attrs->conv.groups);
    for (int64_t i = 0; i < height; i++) {
        struct ir_op *rows =
            strided(b, x, 2, i * dilations[0], out->dims[2], attrs->conv.strides.at[0]);
        for (int64_t j = 0; j < width; j++) {
            struct ir_op *met =
                strided(b, rows, 3, j * dilations[1], out->dims[3], attrs->conv.strides.at[1]);
            struct ir_op *tap =
                ir_matmul(b, g, by_channel(b, met, attrs->conv.groups), false, true);
            taps[i * width + j] = ir_reshape(b, tap, IR_INTS(w->dims[0], w->dims[1], 1, 1));
        }
    }
    return ir_reshape(b, ir_concat(b, taps, (int)(height * width), 2), ir_shape_of(w));
}

struct ir_op *grad_of_product(const struct grad_step *s)
{
    switch (s->op->opcode) {
    case IR_MATMUL:
        return of_matmul(s, s->op->attrs->matmul.transpose_x, s->op->attrs->matmul.transpose_y);
    case IR_LINEAR:
        return s->index == 2 ? grad_sum_but(s->b, s->g, s->op->type->rank - 1)
                             : of_matmul(s, false, true);
    case IR_CONV:
        if (s->index == 2)
            return grad_sum_but(s->b, s->g, 1);
        return s->index == 0 ? of_conv_input(s) : of_conv_weight(s, grad_operand(s, 0), s->g);
    case IR_CONV_TRANSPOSE: /* The same sum as a conv's, with input and output exchanged. */
        if (s->index == 2)
            return grad_sum_but(s->b, s->g, 1);
        if (s->index == 1)
            return of_conv_weight(s, s->g, grad_operand(s, 0));
        return ir_build(s->b, IR_CONV, (struct ir_op *[]){s->g, grad_operand(s, 1)}, 2,
                        s->op->attrs);
    default:
        return NULL;
    }
}
