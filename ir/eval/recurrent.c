/* lstm, gru and rnn. A sequence keeps its state, and gives zeros, at the steps past its length. */
#include "ir/eval/family.h"
#include "ir/eval/gemm.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct layer {
    const struct ir_eval_call *call;
    const union ir_attrs *attrs;
    int64_t steps, batch, hidden, rows;
    const float *bias, *peephole;
    const int32_t *lengths;
    float *h, *c;       /* In their places in the result. */
    float *from_x;      /* [steps, batch, rows], with the bias. */
    float *from_h;      /* [batch, rows] */
    float *reset_state; /* [batch, hidden] */
};

static const void *data_of(const struct ir_eval_call *call, int operand)
{
    return operand < call->op->operand_count ? call->operands[operand].data : NULL;
}

static double activate(int activation, double x)
{
    if (activation == IR_ACTIVATION_SIGMOID)
        return 1 / (1 + exp(-x));
    return activation == IR_ACTIVATION_TANH ? tanh(x) : x < 0 ? 0 : x;
}

static double gate(const struct layer *l, int activation, double x)
{
    double clip = l->attrs->recurrent.clip;
    if (clip > 0 && fabs(x) > clip)
        x = copysign(clip, x);
    return activate(activation, x);
}

/* to[count, rows] = from[count, depth] times the transpose of `rows` rows of a weight. */
static bool project(const struct layer *l, float *to, const float *from, int64_t count, int weight,
                    int64_t first_row, int64_t rows)
{
    static const struct ir_arithmetic reference;
    const struct ir_tensor *w = &l->call->operands[weight];
    int64_t depth = w->type.dims[1];
    struct ir_product p = {
        {from, IR_STORE_F32, false}, ir_matrix_at(w, first_row * depth, true), count, rows, depth,
        .out_stride = l->rows};
    p.out = to + first_row;
    return ir_gemm(&p, &reference, l->call->err);
}

/* Where the last gate but one starts, or the last. */
static int64_t late_gate(const struct layer *l, bool last)
{
    return l->rows - (last != l->attrs->recurrent.swap_gates ? 1 : 2) * l->hidden;
}

static void step_lstm(const struct layer *l, const float *x, const float *r, float *h, float *c)
{
    int sigma = l->attrs->recurrent.gate_activation;
    int64_t size = l->hidden, g = late_gate(l, false), o = late_gate(l, true);
    const float *p = l->peephole;
    for (int64_t i = 0; i < size; i++) {
        double input = gate(l, sigma, x[i] + r[i] + (p ? p[i] * c[i] : 0));
        double forget = gate(l, sigma, x[size + i] + r[size + i] + (p ? p[size + i] * c[i] : 0));
        c[i] = (float)(forget * c[i] +
                       input * gate(l, l->attrs->recurrent.activation, x[g + i] + r[g + i]));
        double output = gate(l, sigma, x[o + i] + r[o + i] + (p ? p[2 * size + i] * c[i] : 0));
        h[i] = (float)(output * activate(l->attrs->recurrent.output_activation, c[i]));
    }
}

static double gru_sum(const struct layer *l, const float *r, int64_t row)
{
    return r[row] + (l->bias ? l->bias[l->rows + row] : 0);
}

static double gru_gate(const struct layer *l, const float *x, const float *r, int64_t row)
{
    return gate(l, l->attrs->recurrent.gate_activation, x[row] + gru_sum(l, r, row));
}

static void step_gru(const struct layer *l, const float *x, const float *r, float *h)
{
    int64_t z = late_gate(l, false), n = late_gate(l, true);
    for (int64_t i = 0; i < l->hidden; i++) {
        double reset = l->attrs->recurrent.reset_before ? 1 : gru_gate(l, x, r, i);
        double fresh =
            gate(l, l->attrs->recurrent.activation, x[n + i] + reset * gru_sum(l, r, n + i));
        double kept = gru_gate(l, x, r, z + i);
        h[i] = (float)((1 - kept) * fresh + kept * h[i]);
    }
}

/* Works the new gate's product out again, from the state that has been reset. */
static bool reset_first(const struct layer *l, const float *from_x)
{
    for (int64_t n = 0; n < l->batch; n++)
        for (int64_t i = 0; i < l->hidden; i++)
            l->reset_state[n * l->hidden + i] =
                (float)(l->h[n * l->hidden + i] *
                        gru_gate(l, from_x + n * l->rows, l->from_h + n * l->rows, i));
    return project(l, l->from_h, l->reset_state, l->batch, 2, late_gate(l, true), l->hidden);
}

static bool step(const struct layer *l, int64_t t)
{
    enum ir_opcode opcode = l->call->op->opcode;
    const float *from_x = l->from_x + t * l->batch * l->rows;
    if (!project(l, l->from_h, l->h, l->batch, 2, 0, l->rows) ||
        (opcode == IR_GRU && l->attrs->recurrent.reset_before && !reset_first(l, from_x)))
        return false;
    for (int64_t n = 0; n < l->batch; n++) {
        const float *x = from_x + n * l->rows, *r = l->from_h + n * l->rows;
        float *h = l->h + n * l->hidden;
        if (l->lengths && t >= l->lengths[n])
            continue;
        if (opcode == IR_LSTM)
            step_lstm(l, x, r, h, l->c + n * l->hidden);
        else if (opcode == IR_GRU)
            step_gru(l, x, r, h);
        else
            for (int64_t i = 0; i < l->hidden; i++)
                h[i] = (float)gate(l, l->attrs->recurrent.activation, x[i] + r[i]);
        memcpy(ir_tensor_address(l->call->out, (t * l->batch + n) * l->hidden), h,
               (size_t)l->hidden * sizeof *h);
    }
    return true;
}

static bool run(const struct layer *l)
{
    const struct ir_eval_call *call = l->call;
    for (int64_t n = 0; l->lengths && n < l->batch; n++)
        if (l->lengths[n] < 0 || l->lengths[n] > l->steps)
            return ir_fail(call->err,
                           "%s: length %" PRId32 " at position %" PRId64
                           " is out of range; there are %" PRId64 " steps",
                           ir_op_table[call->op->opcode].name, l->lengths[n], n, l->steps);
    memset(call->out->data, 0, ir_tensor_bytes(call->out));
    if (data_of(call, 4))
        memcpy(l->h, data_of(call, 4), ir_tensor_bytes(&call->operands[4]));
    if (call->op->opcode == IR_LSTM && data_of(call, 5))
        memcpy(l->c, data_of(call, 5), ir_tensor_bytes(&call->operands[5]));

    bool ok = project(l, l->from_x, data_of(call, 0), l->steps * l->batch, 1, 0, l->rows);
    for (int64_t i = 0; ok && l->bias && i < l->steps * l->batch * l->rows; i++)
        l->from_x[i] += l->bias[i % l->rows];
    for (int64_t t = 0; ok && t < l->steps; t++)
        ok = step(l, l->attrs->recurrent.reverse ? l->steps - 1 - t : t);
    return ok;
}

bool ir_eval_recurrent(const struct ir_eval_call *call)
{
    const int64_t *x = call->operands[0].type.dims, *r = call->operands[2].type.dims;
    struct layer l = {call,
                      call->op->attrs,
                      x[0],
                      x[1],
                      r[1],
                      r[0],
                      data_of(call, 3),
                      data_of(call, 7),
                      .lengths = data_of(call, call->op->opcode == IR_LSTM ? 6 : 5)};
    l.h = ir_tensor_address(call->out, l.steps * l.batch * l.hidden);
    l.c = l.h + l.batch * l.hidden;
    l.from_x = calloc((size_t)((l.steps + 2) * l.batch), (size_t)l.rows * sizeof(float));
    if (!l.from_x)
        return ir_fail_memory(call->err);
    l.from_h = l.from_x + l.steps * l.batch * l.rows;
    l.reset_state = l.from_h + l.batch * l.rows;
    bool ok = run(&l);
    free(l.from_x);
    return ok;
}
