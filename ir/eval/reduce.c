/* Reductions, softmax and the norms. Sums are kept in double. */
#include "ir/eval/broadcast.h"
#include "ir/eval/family.h"

#include <math.h>
#include <stdlib.h>

enum { BLOCK_COUNT = 1024 };

static double larger(double a, double b)
{
    return a > b || isnan(a) ? a : b;
}

static double wrap(double sum)
{
    return (int32_t)(uint32_t)(int64_t)fmod(sum, 0x1p32);
}

static void accumulate(double *totals, int64_t step, const double *x, int64_t count, bool is_max)
{
    if (step) {
        for (int64_t i = 0; i < count; i++)
            totals[i] = is_max ? larger(totals[i], x[i]) : totals[i] + x[i];
        return;
    }
    double total = *totals;
    for (int64_t i = 0; i < count; i++)
        total = is_max ? larger(total, x[i]) : total + x[i];
    *totals = total;
}

static void read_doubles(const struct ir_tensor *x, int64_t first, int64_t count, double *out)
{
    if (x->type.dtype == IR_I32) {
        for (int64_t i = 0; i < count; i++)
            out[i] = ir_tensor_get(x, first + i);
        return;
    }
    float block[BLOCK_COUNT];
    ir_tensor_read(x, first, count, IR_STORE_F32, block);
    for (int64_t i = 0; i < count; i++)
        out[i] = block[i];
}

/* A result that keeps its axes broadcasts to the operand, which says where each element belongs. */
static void reduce_into(double *totals, const struct ir_tensor *x, const struct ir_ints *axes,
                        bool is_max)
{
    struct ir_type kept = x->type;
    for (int i = 0; i < axes->count; i++)
        kept.dims[axes->at[i]] = 1;
    struct ir_broadcast_map map = ir_broadcast_map(&kept, &x->type);
    int64_t total = ir_tensor_count(x);
    for (int64_t at = 0; at < total;) {
        double block[BLOCK_COUNT];
        struct ir_run run = ir_broadcast_run(&map, at);
        int64_t count = ir_min(run.count, BLOCK_COUNT);
        read_doubles(x, at, count, block);
        accumulate(totals + run.first, run.step, block, count, is_max);
        at += count;
    }
}

bool ir_eval_reduce(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    bool is_float = ir_dtype_is_float(op->type->dtype);
    if (!ir_eval_create(call, is_float ? IR_STORE_F32 : IR_STORE_I32))
        return false;
    int64_t count = ir_type_count(op->type);
    double *totals = calloc((size_t)count, sizeof *totals);
    if (!totals)
        return ir_fail_memory(call->err);
    bool is_max = op->opcode == IR_REDUCE_MAX;
    for (int64_t i = 0; is_max && i < count; i++)
        totals[i] = -INFINITY;

    reduce_into(totals, &call->operands[0], &op->attrs->reduce.axes, is_max);
    int64_t divisor = op->opcode == IR_REDUCE_MEAN ? ir_tensor_count(call->operands) / count : 1;
    for (int64_t i = 0; i < count; i++)
        ir_tensor_set(call->out, i, is_float ? totals[i] / (double)divisor : wrap(totals[i]));
    free(totals);
    return true;
}

void ir_softmax_line(float *line, int64_t count, int64_t stride)
{
    float top = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        top = line[i * stride] > top ? line[i * stride] : top;
    double sum = 0;
    for (int64_t i = 0; i < count; i++) {
        float *x = &line[i * stride];
        *x = *x == top ? 1 : expf(*x - top); /* Also where the maximum is infinite. */
        sum += *x;
    }
    double scale = 1 / sum;
    for (int64_t i = 0; i < count; i++)
        line[i * stride] = (float)(line[i * stride] * scale);
}

static void norm_line(const struct ir_eval_call *call, float *line, int64_t count, int64_t stride)
{
    const struct ir_op *op = call->op;
    double sum = 0, squares = 0;
    for (int64_t i = 0; op->opcode == IR_LAYER_NORM && i < count; i++)
        sum += line[i * stride];
    double mean = sum / (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (line[i * stride] - mean) * (line[i * stride] - mean);
    double scale = 1 / sqrt(squares / (double)count + op->attrs->norm.eps);
    for (int64_t i = 0; i < count; i++) {
        double y = (line[i * stride] - mean) * scale;
        if (op->operand_count > 1)
            y *= ir_tensor_get(&call->operands[1], i);
        if (op->operand_count > 2)
            y += ir_tensor_get(&call->operands[2], i);
        line[i * stride] = (float)y;
    }
}

bool ir_eval_normalize(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    float *out = call->out->data;
    int64_t total = ir_type_count(op->type);
    ir_tensor_read(&call->operands[0], 0, total, IR_STORE_F32, out);

    bool is_softmax = op->opcode == IR_SOFTMAX;
    int axis = (int)(is_softmax ? op->attrs->softmax.axis : op->attrs->norm.axis);
    int64_t count = op->type->dims[axis], stride = ir_type_span(op->type, axis + 1, op->type->rank);
    for (int64_t plane = 0; plane < total; plane += count * stride) {
        for (int64_t i = 0; i < stride; i++) {
            if (is_softmax)
                ir_softmax_line(out + plane + i, count, stride);
            else
                norm_line(call, out + plane + i, count, stride);
        }
    }
    return true;
}
