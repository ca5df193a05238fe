/* Each op of the IR as a MIL statement. Every parameter is written out (rule missing-parameter),
 * in the order of their names, as Apple's compiler does. */
#include "ir/mil/lower/lowering.h"

/* Adds the operands of an op that MIL calls x and y. */
static enum mil_opcode with_operands(struct mil_lowering *l, const struct ir_op *op,
                                     enum mil_opcode opcode)
{
    mil_add_operand(l, "x", ir_operand(op, 0));
    if (op->operand_count > 1)
        mil_add_operand(l, "y", ir_operand(op, 1));
    return opcode;
}

static enum mil_opcode lower_reduce(struct mil_lowering *l, const struct ir_op *op,
                                    enum mil_opcode opcode)
{
    if (op->attrs->reduce.axes.count > 0)
        mil_add_ints(l, "axes", &op->attrs->reduce.axes);
    mil_add_scalar(l, "keep_dims", IR_BOOL, op->attrs->reduce.keep_dims);
    return with_operands(l, op, opcode);
}

static void add_optional(struct mil_lowering *l, const char *name, struct ir_op *value)
{
    if (value)
        mil_add_operand(l, name, value);
}

static enum mil_opcode lower_conv(struct mil_lowering *l, const struct ir_op *op)
{
    bool padded = false;
    for (int i = 0; i < op->attrs->conv.pad.count; i++)
        padded |= op->attrs->conv.pad.at[i] != 0;
    add_optional(l, "bias", ir_operand(op, 2));
    mil_add_ints(l, "dilations", &op->attrs->conv.dilations);
    mil_add_scalar(l, "groups", IR_I32, (double)op->attrs->conv.groups);
    mil_add_ints(l, "pad", &op->attrs->conv.pad);
    mil_add_string(l, "pad_type", padded ? "custom" : "valid");
    mil_add_ints(l, "strides", &op->attrs->conv.strides);
    struct ir_op *weight = ir_operand(op, 1);
    const struct ir_type *type = weight->type;
    if (type->rank == 2)
        mil_add_operand_as(l, "weight", weight,
                           &(struct ir_type){type->dtype, 4, {type->dims[0], type->dims[1], 1, 1}});
    else
        mil_add_operand(l, "weight", weight);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return op->opcode == IR_CONV ? MIL_CONV : MIL_CONV_TRANSPOSE;
}

static enum mil_opcode lower_reshape(struct mil_lowering *l, const struct ir_op *op)
{
    if (op->type->rank > 0)
        mil_add_ints(l, "shape", &op->attrs->reshape.shape);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return op->type->rank > 0 ? MIL_RESHAPE : MIL_SQUEEZE;
}

static enum mil_opcode lower_slice(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_ints size = ir_shape_of(op->type);
    struct ir_ints begin = {.count = size.count};
    begin.at[op->attrs->slice.axis] = op->attrs->slice.start;
    mil_add_ints(l, "begin", &begin);
    mil_add_ints(l, "size", &size);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_SLICE_BY_SIZE;
}

static enum mil_opcode lower_concat(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->concat.axis);
    mil_add_scalar(l, "interleave", IR_BOOL, false);
    for (int i = 0; i < op->operand_count; i++)
        mil_add_operand(l, i == 0 ? "values" : NULL, ir_operand(op, i));
    return MIL_CONCAT;
}

static enum mil_opcode lower_gather(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->gather.axis);
    mil_add_scalar(l, "batch_dims", IR_I32, 0);
    mil_add_operand(l, "indices", ir_operand(op, 1));
    if (l->options->target->opset != IR_OPSET_IOS16)
        mil_add_scalar(l, "validate_indices", IR_BOOL, false);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_GATHER;
}

static enum mil_opcode lower_scatter(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->gather.axis);
    mil_add_operand(l, "data", ir_operand(op, 0));
    mil_add_operand(l, "indices", ir_operand(op, 1));
    mil_add_string(l, "mode", "add");
    mil_add_operand(l, "updates", ir_operand(op, 2));
    if (l->options->target->opset != IR_OPSET_IOS16)
        mil_add_scalar(l, "validate_indices", IR_BOOL, false);
    return MIL_SCATTER;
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

static enum mil_opcode lower_linear(struct mil_lowering *l, const struct ir_op *op)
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

static enum mil_opcode lower_layer_norm(struct mil_lowering *l, const struct ir_op *op)
{
    require_static_weights(l, op);
    mil_add_ints(l, "axes", &(struct ir_ints){1, {op->attrs->norm.axis}});
    add_optional(l, "beta", ir_operand(op, 2));
    mil_add_scalar(l, "epsilon", op->type->dtype, op->attrs->norm.eps);
    add_optional(l, "gamma", ir_operand(op, 1));
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_LAYER_NORM;
}

static enum mil_opcode lower_sdpa(struct mil_lowering *l, const struct ir_op *op)
{
    if (op->attrs->sdpa.causal)
        mil_lower_fail(l, "the engine's attention cannot be causal, and no pass that ran has "
                          "replaced this 'sdpa' [sdpa-mask]");
    if (l->options->target->opset == IR_OPSET_IOS16 ||
        ir_operand(op, 0)->type->dims[1] != ir_operand(op, 1)->type->dims[1])
        mil_lower_fail(l, "MIL's attention needs ios18 and equal numbers of heads, and no pass "
                          "that ran has replaced this 'sdpa' [signature]");
    add_optional(l, "attn_mask", ir_operand(op, 3));
    mil_add_operand(l, "key", ir_operand(op, 1));
    mil_add_operand(l, "query", ir_operand(op, 0));
    mil_add_operand(l, "value", ir_operand(op, 2));
    return MIL_SDPA;
}

/* Adds the arguments, and says which op takes them. */
static enum mil_opcode add_args(struct mil_lowering *l, const struct ir_op *op)
{
    const union ir_attrs *attrs = op->attrs;
    enum ir_dtype dtype = op->type->dtype;
    switch (op->opcode) {
#define TWIN(ours, theirs) \
    case IR_##ours:        \
        return with_operands(l, op, MIL_##theirs);
#include "ir/mil/twins.def"
#undef TWIN
    case IR_LOG:
    case IR_RSQRT:
        mil_add_scalar(l, "epsilon", dtype, 0);
        return with_operands(l, op, op->opcode == IR_LOG ? MIL_LOG : MIL_RSQRT);
    case IR_GELU:
        mil_add_string(l, "mode",
                       attrs->gelu.mode == IR_GELU_TANH ? "TANH_APPROXIMATION" : "EXACT");
        return with_operands(l, op, MIL_GELU);
    case IR_CLIP:
        mil_add_scalar(l, "alpha", dtype, attrs->clip.min);
        mil_add_scalar(l, "beta", dtype, attrs->clip.max);
        return with_operands(l, op, MIL_CLIP);
    case IR_CAST:
        mil_add_string(l, "dtype", ir_encodings[ir_storage_of(dtype)].mil_name);
        return with_operands(l, op, MIL_CAST);
    case IR_REDUCE_SUM:
        return lower_reduce(l, op, MIL_REDUCE_SUM);
    case IR_REDUCE_MEAN:
        return lower_reduce(l, op, MIL_REDUCE_MEAN);
    case IR_REDUCE_MAX:
        return lower_reduce(l, op, MIL_REDUCE_MAX);
    case IR_SOFTMAX:
        mil_add_scalar(l, "axis", IR_I32, (double)attrs->softmax.axis);
        return with_operands(l, op, MIL_SOFTMAX);
    case IR_MATMUL:
        mil_add_scalar(l, "transpose_x", IR_BOOL, attrs->matmul.transpose_x);
        mil_add_scalar(l, "transpose_y", IR_BOOL, attrs->matmul.transpose_y);
        return with_operands(l, op, MIL_MATMUL);
    case IR_TRANSPOSE:
        mil_add_ints(l, "perm", &attrs->transpose.perm);
        return with_operands(l, op, MIL_TRANSPOSE);
    case IR_TILE:
        mil_add_ints(l, "reps", &attrs->tile.reps);
        return with_operands(l, op, MIL_TILE);
    case IR_PAD:
        mil_add_scalar(l, "constant_val", dtype, attrs->pad.value);
        mil_add_string(l, "mode", "constant");
        mil_add_ints(l, "pad", &attrs->pad.pad);
        return with_operands(l, op, MIL_PAD);
    case IR_NEG:
        mil_add_operand(l, "x", ir_operand(op, 0));
        mil_add_scalar(l, "y", op->type->dtype, -1);
        return MIL_MUL;
    case IR_SELECT:
        mil_add_operand(l, "a", ir_operand(op, 1));
        mil_add_operand(l, "b", ir_operand(op, 2));
        mil_add_operand(l, "cond", ir_operand(op, 0));
        return MIL_SELECT;
    case IR_CONV:
    case IR_CONV_TRANSPOSE:
        return lower_conv(l, op);
    case IR_RESHAPE:
        return lower_reshape(l, op);
    case IR_SLICE:
        return lower_slice(l, op);
    case IR_CONCAT:
        return lower_concat(l, op);
    case IR_GATHER:
        return lower_gather(l, op);
    case IR_SCATTER_ADD:
        return lower_scatter(l, op);
    case IR_LINEAR:
        return lower_linear(l, op);
    case IR_LAYER_NORM:
        return lower_layer_norm(l, op);
    case IR_SDPA:
        return lower_sdpa(l, op);
    case IR_INPUT:
    case IR_WEIGHT:
    case IR_CONST:
    case IR_OUTPUT:
    case IR_RMS_NORM:
    case IR_RANGE:
    case IR_PORT_IN:
    case IR_PORT_OUT:
    case IR_JOIN:
    case IR_PART:
        break;
    }
    mil_lower_fail(l, "MIL has no '%s', and no pass that ran has replaced it [signature]",
                   ir_op_table[op->opcode].name);
}

struct mil_var *mil_lower_op(struct mil_lowering *l, struct ir_op *op)
{
    enum mil_opcode opcode = add_args(l, op);
    return mil_emit(l, opcode, l->args.count, mil_lower_type(l, op->type),
                    op->name ? op->name : ir_op_table[op->opcode].name);
}
