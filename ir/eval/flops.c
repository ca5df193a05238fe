/* FLOP counts, for the cost report and for benchmarks. */
#include "ir/eval/flops.h"

enum { SOFTMAX_STEPS = 5, NORM_STEPS = 4 }; /* For each element. */

static double count_of(const struct ir_op *op)
{
    return (double)ir_type_count(op->type);
}

/* How many products each result adds up, or for conv_transpose each input takes part in. */
static int64_t depth_of(const struct ir_op *op)
{
    const struct ir_type *x = ir_operand(op, 0)->type, *w = ir_operand(op, 1)->type;
    if (op->opcode == IR_MATMUL)
        return x->dims[x->rank - (op->attrs->matmul.transpose_x ? 2 : 1)];
    return ir_type_span(w, 1, w->rank);
}

static double sdpa_flops(const struct ir_op *op)
{
    const struct ir_type *k = ir_operand(op, 1)->type;
    double scores = (double)ir_type_span(op->type, 0, 3) * (double)k->dims[2];
    return scores * (double)(2 * k->dims[3] + SOFTMAX_STEPS + 2 * op->type->dims[3]);
}

static double pool_flops(const struct ir_op *op)
{
    double flops = count_of(op);
    for (int i = 0; i < op->attrs->pool.window.count; i++)
        flops *= (double)op->attrs->pool.window.at[i];
    return flops;
}

/* A multiply and an add for each element that is mixed. */
static double sample_flops(int interpolation)
{
    return interpolation == IR_NEAREST ? 0 : interpolation == IR_BILINEAR ? 2 * 4 : 2 * 16;
}

double ir_op_flops(const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    if (opcode == IR_CONV || opcode == IR_CONV3D || opcode == IR_MATMUL || opcode == IR_LINEAR)
        return count_of(op) * (double)(2 * depth_of(op) + (op->operand_count > 2));
    if (opcode == IR_CONV_TRANSPOSE || opcode == IR_CONV3D_TRANSPOSE)
        return count_of(ir_operand(op, 0)) * (double)(2 * depth_of(op));
    if (opcode == IR_SCATTER_ADD)
        return count_of(ir_operand(op, 2));
    if (opcode == IR_SDPA)
        return sdpa_flops(op);
    if (opcode == IR_SOFTMAX || opcode == IR_LOG_SOFTMAX)
        return count_of(op) * SOFTMAX_STEPS;
    if (opcode == IR_RMS_NORM || opcode == IR_LAYER_NORM || opcode == IR_BATCH_NORM ||
        opcode == IR_GROUP_NORM || opcode == IR_INSTANCE_NORM)
        return count_of(op) * NORM_STEPS;
    if (opcode == IR_LSTM || opcode == IR_GRU || opcode == IR_RNN)
        return 2 * (double)ir_type_span(ir_operand(op, 0)->type, 0, 2) *
               (count_of(ir_operand(op, 1)) + count_of(ir_operand(op, 2)));
    if (opcode == IR_MAX_POOL || opcode == IR_AVG_POOL || opcode == IR_ARGMAX_POOL)
        return pool_flops(op);
    if (opcode == IR_RESIZE || opcode == IR_GRID_SAMPLE)
        return count_of(op) * sample_flops(opcode == IR_RESIZE ? op->attrs->resize.mode
                                                               : op->attrs->grid_sample.mode);
    if (ir_opcode_is(opcode, IR_OP_REDUCES) || opcode == IR_ARGMAX || opcode == IR_ARGMIN ||
        opcode == IR_ARG_TOP_K || opcode == IR_CUMSUM)
        return count_of(ir_operand(op, 0));
    return ir_opcode_is(opcode, IR_OP_ELEMENTWISE) && opcode != IR_CAST ? count_of(op) : 0;
}
