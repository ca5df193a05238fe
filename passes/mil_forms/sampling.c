/* Resizes and grid sampling in any mode. */
#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "ir/eval/resize.h"
#include "ir/mil/forms.h"
#include "passes/common/derive.h"
#include "passes/mil_forms/forms.h"

#define GRID_CUBIC_A (-0.75)

/* Resizes one axis of x, as its taps say. */
typedef struct ir_op *axis_resizer(struct pass_context *cx, struct ir_op *x, int axis,
                                   const struct ir_taps *taps);

static struct ir_op *resize_each_axis(struct pass_context *cx, const struct ir_op *op,
                                      struct ir_op *x, axis_resizer *resize)
{
    for (int side = 1; side >= 0 && x != cx->graph->poison; side--) {
        int axis = op->type->rank - 2 + side;
        if (!ir_resize_changes(op->attrs, side, x->type->dims[axis]))
            continue;
        struct ir_taps taps;
        struct ir_error err;
        if (!ir_resize_taps(op->attrs, side, x->type->dims[axis], &taps, &err))
            return ir_compose_refuse(cx->b, "%s", err.message);
        x = resize(cx, x, axis, &taps);
        ir_taps_fini(&taps);
    }
    return x;
}

static struct ir_op *by_product(struct pass_context *cx, struct ir_op *x, int axis,
                                const struct ir_taps *taps)
{
    struct ir_type type = {x->type->dtype, 2, {x->type->dims[axis], taps->count}};
    if (type.dims[0] > MIL_MAX_RESIZE_MATRIX_ENTRIES / taps->count)
        return ir_compose_refuse(cx->b,
                                 "in a kernel this 'resize' needs a matrix of %s, which is too "
                                 "large; move it to a 'host' block",
                                 ir_spell_type(&type).text);
    void *matrix = pass_alloc(cx, 1, ir_type_bytes(&type));
    if (!matrix)
        return cx->graph->poison;
    for (int64_t i = 0; i < taps->count * taps->width; i++) {
        int64_t at = taps->indices[i] * taps->count + i / taps->width;
        ir_store_element(type.dtype, matrix, at,
                         ir_load_element(type.dtype, matrix, at) + taps->weights[i]);
    }
    x = ir_swap_axes(cx->b, x, axis, -1);
    x = ir_matmul(cx->b, x, ir_constant(cx->b, &type, matrix), false, false);
    return ir_swap_axes(cx->b, x, axis, -1);
}

static struct ir_op *by_gather(struct pass_context *cx, struct ir_op *x, int axis,
                               const struct ir_taps *taps)
{
    struct ir_builder *b = cx->b;
    struct ir_ints shape = ir_shape_of(x->type);
    shape.at[axis] = taps->count;
    struct ir_op *ids =
        ir_constant(b, &(struct ir_type){IR_I32, 2, {taps->count, taps->width}}, taps->indices);
    x = ir_reshape(b, x, IR_INTS(ir_type_span(x->type, 0, axis), x->type->dims[axis], -1));
    x = ir_build(b, IR_GATHER, (struct ir_op *[]){x, ids}, 2, &(union ir_attrs){.gather = {1}});
    if (taps->width > 1) {
        struct ir_op *weights = ir_constant(
            b, &(struct ir_type){IR_F32, 3, {taps->count, taps->width, 1}}, taps->weights);
        weights = pass_derive(cx, ir_cast(b, weights, x->type->dtype));
        x = ir_reduce(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, x, weights), 2);
    }
    return ir_reshape(b, x, shape);
}

/* A kernel has no gather. Its products overflow from 32768, so they work on halves. */
struct ir_op *pass_expand_resize(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    if (!pass_in_kernel(op))
        return resize_each_axis(cx, op, x, by_gather);
    if (!ir_dtype_is_float(op->type->dtype))
        x = ir_cast(b, x, IR_F16);
    x = resize_each_axis(cx, op, ir_with_number(b, IR_MUL, x, 0.5), by_product);
    return ir_cast(b, ir_with_number(b, IR_MUL, x, 2), op->type->dtype);
}

/* The elements that each point of a grid reads, and their weights: both [N, points, taps]. */
struct taps {
    struct ir_op *indices, *weights;
};

static struct ir_op *reflect(struct ir_builder *b, const struct ir_op *op, struct ir_op *place,
                             double size)
{
    bool aligned = op->attrs->grid_sample.align_corners;
    double edge = aligned ? 0 : -0.5, span = size - aligned;
    if (op->attrs->grid_sample.padding != IR_GRID_REFLECTION || span == 0)
        return place;
    place = ir_with_number(b, IR_MOD, ir_with_number(b, IR_SUB, place, edge), 2 * span);
    return ir_affine(b, ir_unary(b, IR_ABS, ir_with_number(b, IR_SUB, place, span)), -1,
                     edge + span);
}

static struct ir_op *cubic_weights(struct ir_builder *b, struct ir_op *distance)
{
    const double a = GRID_CUBIC_A;
    struct ir_op *square = ir_binary(b, IR_MUL, distance, distance);
    struct ir_op *near = ir_binary(b, IR_MUL, square, ir_affine(b, distance, a + 2, -a - 3));
    struct ir_op *far = ir_binary(b, IR_MUL, square, ir_affine(b, distance, a, -5 * a));
    near = ir_with_number(b, IR_ADD, near, 1);
    far = ir_binary(b, IR_ADD, far, ir_affine(b, distance, 8 * a, -4 * a));
    return ir_select(b, ir_with_number(b, IR_LESS, distance, 1), near, far);
}

static struct taps axis_taps(struct ir_builder *b, const struct ir_op *op, struct ir_op *coordinate,
                             double size)
{
    static const float offsets[] = {0, 1, -1, 2};
    int mode = op->attrs->grid_sample.mode;
    struct ir_op *place =
        ir_affine(b, coordinate, (size - op->attrs->grid_sample.align_corners) / 2, (size - 1) / 2);
    struct ir_op *at, *weights;
    if (mode == IR_NEAREST) {
        at = ir_unary(b, IR_ROUND, reflect(b, op, place, size));
        weights = ir_filled(b, IR_F32, ir_shape_of(at->type), 1);
    } else {
        struct ir_op *around =
            ir_constant(b, &(struct ir_type){IR_F32, 1, {mode == IR_BICUBIC ? 4 : 2}}, offsets);
        at = ir_binary(b, IR_ADD, ir_unary(b, IR_FLOOR, place), around);
        struct ir_op *distance = ir_unary(b, IR_ABS, ir_binary(b, IR_SUB, at, place));
        weights = mode == IR_BICUBIC ? cubic_weights(b, distance) : ir_affine(b, distance, -1, 1);
        at = reflect(b, op, at, size);
    }
    struct ir_op *inside = ir_clip(b, at, 0, size - 1);
    if (op->attrs->grid_sample.padding == IR_GRID_ZEROS)
        weights =
            ir_binary(b, IR_MUL, weights, ir_cast(b, ir_binary(b, IR_EQUAL, inside, at), IR_F32));
    return (struct taps){ir_cast(b, inside, IR_I32), weights};
}

/* Each tap of `outer` with each of `inner`. */
static struct ir_op *pair_up(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *outer,
                             struct ir_op *inner)
{
    const int64_t *dims = inner->type->dims;
    outer = ir_expand_dims(b, outer, IR_INTS(3));
    return ir_reshape(b, ir_binary(b, opcode, outer, ir_expand_dims(b, inner, IR_INTS(2))),
                      IR_INTS(dims[0], dims[1], -1));
}

struct ir_op *pass_expand_grid_sample(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0);
    int rank = op->type->rank;
    int64_t batch = op->type->dims[0], channels = op->type->dims[1];
    struct ir_op *grid =
        ir_reshape(b, ir_cast(b, ir_operand(op, 1), IR_F32), IR_INTS(batch, -1, rank - 2));
    struct taps all = {0};
    for (int axis = 2; axis < rank; axis++) {
        double size = (double)x->type->dims[axis];
        struct taps more = axis_taps(b, op, ir_slice(b, grid, 2, rank - 1 - axis, 1), size);
        if (axis > 2) {
            more.indices =
                pair_up(b, IR_ADD, ir_with_number(b, IR_MUL, all.indices, size), more.indices);
            more.weights = pair_up(b, IR_MUL, all.weights, more.weights);
        }
        all = more;
    }
    x = ir_swap_axes(b, ir_reshape(b, x, IR_INTS(batch, channels, -1)), 1, 2);
    struct ir_op *ids = ir_expand_dims(b, all.indices, IR_INTS(3));
    x = ir_build(b, IR_GATHER_ND, (struct ir_op *[]){x, ids}, 2,
                 &(union ir_attrs){.gather_nd = {1}});
    struct ir_op *weights = ir_cast(b, ir_expand_dims(b, all.weights, IR_INTS(2)), op->type->dtype);
    x = ir_reshape(b, ir_matmul(b, weights, x, false, false), IR_INTS(batch, -1, channels));
    return ir_reshape(b, ir_swap_axes(b, x, 1, 2), ir_shape_of(op->type));
}
