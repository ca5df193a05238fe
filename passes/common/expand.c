#include "passes/common/expand.h"

#include "ir/support/fp16.h"
#include "passes/common/derive.h"

/* Infinities misbehave on the engine, so masks go no lower than this. A score stays above -32768
 * or overflows anyway, and the sum of the two is finite. */
#define MASKED (-32752.0)

static struct ir_builder among_weights(const struct pass_context *cx)
{
    return (struct ir_builder){cx->graph, cx->b->diags, cx->graph->derived, NULL, cx->b->loc};
}

/* [queries, keys]: `seen` where the key is at or before the query, else MASKED. */
static struct ir_op *causal_mask(struct pass_context *cx, const struct ir_type *scores, double seen)
{
    struct ir_builder weights = among_weights(cx), *b = &weights;
    struct ir_op *query =
        ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {scores->dims[2]}});
    struct ir_op *key =
        ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {scores->dims[3]}});
    struct ir_op *later = ir_binary(b, IR_GREATER, key, ir_reshape(b, query, IR_INTS(1, 1, -1, 1)));
    struct ir_op *masked = ir_scalar(b, scores->dtype, MASKED);
    return ir_select(b, later, masked, ir_scalar(b, scores->dtype, seen));
}

static struct ir_op *mask_for(struct pass_context *cx, const struct ir_op *sdpa,
                              const struct ir_type *scores)
{
    struct ir_op *mask = ir_operand(sdpa, 3);
    if (mask)
        mask = pass_derive(cx, ir_with_number(cx->b, IR_MAXIMUM, mask, MASKED));
    if (!sdpa->attrs->sdpa.causal || scores->dims[3] == 1)
        return mask;
    if (!mask)
        return causal_mask(cx, scores, 0);
    return pass_derive(cx, ir_binary(cx->b, IR_MINIMUM, mask, causal_mask(cx, scores, IR_F16_MAX)));
}

/* Query heads that share a key head become more rows of one product, so k and v are not copied.
 * The scale goes on q, where it keeps the scores further from the product's overflow limit. */
struct ir_op *pass_expand_sdpa(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *q = ir_operand(op, 0), *k = ir_operand(op, 1), *v = ir_operand(op, 2);
    struct ir_type scores = *q->type;
    scores.dims[3] = k->type->dims[2];
    int64_t batch = scores.dims[0], groups = k->type->dims[1], head_size = q->type->dims[3];
    int64_t rows = scores.dims[1] / groups * scores.dims[2];

    q = ir_with_number(b, IR_MUL, q, 1 / sqrt((double)head_size));
    q = ir_reshape(b, q, IR_INTS(batch, groups, rows, head_size));
    struct ir_op *x = ir_reshape(b, ir_matmul(b, q, k, false, true), ir_shape_of(&scores));
    struct ir_op *mask = mask_for(cx, op, &scores);
    if (mask)
        x = ir_binary(b, IR_ADD, x, mask);
    x = ir_reshape(b, ir_unary(b, IR_SOFTMAX, x), IR_INTS(batch, groups, rows, scores.dims[3]));
    return ir_reshape(b, ir_matmul(b, x, v, false, false), ir_shape_of(op->type));
}

/* Puts stride - 1 zeros between neighbours along an axis. */
static struct ir_op *spread(struct ir_builder *b, struct ir_op *x, int axis, int64_t stride)
{
    if (stride == 1 || x->type->dims[axis] == 1)
        return x;
    struct ir_ints shape = ir_shape_of(x->type);
    int64_t size = shape.at[axis];
    if (axis == 2)
        x = ir_reshape(b, x, IR_INTS(shape.at[0], shape.at[1], size, 1, shape.at[3]));
    else
        x = ir_reshape(b, x, IR_INTS(shape.at[0], shape.at[1], shape.at[2], size, 1));
    shape.at[axis] *= stride;
    x = ir_reshape(b, ir_pad(b, x, axis + 1, 0, stride - 1, 0), shape);
    return ir_slice(b, x, axis, 0, (size - 1) * stride + 1);
}

/* Reverses each row of a matrix, by a product with ones on the other diagonal. */
static struct ir_op *reverse_rows(struct pass_context *cx, struct ir_op *x, int64_t size)
{
    if (size == 1)
        return x;
    struct ir_builder weights = among_weights(cx), *b = &weights;
    struct ir_op *index = ir_build(b, IR_RANGE, NULL, 0, &(union ir_attrs){.range = {size}});
    struct ir_op *sums = ir_binary(b, IR_ADD, index, ir_reshape(b, index, IR_INTS(size, 1)));
    struct ir_op *exchange =
        ir_cast(b, ir_with_number(b, IR_EQUAL, sums, (double)(size - 1)), x->type->dtype);
    return pass_derive(cx, ir_matmul(cx->b, x, exchange, false, false));
}

/* [C, O/groups, kh, kw] as [O, C/groups, kh, kw], with each kernel turned half round. */
static struct ir_op *turn_kernel(struct pass_context *cx, struct ir_op *w, int64_t groups)
{
    struct ir_builder *b = cx->b;
    const int64_t *dims = w->type->dims;
    int64_t height = w->type->rank == 4 ? dims[2] : 1, width = w->type->rank == 4 ? dims[3] : 1;
    w = pass_derive(cx, ir_reshape(b, w, IR_INTS(groups, -1, dims[1], height * width)));
    w = reverse_rows(cx, pass_derive(cx, ir_swap_axes(b, w, 1, 2)), height * width);
    return pass_derive(cx, ir_reshape(b, w, IR_INTS(groups * dims[1], -1, height, width)));
}

struct ir_op *pass_expand_conv_transpose(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *w = ir_operand(op, 1);
    union ir_attrs attrs = *op->attrs;
    int64_t *pad = attrs.conv.pad.at, skipped[2];
    for (int axis = 2; axis < 4; axis++, pad += 2) {
        x = spread(cx->b, x, axis, attrs.conv.strides.at[axis - 2]);
        attrs.conv.strides.at[axis - 2] = 1;
        int64_t rim = ir_conv_reach(&attrs, w->type, axis) - 1;
        skipped[axis - 2] = pad[0] > rim ? pad[0] - rim : 0;
        for (int side = 0; side < 2; side++)
            pad[side] = pad[side] < rim ? rim - pad[side] : 0;
    }
    w = turn_kernel(cx, w, attrs.conv.groups);
    struct ir_op *y = ir_build(cx->b, IR_CONV, (struct ir_op *[]){x, w}, 2, &attrs);
    for (int axis = 2; axis < 4; axis++)
        y = ir_slice(cx->b, y, axis, skipped[axis - 2], op->type->dims[axis]);
    return y;
}
