/* The ops that sample their input, in terms of products and gathers. */
#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "ir/eval/resize.h"
#include "ir/eval/window.h"
#include "passes/grad/rules.h"

#include <stdlib.h>

/* Up to this size the weights of an axis are a matrix, so that the engine can apply them. */
enum { MAX_MATRIX_ELEMENTS = 1 << 18 };

static struct ir_op *gather(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                            struct ir_op *ids, int axis)
{
    return ir_build(b, opcode, (struct ir_op *[]){x, ids}, 2, &(union ir_attrs){.gather = {axis}});
}

struct ir_op *grad_expand_max_pool(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    struct ir_ints flat = IR_INTS(op->type->dims[0], op->type->dims[1], -1);
    struct ir_op *ids = ir_reshape(b, ir_build(b, IR_ARGMAX_POOL, &x, 1, op->attrs), flat);
    return ir_reshape(b, gather(b, IR_GATHER_ALONG_AXIS, ir_reshape(b, x, flat), ids, 2),
                      ir_shape_of(op->type));
}

static struct ir_op *floats(struct pass_context *cx, struct ir_type type, const float *values)
{
    int64_t count = ir_type_count(&type);
    void *data = pass_alloc(cx, (size_t)count, sizeof(float));
    for (int64_t i = 0; data && i < count; i++)
        ir_store_element(type.dtype, data, i, values[i]);
    return data ? ir_constant(cx->b, &type, data) : cx->graph->poison;
}

/* Along the middle axis of three. */
static struct ir_op *apply_taps(struct pass_context *cx, struct ir_op *x,
                                const struct ir_taps *taps)
{
    struct ir_builder *b = cx->b;
    int64_t size = x->type->dims[1];
    if (size * taps->count > MAX_MATRIX_ELEMENTS) {
        x = gather(
            b, IR_GATHER, x,
            ir_constant(b, &(struct ir_type){IR_I32, 2, {taps->count, taps->width}}, taps->indices),
            1);
        x = ir_binary(b, IR_MUL, x,
                      floats(cx, (struct ir_type){x->type->dtype, 3, {taps->count, taps->width, 1}},
                             taps->weights));
        return ir_reduce(b, IR_REDUCE_SUM, x, 2);
    }
    float *weights = pass_alloc(cx, (size_t)(size * taps->count), sizeof *weights);
    if (!weights)
        return b->graph->poison;
    for (int64_t i = 0; i < taps->count * taps->width; i++)
        weights[i / taps->width * size + taps->indices[i]] += taps->weights[i];
    struct ir_op *matrix =
        floats(cx, (struct ir_type){x->type->dtype, 2, {taps->count, size}}, weights);
    if (x->type->dims[2] > 1)
        return ir_matmul(b, matrix, x, false, false);
    return ir_matmul(b, ir_reshape(b, x, IR_INTS(-1, size)), matrix, false, true);
}

static void set_mean_taps(const struct ir_window_axis *a, bool count_pad, struct ir_taps *taps)
{
    for (int64_t place = 0; place < a->places; place++) {
        struct ir_range met = ir_window_taps(a, place);
        for (int64_t tap = met.first; tap < met.end; tap++) {
            taps->indices[place * a->taps + tap] = (int32_t)ir_window_index(a, place, tap);
            taps->weights[place * a->taps + tap] =
                1 / (float)ir_window_counted(a, place, count_pad);
        }
    }
}

static bool changes_axis(const struct ir_op *op, int axis)
{
    const struct ir_type *x = ir_operand(op, 0)->type;
    int side = axis - (x->rank - 2);
    if (op->opcode == IR_RESIZE)
        return side >= 0 && ir_resize_changes(op->attrs, side, x->dims[axis]);
    if (op->opcode == IR_AVG_POOL)
        return axis >= 2;
    if (op->opcode == IR_STRIDED_SLICE)
        return axis == op->attrs->strided_slice.axis;
    return x->dims[axis] != op->type->dims[axis];
}

/* What the op reads along an axis that it changes. False when memory runs out. */
static bool find_taps(const struct ir_op *op, int axis, struct ir_taps *taps)
{
    const struct ir_type *x = ir_operand(op, 0)->type;
    const union ir_attrs *attrs = op->attrs;
    struct ir_error err;
    if (op->opcode == IR_RESIZE)
        return ir_resize_taps(attrs, axis - (x->rank - 2), x->dims[axis], taps, &err);

    taps->count = op->type->dims[axis];
    taps->width = op->opcode == IR_AVG_POOL ? attrs->pool.window.at[axis - 2] : 1;
    taps->indices = calloc((size_t)taps->count, (size_t)taps->width * sizeof *taps->indices);
    taps->weights = calloc((size_t)taps->count, (size_t)taps->width * sizeof *taps->weights);
    if (!taps->indices || !taps->weights)
        return false;
    if (op->opcode == IR_AVG_POOL) {
        struct ir_windows windows = ir_windows_of(op, x, NULL);
        set_mean_taps(&windows.at[axis + 3 - x->rank], attrs->pool.count_pad, taps);
        return true;
    }
    for (int64_t i = 0; i < taps->count; i++) {
        taps->weights[i] = 1;
        taps->indices[i] =
            (int32_t)(op->opcode == IR_PAD_BORDER
                          ? ir_border_source(attrs, axis, x->dims[axis], i)
                          : attrs->strided_slice.start + i * attrs->strided_slice.step);
    }
    return true;
}

/* Each of these ops is linear, and works on one axis after another. */
struct ir_op *grad_expand_separable(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    const struct ir_type *before = x->type;
    for (int axis = 0; axis < before->rank && x != cx->graph->poison; axis++) {
        if (!changes_axis(op, axis))
            continue;
        struct ir_taps taps;
        if (!find_taps(op, axis, &taps))
            pass_out_of_memory(cx);
        else
            x = apply_taps(
                cx,
                ir_reshape(cx->b, x,
                           IR_INTS(ir_type_span(op->type, 0, axis), before->dims[axis], -1)),
                &taps);
        ir_taps_fini(&taps);
    }
    return ir_reshape(cx->b, x, ir_shape_of(op->type));
}

static struct ir_op *bring_inside(struct ir_builder *b, const union ir_attrs *attrs,
                                  struct ir_op *place, double size)
{
    if (attrs->grid_sample.padding == IR_GRID_ZEROS)
        return place;
    double low = attrs->grid_sample.align_corners ? 0 : -0.5, span = size - 1 - 2 * low;
    if (attrs->grid_sample.padding == IR_GRID_REFLECTION && span > 0) {
        place = ir_with_number(b, IR_MOD, ir_with_number(b, IR_SUB, place, low), 2 * span);
        place = ir_affine(b, ir_unary(b, IR_ABS, ir_with_number(b, IR_SUB, place, span)), -1,
                          low + span);
    }
    return ir_clip(b, place, 0, size - 1);
}

/* ir_cubic_weight with PyTorch's parameter, for distances up to 2. */
static struct ir_op *cubic_weight(struct ir_builder *b, struct ir_op *d)
{
    struct ir_op *square = ir_binary(b, IR_MUL, d, d);
    struct ir_op *near =
        ir_affine(b, ir_binary(b, IR_MUL, ir_affine(b, d, 1.25, -2.25), square), 1, 1);
    struct ir_op *far = ir_binary(b, IR_MUL, ir_affine(b, d, -0.75, 3.75), square);
    far = ir_binary(b, IR_ADD, far, ir_affine(b, d, -6, 3));
    return ir_select(b, ir_with_number(b, IR_GREATER, d, 1), far, near);
}

struct samples {
    struct ir_op *ids, *weights;
};

/* From f32 coordinates of [points, 1, 1] to the elements that they mix, as [points, 1, taps]. */
static struct samples sample_axis(struct ir_builder *b, const union ir_attrs *attrs,
                                  struct ir_op *coordinate, double size)
{
    static const float offsets[] = {-1, 0, 1, 2};
    int mode = attrs->grid_sample.mode;
    struct ir_op *place =
        ir_affine(b, coordinate, (size - attrs->grid_sample.align_corners) / 2, (size - 1) / 2);
    if (mode != IR_BICUBIC)
        place = bring_inside(b, attrs, place, size);
    struct ir_op *index = ir_unary(b, mode == IR_NEAREST ? IR_ROUND : IR_FLOOR, place),
                 *weights = ir_scalar(b, IR_F32, 1);
    if (mode != IR_NEAREST) {
        struct ir_type row = {IR_F32, 1, {mode == IR_BICUBIC ? 4 : 2}};
        index = ir_binary(b, IR_ADD, index, ir_constant(b, &row, offsets + (mode == IR_BILINEAR)));
        /* The distance, with the slope that it has just past a whole place. */
        struct ir_op *d = ir_binary(b, IR_SUB, index, place),
                     *ahead = ir_with_number(b, IR_GREATER, d, 0);
        d = ir_select(b, ahead, d, ir_unary(b, IR_NEG, d));
        weights = mode == IR_BICUBIC ? cubic_weight(b, d) : ir_affine(b, d, -1, 1);
    }
    if (mode == IR_BICUBIC)
        index = bring_inside(b, attrs, index, size);
    struct ir_op *held = ir_clip(b, index, 0, size - 1);
    weights =
        ir_binary(b, IR_MUL, weights, ir_cast(b, ir_binary(b, IR_EQUAL, held, index), IR_F32));
    return (struct samples){ir_cast(b, held, IR_I32), weights};
}

struct ir_op *grad_expand_grid_sample(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    const int64_t *dims = x->type->dims;
    int axes = x->type->rank - 2;
    int64_t points = ir_type_span(op->type, 2, op->type->rank);
    struct ir_op *grid = ir_reshape(b, ir_cast(b, ir_operand(op, 1), IR_F32), IR_INTS(-1, 1, axes));
    struct samples all = {0};
    for (int axis = 0; axis < axes; axis++) {
        double size = (double)dims[2 + axis];
        struct samples next =
            sample_axis(b, op->attrs, ir_slice(b, grid, 2, axes - 1 - axis, 1), size);
        if (axis > 0) {
            next.ids = ir_binary(b, IR_ADD, ir_with_number(b, IR_MUL, all.ids, size), next.ids);
            next.weights = ir_binary(b, IR_MUL, all.weights, next.weights);
        }
        all.ids = ir_reshape(b, next.ids, IR_INTS(dims[0] * points, -1, 1));
        all.weights = ir_reshape(b, next.weights, IR_INTS(dims[0] * points, -1, 1));
    }
    struct ir_op *ids = ir_reshape(b, all.ids, IR_INTS(dims[0], 1, -1));
    ids = ir_broadcast_to(b, ids, IR_INTS(dims[0], dims[1], ir_row_length(ids->type)));
    x = gather(b, IR_GATHER_ALONG_AXIS, ir_reshape(b, x, IR_INTS(dims[0], dims[1], -1)), ids, 2);
    x = ir_reshape(b, x, IR_INTS(dims[0], dims[1], points, -1));
    struct ir_op *weights =
        ir_reshape(b, ir_cast(b, all.weights, op->type->dtype), IR_INTS(dims[0], 1, points, -1));
    return ir_reshape(b, ir_reduce(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, x, weights), 3),
                      ir_shape_of(op->type));
}
