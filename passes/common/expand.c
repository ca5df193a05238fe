/* conv_transpose as a conv. */
#include "passes/common/expand.h"

#include "passes/common/derive.h"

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

/* [C, O/groups, kh, kw] as [O, C/groups, kh, kw], with each kernel turned half round. */
static struct ir_op *turn_kernel(struct pass_context *cx, struct ir_op *w, int64_t groups)
{
    struct ir_builder *b = cx->b;
    const int64_t *dims = w->type->dims;
    int64_t height = w->type->rank == 4 ? dims[2] : 1, width = w->type->rank == 4 ? dims[3] : 1;
    w = pass_derive(cx, ir_reshape(b, w, IR_INTS(groups, -1, dims[1], height * width)));
    w = pass_derive(cx, ir_swap_axes(b, w, 1, 2));
    if (height * width > 1) {
        union ir_attrs reversed = {.strided_slice = {3, height * width - 1, height * width, -1}};
        w = pass_derive(cx, ir_build(b, IR_STRIDED_SLICE, &w, 1, &reversed));
    }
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
