/* matmul, linear, conv and sdpa, as matrix products. */
#include "ir/eval/broadcast.h"
#include "ir/eval/family.h"
#include "ir/eval/gemm.h"

#include <math.h>
#include <stdlib.h>

enum { PATCH_FLOATS = 1 << 20 };

/* Adds the op's third operand, if it has one, along an axis of the result. */
static void add_bias(const struct ir_eval_call *call, int axis)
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
    add_bias(call, op->type->rank - 1);
    return true;
}

struct window {
    int64_t channels, height, width; /* Of one group's weights. */
};

/* Lays out, for each tap of the window, the input that it meets at `count` output positions. */
static void gather_patches(const struct ir_eval_call *call, const struct window *window,
                           const float *image, int64_t first, int64_t count, float *patches)
{
    const union ir_attrs *attrs = call->op->attrs;
    const int64_t *strides = attrs->conv.strides.at, *dilations = attrs->conv.dilations.at;
    int64_t height = call->operands[0].type.dims[2], width = call->operands[0].type.dims[3];
    int64_t out_width = call->op->type->dims[3], area = window->height * window->width;
    for (int64_t tap = 0; tap < window->channels * area; tap++) {
        const float *plane = image + tap / area * height * width;
        int64_t top = tap % area / window->width * dilations[0] - attrs->conv.pad.at[0];
        int64_t left = tap % window->width * dilations[1] - attrs->conv.pad.at[2];
        int64_t row = first / out_width, column = first % out_width;
        for (int64_t i = 0; i < count; i++) {
            int64_t y = top + row * strides[0], x = left + column * strides[1];
            *patches++ = y >= 0 && y < height && x >= 0 && x < width ? plane[y * width + x] : 0;
            if (++column == out_width) {
                column = 0;
                row++;
            }
        }
    }
}

/* Completes `p`, whose b is one group's input, a band of output positions at a time. */
static bool multiply_patches(const struct ir_eval_call *call, const struct window *window,
                             struct ir_product p, const struct ir_arithmetic *arithmetic)
{
    int64_t image_count = window->channels * ir_type_span(&call->operands[0].type, 2, 4);
    int64_t positions = p.columns, band = ir_eval_min(positions, 16 + PATCH_FLOATS / p.depth);
    float *image = malloc((size_t)(image_count + band * p.depth) * sizeof *image);
    if (!image)
        return ir_fail_memory(call->err);
    float *patches = image + image_count;
    ir_convert(IR_STORE_F32, image, p.b.storage, p.b.data, (size_t)image_count);
    p.b = (struct ir_matrix){.data = patches, .storage = IR_STORE_F32};
    bool ok = true;
    for (int64_t first = 0; ok && first < positions; first += band) {
        p.columns = ir_eval_min(positions - first, band);
        gather_patches(call, window, image, first, p.columns, patches);
        ok = ir_gemm(&p, arithmetic, call->err);
        p.out += p.columns;
    }
    free(image);
    return ok;
}

static bool is_pointwise(const union ir_attrs *attrs, const struct window *window)
{
    const int64_t *pad = attrs->conv.pad.at, *strides = attrs->conv.strides.at;
    return window->height * window->width == 1 && strides[0] * strides[1] == 1 &&
           !(pad[0] || pad[1] || pad[2] || pad[3]);
}

bool ir_eval_conv(const struct ir_eval_call *call)
{
    static const struct ir_arithmetic unlimited;
    const struct ir_op *op = call->op;
    const struct ir_tensor *x = &call->operands[0], *w = &call->operands[1];
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    struct window window = {w->type.dims[1], 1, 1};
    if (w->type.rank == 4)
        window = (struct window){w->type.dims[1], w->type.dims[2], w->type.dims[3]};
    int64_t groups = op->attrs->conv.groups;
    struct ir_product p = {
        .rows = w->type.dims[0] / groups,
        .columns = ir_type_span(op->type, 2, 4),
        .depth = ir_type_span(&w->type, 1, w->type.rank),
        .out_stride = ir_type_span(op->type, 2, 4),
    };
    /* The engine's limit is reported only where there is something to add up. */
    const struct ir_arithmetic *arithmetic = p.depth > 1 ? call->arithmetic : &unlimited;
    for (int64_t i = 0; i < x->type.dims[0] * groups; i++) {
        p.a = ir_matrix_at(w, i % groups * p.rows * p.depth, false);
        p.b = ir_matrix_at(x, i * window.channels * ir_type_span(&x->type, 2, 4), false);
        p.out = ir_tensor_address(call->out, i * p.rows * p.columns);
        if (is_pointwise(op->attrs, &window) ? !ir_gemm(&p, arithmetic, call->err)
                                             : !multiply_patches(call, &window, p, arithmetic))
            return false;
    }
    add_bias(call, 1);
    return true;
}

/* Turns one head's scores into weights. `bias` has room for a row. */
static void weigh_scores(const struct ir_eval_call *call, int64_t head, float *scores, float *bias)
{
    struct ir_type all = call->operands[0].type;
    int64_t queries = all.dims[2], keys = call->operands[1].type.dims[2];
    double scale = 1 / sqrt((double)all.dims[3]);
    all.dims[3] = keys;
    for (int64_t i = 0; i < queries; i++, scores += keys) {
        if (call->op->operand_count > 3) {
            struct ir_broadcast_map map = ir_broadcast_map(&call->operands[3].type, &all);
            ir_broadcast_read(&call->operands[3], &map, (head * queries + i) * keys, keys,
                              IR_STORE_F32, bias);
        }
        for (int64_t j = 0; j < keys; j++)
            scores[j] = call->op->attrs->sdpa.causal && j > i
                            ? -INFINITY
                            : (float)(scores[j] * scale + bias[j]);
        ir_softmax_line(scores, keys, 1);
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
