/* matmul, linear and sdpa, as matrix products. */
#include "ir/eval/broadcast.h"
#include "ir/eval/family.h"
#include "ir/eval/gemm.h"

#include <math.h>
#include <stdlib.h>

void ir_eval_add_bias(const struct ir_eval_call *call, int axis)
{
    const struct ir_type *type = call->op->type;
    if (call->op->operand_count < 3)
        return;
    float *out = call->out->data;
    int64_t inner = ir_type_span(type, axis + 1, type->rank),
            lines = ir_type_span(type, 0, axis + 1);
    for (int64_t line = 0; line < lines; line++) {
        float bias = (float)ir_tensor_get(&call->operands[2], line % type->dims[axis]);
        for (int64_t i = 0; i < inner; i++)
            *out++ += bias;
    }
}

static struct ir_type batch_axes(const struct ir_tensor *x)
{
    struct ir_type batch = x->type;
    batch.rank = batch.rank > 2 ? batch.rank - 2 : 0;
    return batch;
}

/* The size of the last axis or of the one before it. A vector has only the first. */
static int64_t matrix_side(const struct ir_tensor *x, bool last)
{
    return x->type.dims[x->type.rank - (last || x->type.rank == 1 ? 1 : 2)];
}

bool ir_eval_matmul(const struct ir_eval_call *call)
{
    const struct ir_op *op = call->op;
    const struct ir_tensor *x = &call->operands[0], *y = &call->operands[1];
    bool is_linear = op->opcode == IR_LINEAR;
    bool transpose_x = !is_linear && op->attrs->matmul.transpose_x && x->type.rank > 1;
    bool transpose_y = (is_linear || op->attrs->matmul.transpose_y) && y->type.rank > 1;
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;

    struct ir_product p = {
        .rows = x->type.rank > 1 ? matrix_side(x, transpose_x) : 1,
        .columns = y->type.rank > 1 ? matrix_side(y, !transpose_y) : 1,
        .depth = matrix_side(x, !transpose_x),
    };
    p.out_stride = p.columns;
    struct ir_type x_batch = batch_axes(x), y_batch = batch_axes(y), batch;
    if (!transpose_x && y_batch.rank == 0) {
        p.rows *= ir_type_count(&x_batch);
        x_batch.rank = 0;
    }
    ir_broadcast(&x_batch, &y_batch, &batch);
    struct ir_broadcast_map x_map = ir_broadcast_map(&x_batch, &batch);
    struct ir_broadcast_map y_map = ir_broadcast_map(&y_batch, &batch);
    for (int64_t i = 0; i < ir_type_count(&batch); i++) {
        p.a = ir_matrix_at(x, ir_broadcast_run(&x_map, i).first * p.rows * p.depth, transpose_x);
        p.b = ir_matrix_at(y, ir_broadcast_run(&y_map, i).first * p.depth * p.columns, transpose_y);
        p.out = ir_tensor_address(call->out, i * p.rows * p.columns);
        if (!ir_gemm(&p, call->arithmetic, call->err))
            return false;
    }
    ir_eval_add_bias(call, op->type->rank - 1);
    return true;
}

/* Turns one head's scores into weights. `bias` has room for a row. */
static void weigh_scores(const struct ir_eval_call *call, int64_t head, float *scores, float *bias)
{
    struct ir_type all = call->operands[0].type;
    int64_t queries = all.dims[2], keys = call->operands[1].type.dims[2];
    double scale = ir_sdpa_scale(call->op->attrs, &all);
    bool hides = call->op->operand_count > 3 && call->operands[3].type.dtype == IR_BOOL;
    all.dims[3] = keys;
    for (int64_t i = 0; i < queries; i++, scores += keys) {
        if (call->op->operand_count > 3) {
            struct ir_broadcast_map map = ir_broadcast_map(&call->operands[3].type, &all);
            ir_broadcast_read(&call->operands[3], &map, (head * queries + i) * keys, keys,
                              IR_STORE_F32, bias);
        }
        int64_t seen = call->op->attrs->sdpa.causal ? ir_min(i + 1, keys) : keys;
        bool any = !hides;
        for (int64_t j = 0; j < seen; j++) {
            any |= bias[j] != 0;
            scores[j] = hides && bias[j] == 0 ? -INFINITY
                                              : (float)(scores[j] * scale + (hides ? 0 : bias[j]));
        }
        seen = any ? seen : 0;
        ir_softmax_line(scores, seen, 1);
        memset(scores + seen, 0, (size_t)(keys - seen) * sizeof *scores);
    }
}

bool ir_eval_sdpa(const struct ir_eval_call *call)
{
    static const struct ir_arithmetic reference;
    const struct ir_tensor *q = &call->operands[0], *k = &call->operands[1],
                           *v = &call->operands[2];
    int64_t queries = q->type.dims[2], keys = k->type.dims[2];
    int64_t depth = q->type.dims[3], width = v->type.dims[3];
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    float *scores = calloc((size_t)(queries + 1), (size_t)keys * sizeof *scores);
    if (!scores)
        return ir_fail_memory(call->err);
    bool ok = true;
    for (int64_t head = 0; ok && head < ir_type_span(&q->type, 0, 2); head++) {
        int64_t shared = head / (q->type.dims[1] / k->type.dims[1]);
        struct ir_product match = {ir_matrix_at(q, head * queries * depth, false),
                                   ir_matrix_at(k, shared * keys * depth, true),
                                   queries,
                                   keys,
                                   depth,
                                   scores,
                                   keys};
        struct ir_product mix = {{scores, IR_STORE_F32, false},
                                 ir_matrix_at(v, shared * keys * width, false),
                                 queries,
                                 width,
                                 keys,
                                 ir_tensor_address(call->out, head * queries * width),
                                 width};
        ok = ir_gemm(&match, &reference, call->err);
        weigh_scores(call, head, scores, scores + queries * keys);
        ok = ok && ir_gemm(&mix, &reference, call->err);
    }
    free(scores);
    return ok;
}
