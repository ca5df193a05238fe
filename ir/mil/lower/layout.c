/* Ops that move elements: reshapes, slices, pads, gathers and scatters. */
#include "ir/mil/lower/lowering.h"

enum mil_opcode mil_lower_reshape(struct mil_lowering *l, const struct ir_op *op)
{
    if (op->type->rank > 0)
        mil_add_ints(l, "shape", &op->attrs->reshape.shape);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return op->type->rank > 0 ? MIL_RESHAPE : MIL_SQUEEZE;
}

enum mil_opcode mil_lower_slice(struct mil_lowering *l, const struct ir_op *op)
{
    struct ir_ints size = ir_shape_of(op->type);
    struct ir_ints begin = {.count = size.count};
    begin.at[op->attrs->slice.axis] = op->attrs->slice.start;
    mil_add_ints(l, "begin", &begin);
    mil_add_ints(l, "size", &size);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_SLICE_BY_SIZE;
}

enum mil_opcode mil_lower_concat(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->concat.axis);
    mil_add_scalar(l, "interleave", IR_BOOL, false);
    for (int i = 0; i < op->operand_count; i++)
        mil_add_operand(l, i == 0 ? "values" : NULL, ir_operand(op, i));
    return MIL_CONCAT;
}

/* A run backwards to index 0 has no end that can be written, so that end is masked. */
enum mil_opcode mil_lower_strided_slice(struct mil_lowering *l, const struct ir_op *op)
{
    int rank = op->type->rank;
    int64_t axis = op->attrs->strided_slice.axis, step = op->attrs->strided_slice.step;
    struct ir_ints begin = {.count = rank}, end = ir_shape_of(op->type), stride = {.count = rank};
    bool open_end[IR_MAX_RANK] = {false}, none[IR_MAX_RANK] = {false};
    for (int i = 0; i < rank; i++)
        stride.at[i] = i == axis ? step : 1;
    begin.at[axis] = op->attrs->strided_slice.start;
    end.at[axis] = begin.at[axis] + (op->type->dims[axis] - 1) * step + (step < 0 ? -1 : 1);
    open_end[axis] = end.at[axis] < 0;
    end.at[axis] = open_end[axis] ? 0 : end.at[axis];
    mil_add_ints(l, "begin", &begin);
    mil_add_bools(l, "begin_mask", none, rank);
    mil_add_ints(l, "end", &end);
    mil_add_bools(l, "end_mask", open_end, rank);
    mil_add_bools(l, "squeeze_mask", none, rank);
    mil_add_ints(l, "stride", &stride);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_SLICE_BY_INDEX;
}

enum mil_opcode mil_lower_pad_border(struct mil_lowering *l, const struct ir_op *op)
{
    mil_add_scalar(l, "constant_val", op->type->dtype, 0);
    mil_add_string(l, "mode",
                   op->attrs->pad_border.mode == IR_BORDER_REFLECT ? "reflect" : "replicate");
    mil_add_ints(l, "pad", &op->attrs->pad_border.pad);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return MIL_PAD;
}

static void add_no_validation(struct mil_lowering *l)
{
    if (mil_lower_opset(l) >= 17)
        mil_add_scalar(l, "validate_indices", IR_BOOL, false);
}

enum mil_opcode mil_lower_gather(struct mil_lowering *l, const struct ir_op *op)
{
    bool by_rows = op->opcode == IR_GATHER_ND, along = op->opcode == IR_GATHER_ALONG_AXIS;
    if (!by_rows)
        mil_add_scalar(l, "axis", IR_I32, (double)op->attrs->gather.axis);
    if (!along)
        mil_add_scalar(l, "batch_dims", IR_I32,
                       by_rows ? (double)op->attrs->gather_nd.batch_dims : 0);
    mil_add_operand(l, "indices", ir_operand(op, 1));
    add_no_validation(l);
    mil_add_operand(l, "x", ir_operand(op, 0));
    return by_rows ? MIL_GATHER_ND : along ? MIL_GATHER_ALONG_AXIS : MIL_GATHER;
}

enum mil_opcode mil_lower_scatter(struct mil_lowering *l, const struct ir_op *op)
{
    static const char *const modes[] = {[IR_SCATTER_MODE_UPDATE] = "update",
                                        [IR_SCATTER_MODE_ADD] = "add",
                                        [IR_SCATTER_MODE_MUL] = "mul",
                                        [IR_SCATTER_MODE_MIN] = "min",
                                        [IR_SCATTER_MODE_MAX] = "max"};
    bool adds = op->opcode == IR_SCATTER_ADD, by_rows = op->opcode == IR_SCATTER_ND,
         along = op->opcode == IR_SCATTER_ALONG_AXIS;
    int64_t axis = adds ? op->attrs->gather.axis : op->attrs->scatter.axis;
    struct ir_type ids = *ir_operand(op, 1)->type, updates = *ir_operand(op, 2)->type;
    if (!by_rows && !along) { /* MIL's takes a vector of indices. */
        ids = (struct ir_type){IR_I32, 1, {ir_type_count(&ids)}};
        updates = *op->type;
        updates.dims[axis] = ids.dims[0];
    }
    if (!by_rows)
        mil_add_scalar(l, "axis", IR_I32, (double)axis);
    mil_add_operand(l, "data", ir_operand(op, 0));
    mil_add_operand_as(l, "indices", ir_operand(op, 1), &ids);
    mil_add_string(l, "mode", modes[adds ? IR_SCATTER_MODE_ADD : op->attrs->scatter.mode]);
    mil_add_operand_as(l, "updates", ir_operand(op, 2), &updates);
    add_no_validation(l);
    return by_rows ? MIL_SCATTER_ND : along ? MIL_SCATTER_ALONG_AXIS : MIL_SCATTER;
}
