/* Softmax and the norms. Sums are kept in double. */
#include "ir/eval/family.h"

#include <math.h>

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

static void log_softmax_line(float *line, int64_t count, int64_t stride)
{
    double top = -INFINITY, sum = 0;
    for (int64_t i = 0; i < count; i++)
        top = fmax(top, line[i * stride]);
    for (int64_t i = 0; i < count; i++)
        sum += line[i * stride] == top ? 1 : exp(line[i * stride] - top);
    double log_sum = log(sum);
    for (int64_t i = 0; i < count; i++)
        line[i * stride] =
            (float)((line[i * stride] == top ? 0 : line[i * stride] - top) - log_sum);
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

    bool is_softmax = op->opcode == IR_SOFTMAX || op->opcode == IR_LOG_SOFTMAX;
    int axis = (int)(is_softmax ? op->attrs->softmax.axis : op->attrs->norm.axis);
    int64_t count = op->type->dims[axis], stride = ir_type_span(op->type, axis + 1, op->type->rank);
    for (int64_t plane = 0; plane < total; plane += count * stride) {
        for (int64_t i = 0; i < stride; i++) {
            if (op->opcode == IR_LOG_SOFTMAX)
                log_softmax_line(out + plane + i, count, stride);
            else if (is_softmax)
                ir_softmax_line(out + plane + i, count, stride);
            else
                norm_line(call, out + plane + i, count, stride);
        }
    }
    return true;
}

struct moments {
    double mean, variance;
};

static struct moments measure(const float *x, int64_t count)
{
    double sum = 0, squares = 0;
    for (int64_t i = 0; i < count; i++)
        sum += x[i];
    double mean = sum / (double)count;
    for (int64_t i = 0; i < count; i++)
        squares += (x[i] - mean) * (x[i] - mean);
    return (struct moments){mean, squares / (double)count};
}

static double entry_or(const struct ir_eval_call *call, int operand, int64_t index, double absent)
{
    return operand < call->op->operand_count ? ir_wide_get(&call->operands[operand], index)
                                             : absent;
}

bool ir_eval_channel_norm(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    bool given = op->opcode == IR_BATCH_NORM;
    struct ir_lines l = ir_lines_along(op->type, given ? op->attrs->norm.axis : 1);
    int64_t together = op->opcode == IR_GROUP_NORM ? l.size / op->attrs->norm.groups : 1;
    const float *x = call->operands[0].data;
    float *out = call->out->data;
    struct moments m = {0};
    for (int64_t line = 0; line < l.outer * l.size; line++, x += l.inner, out += l.inner) {
        int64_t channel = line % l.size;
        if (given)
            m = (struct moments){entry_or(call, 1, channel, 0), entry_or(call, 2, channel, 1)};
        else if (channel % together == 0)
            m = measure(x, together * l.inner);
        double scale =
            entry_or(call, given ? 3 : 1, channel, 1) / sqrt(m.variance + op->attrs->norm.eps);
        double bias = entry_or(call, given ? 4 : 2, channel, 0);
        for (int64_t i = 0; i < l.inner; i++)
            out[i] = (float)((x[i] - m.mean) * scale + bias);
    }
    return true;
}
