/* Resizes and grid sampling in any mode. */
#include "ir/compose/layout.h"
#include "ir/compose/math.h"
#include "ir/eval/eval.h"
#include "passes/mil_forms/forms.h"

#include <inttypes.h>

#define MAX_MATRIX_ENTRIES (INT64_C(1) << 26)
#define GRID_CUBIC_A (-0.75)

/* A constant: what the resize makes of each row of `probe`, if that were its height or width. */
static struct ir_op *resize_rows(struct pass_context *cx, const struct ir_op *resize, bool height,
                                 const struct ir_tensor *probe, enum ir_dtype dtype)
{
    union ir_attrs attrs = *resize->attrs;
    struct ir_type type = probe->type;
    type.dims[1] = attrs.resize.sizes.at[!height];
    attrs.resize.sizes = ir_shape_of(&type);
    attrs.resize.scale_w = height ? attrs.resize.scale_h : attrs.resize.scale_w;
    attrs.resize.offset_w = height ? attrs.resize.offset_h : attrs.resize.offset_w;
    attrs.resize.scale_h = attrs.resize.offset_h = 0;
    struct ir_op op = {.opcode = IR_RESIZE, .operand_count = 1, .type = &type, .attrs = &attrs};

    struct ir_tensor rows = {0}, stored = {0};
    struct ir_error err;
    bool ok = ir_eval_op(&op, probe, NULL, &rows, &err) &&
              ir_tensor_convert(&rows, ir_storage_of(dtype), &stored, &err);
    type.dtype = dtype;
    struct ir_op *constant =
        ok ? ir_constant(cx->b, &type, stored.data) : ir_compose_refuse(cx->b, "%s", err.message);
    ir_tensor_release(&stored);
    ir_tensor_release(&rows);
    return constant;
}

static bool changes_axis(const struct ir_op *resize, bool height)
{
    const union ir_attrs *attrs = resize->attrs;
    int axis = resize->type->rank - 1 - height;
    return resize->type->dims[axis] != ir_operand(resize, 0)->type->dims[axis] ||
           (height ? attrs->resize.scale_h : attrs->resize.scale_w) != 0 ||
           (height ? attrs->resize.offset_h : attrs->resize.offset_w) != 0;
}

/* A resize is linear along each axis, so its matrix is what it makes of the identity. */
struct ir_op *pass_resize_by_products(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    for (int height = 0; height < 2 && x != cx->graph->poison; height++) {
        int axis = op->type->rank - 1 - height;
        int64_t from = x->type->dims[axis], to = op->type->dims[axis];
        if (!changes_axis(op, height))
            continue;
        if (from * (from > to ? from : to) > MAX_MATRIX_ENTRIES)
            return ir_compose_refuse(cx->b,
                                     "MIL has no such 'resize', and a matrix from %" PRId64
                                     " to %" PRId64 " entries is too large to stand for it",
                                     from, to);
        float *identity = pass_alloc(cx, (size_t)(from * from), sizeof *identity);
        if (!identity)
            return cx->graph->poison;
        for (int64_t i = 0; i < from; i++)
            identity[i * from + i] = 1;
        struct ir_tensor probe =
            ir_tensor_borrow(&(struct ir_type){IR_F32, 2, {from, from}}, IR_STORE_F32, identity);
        struct ir_op *matrix = resize_rows(cx, op, height, &probe, op->type->dtype);
        x = ir_matmul(cx->b, ir_swap_axes(cx->b, x, axis, -1), matrix, false, false);
        x = ir_swap_axes(cx->b, x, axis, -1);
    }
    return x;
}

/* The indices that it reads are what it makes of 0, 1, 2 and so on. */
static struct ir_op *resize_by_gathers(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    for (int height = 0; height < 2 && x != cx->graph->poison; height++) {
        int axis = op->type->rank - 1 - height;
        int64_t from = x->type->dims[axis];
        if (!changes_axis(op, height))
            continue;
        int32_t *counting = pass_alloc(cx, (size_t)from, sizeof *counting);
        if (!counting)
            return cx->graph->poison;
        for (int32_t i = 0; i < from; i++)
            counting[i] = i;
        struct ir_tensor probe =
            ir_tensor_borrow(&(struct ir_type){IR_I32, 2, {1, from}}, IR_STORE_I32, counting);
        struct ir_op *ids =
            ir_reshape(cx->b, resize_rows(cx, op, height, &probe, IR_I32), IR_INTS(-1));
        x = ir_build(cx->b, IR_GATHER, (struct ir_op *[]){x, ids}, 2,
                     &(union ir_attrs){.gather = {axis}});
    }
    return x;
}

struct ir_op *pass_expand_resize(struct pass_context *cx, const struct ir_op *op)
{
    if (op->attrs->resize.mode == IR_NEAREST && !pass_in_kernel(op))
        return resize_by_gathers(cx, op);
    if (ir_dtype_is_float(op->type->dtype))
        return pass_resize_by_products(cx, op);
    struct ir_op *numbers = ir_cast(cx->b, ir_operand(op, 0), IR_F16);
    return ir_cast(cx->b, ir_build_like(cx->b, op, &numbers), op->type->dtype);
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
