/* Pools, resizes and grid sampling, in the forms that ir/mil/forms.h lets through. */
#include "ir/mil/forms.h"
#include "ir/mil/lower/lowering.h"

enum mil_opcode mil_lower_pool(struct mil_lowering *l, const struct ir_op *op)
{
    bool padded = false;
    for (int i = 0; i < op->attrs->pool.pad.count; i++)
        padded |= op->attrs->pool.pad.at[i] != 0;
    mil_add_scalar(l, "ceil_mode", IR_BOOL, false);
    if (op->opcode == IR_AVG_POOL)
        mil_add_scalar(l, "exclude_padding_from_average", IR_BOOL, !op->attrs->pool.count_pad);
    mil_add_ints(l, "kernel_sizes", &op->attrs->pool.window);
    mil_add_ints(l, "pad", &op->attrs->pool.pad);
    mil_add_string(l, "pad_type", padded ? "custom" : "valid");
    mil_add_ints(l, "strides", &op->attrs->pool.strides);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return op->opcode == IR_AVG_POOL ? MIL_AVG_POOL : MIL_MAX_POOL;
}

/* Half-pixel sampling by whole factors is written as coremltools writes it for PyTorch. */
enum mil_opcode mil_lower_resize(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    const int64_t *from = x->type->dims + x->type->rank - 2, *to = op->attrs->resize.sizes.at;
    bool nearest = op->attrs->resize.mode == IR_NEAREST;
    const char *sampling = op->attrs->resize.coordinates == IR_ALIGN_CORNERS
                               ? "STRICT_ALIGN_CORNERS"
                           : op->attrs->resize.coordinates == IR_ASYMMETRIC ? "DEFAULT"
                                                                            : NULL;
    if (!nearest && (sampling || !mil_resize_is_whole(op))) {
        mil_add_string(l, "sampling_mode", sampling ? sampling : "UNALIGN_CORNERS");
        mil_add_scalar(l, "target_size_height", IR_I32, (double)to[0]);
        mil_add_scalar(l, "target_size_width", IR_I32, (double)to[1]);
        mil_add_operand(l, "x", x);
        return MIL_RESIZE_BILINEAR;
    }
    if (!nearest) {
        mil_add_scalar(l, "align_corners", IR_BOOL, false);
        mil_add_scalar(l, "half_pixel_centers", IR_BOOL, true);
    }
    mil_add_scalar(l, "scale_factor_height", IR_I32, (double)to[0] / (double)from[0]);
    mil_add_scalar(l, "scale_factor_width", IR_I32, (double)to[1] / (double)from[1]);
    mil_add_operand(l, "x", x);
    return nearest ? MIL_UPSAMPLE_NEAREST : MIL_UPSAMPLE_BILINEAR;
}

/* A reflection is about the outer edge of the last pixel, or with aligned corners its centre. */
enum mil_opcode mil_lower_grid_sample(struct mil_lowering *l, const struct ir_op *op)
{
    bool aligned = op->attrs->grid_sample.align_corners;
    const char *paddings[] = {[IR_GRID_ZEROS] = "constant",
                              [IR_GRID_BORDER] = "border",
                              [IR_GRID_REFLECTION] = aligned ? "reflection" : "symmetric"};
    mil_add_scalar(l, "align_corners", IR_BOOL, aligned);
    mil_add_operand(l, "coordinates", ir_operand(op, 1));
    mil_add_string(l, "coordinates_mode", "normalized_minus_one_to_one");
    mil_add_string(l, "padding_mode", paddings[op->attrs->grid_sample.padding]);
    mil_add_scalar(l, "padding_value", op->type->dtype, 0);
    mil_add_string(l, "sampling_mode",
                   op->attrs->grid_sample.mode == IR_NEAREST ? "nearest" : "bilinear");
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_RESAMPLE;
}
