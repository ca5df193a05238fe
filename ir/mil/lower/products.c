/* Convs, products and norms. */
#include "ir/mil/lower/lowering.h"

enum mil_opcode mil_lower_conv(struct mil_lowering *l, const struct ir_op *op)
{
    bool padded = false;
    for (int i = 0; i < op->attrs->conv.pad.count; i++)
        padded |= op->attrs->conv.pad.at[i] != 0;
    mil_add_optional(l, "bias", ir_operand(op, 2));
    mil_add_ints(l, "dilations", &op->attrs->conv.dilations);
    mil_add_scalar(l, "groups", IR_I32, (double)op->attrs->conv.groups);
    mil_add_ints(l, "pad", &op->attrs->conv.pad);
    mil_add_string(l, "pad_type", padded ? "custom" : "valid");
    mil_add_ints(l, "strides", &op->attrs->conv.strides);
    struct ir_op *weight = ir_operand(op, 1);
    const struct ir_type *type = weight->type;
    if (type->rank == 2)
        mil_add_operand_as(l, "weight", weight,
                           &(struct ir_type){type->dtype,
                                             op->type->rank,
                                             {type->dims[0], type->dims[1], 1, 1, 1}});
    else
        mil_add_operand(l, "weight", weight);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return op->opcode == IR_CONV || op->opcode == IR_CONV3D ? MIL_CONV : MIL_CONV_TRANSPOSE;
}

enum mil_opcode mil_lower_channel_norm(struct mil_lowering *l, const struct ir_op *op)
{
    bool batch = op->opcode == IR_BATCH_NORM;
    mil_add_optional(l, "beta", ir_operand(op, batch ? 4 : 2));
    mil_add_scalar(l, "epsilon", op->type->dtype, op->attrs->norm.eps);
    mil_add_optional(l, "gamma", ir_operand(op, batch ? 3 : 1));
    if (batch) {
        mil_add_operand(l, "mean", ir_operand(op, 1));
        mil_add_operand(l, "variance", ir_operand(op, 2));
    }
    mil_add_operand(l, "x", ir_operand(op, 0));
    return batch ? MIL_BATCH_NORM : MIL_INSTANCE_NORM;
}

/* The standard pipeline leaves none of the next three. MIL's forms take only fixed weights. */
static void require_static_weights(struct mil_lowering *l, const struct ir_op *op)
{
    for (int i = 1; i < op->operand_count; i++) {
        if (!ir_is_static(ir_operand(op, i)))
            mil_lower_fail(l,
                           "MIL's '%s' takes only fixed weights, and no pass that ran has "
                           "replaced this one [signature]",
                           ir_op_table[op->opcode].name);
    }
}

enum mil_opcode mil_lower_linear(struct mil_lowering *l, const struct ir_op *op)
{
    require_static_weights(l, op);
    if (ir_operand(op, 2))
        mil_add_operand(l, "bias", ir_operand(op, 2));
    else
        mil_add_zeros(l, "bias", op->type->dtype, ir_operand(op, 1)->type->dims[0]);
    mil_add_operand(l, "weight", ir_operand(op, 1));
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_LINEAR;
}

enum mil_opcode mil_lower_layer_norm(struct mil_lowering *l, const struct ir_op *op)
{
    require_static_weights(l, op);
    mil_add_ints(l, "axes", &(struct ir_ints){1, {op->attrs->norm.axis}});
    mil_add_optional(l, "beta", ir_operand(op, 2));
    mil_add_scalar(l, "epsilon", op->type->dtype, op->attrs->norm.eps);
    mil_add_optional(l, "gamma", ir_operand(op, 1));
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_LAYER_NORM;
}

enum mil_opcode mil_lower_sdpa(struct mil_lowering *l, const struct ir_op *op)
{
    if (op->attrs->sdpa.causal)
        mil_lower_fail(l, "the engine's attention cannot be causal, and no pass that ran has "
                          "replaced this 'sdpa' [sdpa-mask]");
    if (mil_lower_opset(l) < 18 || op->attrs->sdpa.scale != 0 ||
        ir_operand(op, 0)->type->dims[1] != ir_operand(op, 1)->type->dims[1])
        mil_lower_fail(
            l,
            "MIL's attention needs ios18, the usual scale and equal numbers of heads, and no pass "
            "that ran has replaced this 'sdpa' [signature]");
    mil_add_optional(l, "attn_mask", ir_operand(op, 3));
    mil_add_operand(l, "key", ir_operand(op, 1));
    mil_add_operand(l, "query", ir_operand(op, 0));
    mil_add_operand(l, "value", ir_operand(op, 2));
    return MIL_SDPA;
}
