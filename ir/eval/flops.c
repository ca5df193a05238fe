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

double ir_op_flops(const struct ir_op *op)
{
    enum ir_opcode opcode = op->opcode;
    if (opcode == IR_CONV || opcode == IR_MATMUL || opcode == IR_LINEAR)
        return count_of(op) * (double)(2 * depth_of(op) + (op->operand_count > 2));
    if (opcode == IR_CONV_TRANSPOSE)
        return count_of(ir_operand(op, 0)) * (double)(2 * depth_of(op));
    if (opcode == IR_SCATTER_ADD)
        return count_of(ir_operand(op, 2));
    if (opcode == IR_SDPA)
        return sdpa_flops(op);
    if (opcode == IR_SOFTMAX)
        return count_of(op) * SOFTMAX_STEPS;
    if (opcode == IR_RMS_NORM || opcode == IR_LAYER_NORM)
        return count_of(op) * NORM_STEPS;
    if (ir_opcode_is(opcode, IR_OP_REDUCES))
        return count_of(ir_operand(op, 0));
    return ir_opcode_is(opcode, IR_OP_ELEMENTWISE) && opcode != IR_CAST ? count_of(op) : 0;
}
