#include "passes/compress/reader.h"

#include <math.h>

enum { NONE = COMPRESS_NO_AXIS, MAX_DEPTH = 64 };

static struct compress_reader matmul_reader(const struct ir_op *op, int operand)
{
    bool flags[] = {op->attrs->matmul.transpose_x, op->attrs->matmul.transpose_y};
    int rank = ir_operand(op, operand)->type->rank, x_rank = ir_operand(op, !operand)->type->rank;
    bool last = (operand == 1) != flags[operand], x_last = (operand == 1) != flags[!operand];
    return (struct compress_reader){rank - 2 + last,
                                    op->type->rank - (operand == 0 && x_rank > 1 ? 2 : 1),
                                    rank - 1 - last, x_rank > 1 ? x_rank - 2 + x_last : 0};
}

bool compress_reader_of(const struct ir_op *op, int operand, struct compress_reader *out)
{
    enum ir_opcode opcode = op->opcode;
    int last = op->type->rank - 1;
    bool is_conv = opcode == IR_CONV || opcode == IR_CONV3D;
    bool is_transposed = opcode == IR_CONV_TRANSPOSE || opcode == IR_CONV3D_TRANSPOSE;
    bool is_recurrent = opcode == IR_LSTM || opcode == IR_GRU || opcode == IR_RNN;
    *out = (struct compress_reader){NONE, NONE, NONE, NONE};
    if (ir_operand(op, operand)->type->rank < 2)
        return false;
    if ((is_conv || is_transposed) && operand == 1 && op->attrs->conv.groups == 1)
        *out = (struct compress_reader){is_transposed, 1, is_conv, 1};
    else if ((is_conv || is_transposed) && operand == 1)
        *out = (struct compress_reader){0, is_conv ? 1 : NONE, NONE, NONE};
    else if (opcode == IR_LINEAR && operand == 1)
        *out = (struct compress_reader){0, last, 1, last};
    else if (opcode == IR_MATMUL)
        *out = matmul_reader(op, operand);
    else if (opcode == IR_GATHER && operand == 0)
        out->channel_axis = out->result_axis = (int)op->attrs->gather.axis;
    else if (is_recurrent && (operand == 1 || operand == 2))
        out->channel_axis = 0;
    return out->channel_axis != NONE;
}

const struct ir_op *compress_main_operand(const struct ir_op *op)
{
    const struct ir_op *largest = ir_operand(op, op->opcode == IR_SELECT);
    for (int i = 1; i < op->operand_count && op->opcode != IR_NEAREST_ENTRY; i++)
        if (ir_type_count(ir_operand(op, i)->type) > ir_type_count(largest->type))
            largest = ir_operand(op, i);
    return largest;
}

const struct ir_op *compress_origin(const struct ir_op *value)
{
    for (int depth = 0; depth < MAX_DEPTH && value->operand_count &&
                        !ir_opcode_is(value->opcode, IR_OP_COMPRESSED);
         depth++)
        value = compress_main_operand(value);
    return value;
}

const char *compress_name_of(const struct ir_op *value)
{
    const struct ir_op *origin = compress_origin(value);
    if (!origin->name && ir_opcode_is(origin->opcode, IR_OP_COMPRESSED))
        origin = compress_origin(ir_operand(origin, 0));
    if (origin->opcode == IR_WEIGHT)
        return origin->attrs->weight.name;
    return origin->name ? origin->name : value->name ? value->name : "constant";
}

double compress_neutral_unit(int64_t inputs, double largest)
{
    return exp2(fmax(round(log2(2 / sqrt((double)inputs) / largest)), -14));
}
