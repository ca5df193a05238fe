/* Padding and cropping. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

static struct ir_op *pad_with_constant(struct onnx_node *n, struct ir_op *x, struct ir_ints pairs)
{
    if (!onnx_has(n, 2) || onnx_input(n, 2)->is_constant) {
        double value = onnx_known_real(n, 2, onnx_real(n, "value", 0));
        if (x->type->dtype == IR_I32 && value != fmax(fmin(value, INT32_MAX), INT32_MIN))
            onnx_refuse(n, "its value, %g, does not fit i32", value);
        return onnx_build(n, IR_PAD, (&(union ir_attrs){.pad = {pairs, value}}), x);
    }
    union ir_attrs zeros = {.pad = {pairs, 0}};
    struct ir_op *inside = ir_filled(n->b, IR_BOOL, ir_shape_of(x->type), 1);
    inside = onnx_build(n, IR_PAD, &zeros, inside);
    struct ir_op *value = ir_reshape(n->b, onnx_operand(n, 2), (struct ir_ints){0});
    return ir_select(n->b, inside, onnx_build(n, IR_PAD, &zeros, x), value);
}

/* A negative amount cuts. */
static void import_pad(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    int rank = x->type->rank, mode = onnx_mode(n, "mode");
    struct onnx_list pads = onnx_list(n, 1, "pads");
    struct ir_ints axes = onnx_axes(n, onnx_list(n, 3, NULL), rank), pairs = {.count = 2 * rank};
    int count = axes.count ? axes.count : rank;
    if (pads.count != 2 * (int64_t)count)
        onnx_refuse(n, "it has %" PRId64 " pads, and needs %d", pads.count, 2 * count);
    bool grows = false;
    struct ir_run late[IR_MAX_RANK] = {0}; /* A cut that reaches into the other side's padding. */
    for (int i = 0; i < count; i++) {
        int axis = axes.count ? (int)axes.at[i] : i;
        int64_t before = pads.at[i], after = pads.at[count + i];
        if (before < -IR_MAX_DIM || after < -IR_MAX_DIM)
            onnx_refuse(n, "its pads cut more than there is");
        int64_t kept = x->type->dims[axis] + ir_min(before, 0) + ir_min(after, 0);
        if (kept > 0) {
            x = onnx_checked(n, ir_slice(n->b, x, axis, -ir_min(before, 0), kept));
        } else {
            int64_t added = ir_min(ir_max(ir_max(before, after), 0), IR_MAX_DIM);
            late[axis] = (struct ir_run){-ir_min(before, 0), kept + added, 1};
            if (mode || late[axis].count < 1)
                onnx_refuse(n, "its pads leave nothing of axis %d", axis);
        }
        pairs.at[2 * axis] = ir_max(before, 0);
        pairs.at[2 * axis + 1] = ir_max(after, 0);
        grows |= before > 0 || after > 0;
    }
    static const enum ir_border borders[] = {IR_BORDER_REFLECT, IR_BORDER_EDGE, IR_BORDER_WRAP};
    if (grows && mode)
        x = onnx_build(n, IR_PAD_BORDER,
                       (&(union ir_attrs){.pad_border = {pairs, borders[mode - 1]}}), x);
    if (grows && !mode)
        x = pad_with_constant(n, x, pairs);
    for (int axis = 0; axis < rank; axis++)
        x = late[axis].count ? ir_slice_run(n->b, x, axis, late[axis]) : x;
    onnx_return(n, x);
}

static void import_center_crop_pad(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    struct ir_type wanted = onnx_make_type(n, IR_STORE_F32, onnx_list(n, 1, NULL));
    struct ir_ints axes = onnx_axes(n, onnx_list(n, -1, "axes"), x->type->rank);
    if (wanted.rank != (axes.count ? axes.count : x->type->rank))
        onnx_refuse(n, "it needs a size for each axis");
    for (int i = 0; i < wanted.rank; i++) {
        int axis = axes.count ? (int)axes.at[i] : i;
        int64_t extra = wanted.dims[i] - x->type->dims[axis];
        x = onnx_checked(n, extra < 0 ? ir_slice(n->b, x, axis, -extra / 2, wanted.dims[i])
                                      : ir_pad(n->b, x, axis, extra / 2, extra - extra / 2, 0));
    }
    onnx_return(n, x);
}

const struct onnx_op onnx_padding_ops[] = {
    {"CenterCropPad", import_center_crop_pad, .inputs = {2, 2}, "axes", .known = "shape"},
    {"Pad", import_pad, .inputs = {1, 4}, "pads value mode=constant|reflect|edge|wrap",
     .known = "pads axes"},
    {0},
};
