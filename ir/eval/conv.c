/* conv and conv_transpose, as a matrix product for each image and group. */
#include "ir/eval/family.h"
#include "ir/eval/gemm.h"
#include "ir/eval/window.h"

#include <stdlib.h>

enum { PATCH_FLOATS = 1 << 20 };

/* Moves between an image and its patches, which hold for each of `depth` taps what it meets at
 * `count` places from `first` on. Going back adds them to the image. */
static inline __attribute__((always_inline)) void move_patches(const struct ir_windows *window,
                                                               float *image, float *patches,
                                                               int64_t depth, int64_t first,
                                                               int64_t count, bool back)
{
    const struct ir_window_axis *a = window->at;
    int64_t area = a[1].taps * a[2].taps, volume = a[0].taps * area;
    for (int64_t tap = 0; tap < depth; tap++) {
        struct ir_range inside = ir_window_places(&a[2], tap % a[2].taps);
        int64_t left = ir_window_index(&a[2], 0, tap % a[2].taps);
        for (int64_t at = first; at < first + count;) {
            int64_t line = at / a[2].places, column = at % a[2].places;
            int64_t end = ir_min(a[2].places, column + first + count - at);
            int64_t z = ir_window_index(&a[0], line / a[1].places, tap % volume / area);
            int64_t y = ir_window_index(&a[1], line % a[1].places, tap % area / a[2].taps);
            bool meets = z >= 0 && z < a[0].image && y >= 0 && y < a[1].image;
            int64_t row =
                meets ? ((tap / volume * a[0].image + z) * a[1].image + y) * a[2].image + left : 0;
            if (!back)
                memset(patches, 0, (size_t)(end - column) * sizeof *patches);
            for (int64_t i = ir_max(column, inside.first); meets && i < ir_min(end, inside.end);
                 i++) {
                if (back)
                    image[row + i * a[2].stride] += patches[i - column];
                else
                    patches[i - column] = image[row + i * a[2].stride];
            }
            patches += end - column;
            at += end - column;
        }
    }
}

static int64_t channel_size(const struct ir_type *type)
{
    return ir_type_span(type, 2, type->rank);
}

/* Completes `p`, whose b is one group's input, a band of output positions at a time. */
static bool multiply_patches(const struct ir_eval_call *call, const struct ir_windows *window,
                             struct ir_product p, const struct ir_arithmetic *arithmetic)
{
    int64_t image_count = call->operands[1].type.dims[1] * channel_size(&call->operands[0].type);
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
        move_patches(window, image, patches, p.depth, first, p.columns, false);
        ok = ir_gemm(&p, arithmetic, call->err);
        p.out += p.columns;
    }
    free(image);
    return ok;
}

static bool is_pointwise(const struct ir_windows *window)
{
    for (const struct ir_window_axis *a = window->at; a < window->at + 3; a++)
        if (a->taps > 1 || a->stride > 1 || a->before || a->after)
            return false;
    return true;
}

bool ir_eval_conv(const struct ir_eval_call *call)
{
    static const struct ir_arithmetic unlimited;
    const struct ir_op *op = call->op;
    const struct ir_tensor *x = &call->operands[0], *w = &call->operands[1];
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    struct ir_windows window = ir_windows_of(call->op, &x->type, &w->type);
    int64_t groups = op->attrs->conv.groups;
    struct ir_product p = {
        .rows = w->type.dims[0] / groups,
        .columns = channel_size(op->type),
        .depth = ir_type_span(&w->type, 1, w->type.rank),
        .out_stride = channel_size(op->type),
    };
    /* The engine's limit is reported only where there is something to add up. */
    const struct ir_arithmetic *arithmetic = p.depth > 1 ? call->arithmetic : &unlimited;
    for (int64_t i = 0; i < x->type.dims[0] * groups; i++) {
        p.a = ir_matrix_at(w, i % groups * p.rows * p.depth, false);
        p.b = ir_matrix_at(x, i * w->type.dims[1] * channel_size(&x->type), false);
        p.out = ir_tensor_address(call->out, i * p.rows * p.columns);
        if (is_pointwise(&window) ? !ir_gemm(&p, arithmetic, call->err)
                                  : !multiply_patches(call, &window, p, arithmetic))
            return false;
    }
    ir_eval_add_bias(call, 1);
    return true;
}

bool ir_eval_conv_transpose(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0], *w = &call->operands[1];
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    memset(call->out->data, 0, ir_tensor_bytes(call->out));
    struct ir_windows window = ir_windows_of(call->op, &x->type, &w->type);
    int64_t groups = call->op->attrs->conv.groups;
    int64_t image_count = w->type.dims[1] * channel_size(call->op->type);
    struct ir_product p = {
        .rows = ir_type_span(&w->type, 1, w->type.rank),
        .columns = channel_size(&x->type),
        .depth = w->type.dims[0] / groups,
        .out_stride = channel_size(&x->type),
    };
    p.out = calloc((size_t)p.rows, (size_t)p.columns * sizeof *p.out);
    bool ok = p.out || ir_fail_memory(call->err);
    for (int64_t i = 0; ok && i < x->type.dims[0] * groups; i++) {
        p.a = ir_matrix_at(w, i % groups * p.depth * p.rows, true);
        p.b = ir_matrix_at(x, i * p.depth * p.columns, false);
        ok = ir_gemm(&p, call->arithmetic, call->err);
        move_patches(&window, ir_tensor_address(call->out, i * image_count), p.out, p.rows, 0,
                     p.columns, true);
    }
    free(p.out);
    ir_eval_add_bias(call, 1);
    return ok;
}
