/* conv and conv_transpose, as a matrix product for each image and group. */
#include "ir/eval/family.h"
#include "ir/eval/gemm.h"

#include <stdlib.h>

enum { PATCH_FLOATS = 1 << 20 };

struct window {
    int64_t channels, height, width; /* Of one group's weights. */
};

static struct window window_of(const struct ir_type *w)
{
    bool has_taps = w->rank == 4;
    return (struct window){w->dims[1], has_taps ? w->dims[2] : 1, has_taps ? w->dims[3] : 1};
}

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
    int64_t positions = p.columns, band = ir_min(positions, 16 + PATCH_FLOATS / p.depth);
    float *image = malloc((size_t)(image_count + band * p.depth) * sizeof *image);
    if (!image)
        return ir_fail_memory(call->err);
    float *patches = image + image_count;
    ir_convert(IR_STORE_F32, image, p.b.storage, p.b.data, (size_t)image_count);
    p.b = (struct ir_matrix){.data = patches, .storage = IR_STORE_F32};
    bool ok = true;
    for (int64_t first = 0; ok && first < positions; first += band) {
        p.columns = ir_min(positions - first, band);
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
    struct window window = window_of(&w->type);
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
    ir_eval_add_bias(call, 1);
    return true;
}

/* The reverse of gather_patches: adds what each tap gives at each input position to `image`. */
static void scatter_patches(const struct ir_eval_call *call, const struct window *window,
                            const float *patches, float *image)
{
    const union ir_attrs *attrs = call->op->attrs;
    const int64_t *strides = attrs->conv.strides.at, *dilations = attrs->conv.dilations.at;
    const int64_t *in = call->operands[0].type.dims;
    int64_t height = call->op->type->dims[2], width = call->op->type->dims[3];
    int64_t area = window->height * window->width;
    for (int64_t tap = 0; tap < window->channels * area; tap++) {
        float *plane = image + tap / area * height * width;
        int64_t top = tap % area / window->width * dilations[0] - attrs->conv.pad.at[0];
        int64_t left = tap % window->width * dilations[1] - attrs->conv.pad.at[2];
        for (int64_t i = 0; i < in[2] * in[3]; i++, patches++) {
            int64_t y = top + i / in[3] * strides[0], x = left + i % in[3] * strides[1];
            if (y >= 0 && y < height && x >= 0 && x < width)
                plane[y * width + x] += *patches;
        }
    }
}

bool ir_eval_conv_transpose(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0], *w = &call->operands[1];
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    memset(call->out->data, 0, ir_tensor_bytes(call->out));
    struct window window = window_of(&w->type);
    int64_t groups = call->op->attrs->conv.groups;
    int64_t image_count = window.channels * ir_type_span(call->op->type, 2, 4);
    struct ir_product p = {
        .rows = ir_type_span(&w->type, 1, w->type.rank),
        .columns = ir_type_span(&x->type, 2, 4),
        .depth = w->type.dims[0] / groups,
        .out_stride = ir_type_span(&x->type, 2, 4),
    };
    p.out = calloc((size_t)p.rows, (size_t)p.columns * sizeof *p.out);
    bool ok = p.out || ir_fail_memory(call->err);
    for (int64_t i = 0; ok && i < x->type.dims[0] * groups; i++) {
        p.a = ir_matrix_at(w, i % groups * p.depth * p.rows, true);
        p.b = ir_matrix_at(x, i * p.depth * p.columns, false);
        ok = ir_gemm(&p, call->arithmetic, call->err);
        scatter_patches(call, &window, p.out, ir_tensor_address(call->out, i * image_count));
    }
    free(p.out);
    ir_eval_add_bias(call, 1);
    return ok;
}
