/* Each op of the IR as a MIL statement. Every parameter is written out (rule missing-parameter),
 * in the order of their names, as Apple's compiler does. */
#include "ir/mil/forms.h"
#include "ir/mil/lower/lowering.h"
#include "ir/op_labels.h"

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

static enum mil_opcode lower_activation(struct mil_lowering *l, const struct ir_op *op,
                                        enum mil_opcode opcode)
{
    mil_add_scalar(l, "alpha", op->type->dtype, op->attrs->activation.alpha);
    if (opcode == MIL_SIGMOID_HARD)
        mil_add_scalar(l, "beta", op->type->dtype, op->attrs->activation.beta);
    return with_operands(l, op, opcode);
}

static enum mil_opcode lower_arg(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->arg.axis);
    mil_add_scalar(l, "keep_dims", IR_BOOL, op->attrs->arg.keep_dims);
    if (mil_lower_opset(l) >= 17)
        mil_add_string(l, "output_dtype", "int32");
    return with_operands(l, op, op->opcode == IR_ARGMAX ? MIL_REDUCE_ARGMAX : MIL_REDUCE_ARGMIN);
}

static enum mil_opcode lower_top_k(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "ascending", IR_BOOL, !op->attrs->top_k.largest);
    mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->top_k.axis);
    mil_add_scalar(l, "k", IR_I32, (double)op->attrs->top_k.k);
    if (mil_lower_opset(l) >= 17)
        mil_add_string(l, "output_indices_dtype", "int32");
    mil_add_scalar(l, "return_indices", IR_BOOL, true);
    mil_add_scalar(l, "sort", IR_BOOL, true);
    return with_operands(l, op, MIL_TOPK);
}

/* Adds the arguments, and says which op takes them. */
// NOLINTNEXTLINE(readability-function-size): one switch, so that the compiler finds a missing op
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
        return mil_lower_clip(l, op);
    case IR_CAST:
        mil_add_string(l, "dtype", ir_encodings[ir_storage_of(dtype)].mil_name);
        return with_operands(l, op, MIL_CAST);
    case IR_REDUCE_SUM:
        return lower_reduce(l, op, MIL_REDUCE_SUM);
    case IR_REDUCE_MEAN:
        return lower_reduce(l, op, MIL_REDUCE_MEAN);
    case IR_REDUCE_MAX:
        return lower_reduce(l, op, MIL_REDUCE_MAX);
    case IR_REDUCE_MIN:
        return lower_reduce(l, op, MIL_REDUCE_MIN);
    case IR_REDUCE_PROD:
        return lower_reduce(l, op, MIL_REDUCE_PROD);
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
        return mil_lower_select(l, op);
    case IR_EQUAL:
    case IR_NOT_EQUAL:
        return mil_lower_equality(l, op);
    case IR_MOD:
        return mil_lower_mod(l, op);
    case IR_PRELU:
        return mil_lower_prelu(l, op);
    case IR_LEAKY_RELU:
        return lower_activation(l, op, MIL_LEAKY_RELU);
    case IR_ELU:
        return lower_activation(l, op, MIL_ELU);
    case IR_THRESHOLDED_RELU:
        return lower_activation(l, op, MIL_THRESHOLDED_RELU);
    case IR_HARD_SIGMOID:
        return lower_activation(l, op, MIL_SIGMOID_HARD);
    case IR_ARGMAX:
    case IR_ARGMIN:
        return lower_arg(l, op);
    case IR_ARG_TOP_K:
        return lower_top_k(l, op);
    case IR_CUMSUM:
        mil_add_scalar(l, "axis", IR_I32, (double)attrs->cumsum.axis);
        mil_add_scalar(l, "exclusive", IR_BOOL, attrs->cumsum.exclusive);
        mil_add_scalar(l, "reverse", IR_BOOL, attrs->cumsum.reverse);
        return with_operands(l, op, MIL_CUMSUM);
    case IR_BATCH_NORM:
    case IR_INSTANCE_NORM:
        return mil_lower_channel_norm(l, op);
    case IR_MAX_POOL:
    case IR_AVG_POOL:
        return mil_lower_pool(l, op);
    case IR_RESIZE:
        return mil_lower_resize(l, op);
    case IR_GRID_SAMPLE:
        return mil_lower_grid_sample(l, op);
    case IR_LSTM:
    case IR_GRU:
    case IR_RNN:
        return mil_lower_recurrent(l, op);
    case IR_STRIDED_SLICE:
        return mil_lower_strided_slice(l, op);
    case IR_PAD_BORDER:
        return mil_lower_pad_border(l, op);
    case IR_CONV3D:
    case IR_CONV3D_TRANSPOSE:
    case IR_CONV:
    case IR_CONV_TRANSPOSE:
        return mil_lower_conv(l, op);
    case IR_RESHAPE:
        return mil_lower_reshape(l, op);
    case IR_SLICE:
        return mil_lower_slice(l, op);
    case IR_CONCAT:
        return mil_lower_concat(l, op);
    case IR_GATHER:
    case IR_GATHER_ALONG_AXIS:
    case IR_GATHER_ND:
        return mil_lower_gather(l, op);
    case IR_SCATTER_ADD:
    case IR_SCATTER:
    case IR_SCATTER_ALONG_AXIS:
    case IR_SCATTER_ND:
        return mil_lower_scatter(l, op);
    case IR_LINEAR:
        return mil_lower_linear(l, op);
    case IR_LAYER_NORM:
        return mil_lower_layer_norm(l, op);
    case IR_SDPA:
        return mil_lower_sdpa(l, op);
    case IR_INPUT:
    case IR_WEIGHT:
    case IR_CONST:
    case IR_OUTPUT:
    case IR_TRUNC_DIV:
    case IR_FMOD:
    case IR_ASINH:
    case IR_ACOSH:
    case IR_HARD_SWISH:
    case IR_LOG_SOFTMAX:
    case IR_GROUP_NORM:
    case IR_ARGMAX_POOL:
    case IR_RMS_NORM:
    case IR_RANGE:
    case IR_EVERY_COMPRESSION_OP:
    case IR_PORT_IN:
    case IR_PORT_OUT:
    case IR_JOIN:
    case IR_PART:
        break;
    }
    return MIL_UNKNOWN_OP;
}

struct mil_var *mil_lower_op(struct mil_lowering *l, struct ir_op *op)
{
    const char *name = ir_op_table[op->opcode].name, *hint = op->name ? op->name : name;
    bool has_form = mil_has_form(op, l->options->target);
    enum mil_opcode opcode = has_form ? add_args(l, op) : MIL_UNKNOWN_OP;
    if (opcode == MIL_UNKNOWN_OP)
        mil_lower_fail(l, "MIL has no %s'%s', and no pass that ran has replaced it [signature]",
                       has_form ? "" : "such ", name);
    if (opcode != MIL_TOPK)
        return mil_emit(l, opcode, l->args.count, mil_lower_type(l, op->type), hint);
    struct ir_type values_and_indices[] = {*op->type, *op->type};
    values_and_indices[0].dtype = ir_operand(op, 0)->type->dtype;
    return &mil_emit_results(l, opcode, l->args.count, values_and_indices, 2, hint)[1];
}
