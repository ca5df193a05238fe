/* Rewrites ops whose particular shape or operands break a rule of the target, one function to a
 * rule. Each rewrite computes the same values from ops that keep the rule. */
#include "passes/common/derive.h"
#include "passes/common/pieces.h"
#include "passes/common/rank.h"
#include "passes/pass.h"

/* slice-offset: up to M3, a slice from inside the last axis turns magnitudes above 4094 into
 * infinity. A slice of any other axis does not. */
static struct ir_op *legalize_slice(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    union ir_attrs attrs = *op->attrs; /* A strided slice's start with a slice's. */
    int rank = op->type->rank;
    if (attrs.slice.axis != rank - 1 || attrs.slice.start == 0 ||
        !pass_obeys(cx, IR_RULE_SLICE_OFFSET))
        return NULL;
    struct ir_op *x = ir_operand(op, 0);
    x = rank == 1 ? ir_reshape(b, x, IR_INTS(-1, 1)) : ir_swap_axes(b, x, -2, -1);
    attrs.slice.axis = x->type->rank - 2;
    x = ir_build(b, op->opcode, &x, 1, &attrs);
    return rank == 1 ? ir_reshape(b, x, IR_INTS(attrs.slice.size)) : ir_swap_axes(b, x, -2, -1);
}

/* pad-axes: only the last two axes can be padded. MIL pads no bools. */
static struct ir_op *legalize_pad(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    union ir_attrs rest = *op->attrs;
    if (x->type->dtype == IR_BOOL) {
        x = ir_cast(cx->b, x, IR_F16);
        rest.pad.value = rest.pad.value != 0;
        return ir_cast(cx->b, ir_build(cx->b, IR_PAD, &x, 1, &rest), IR_BOOL);
    }
    if (!pass_in_kernel(op) || !pass_obeys(cx, IR_RULE_PAD_AXES))
        return NULL;
    int64_t *pair = rest.pad.pad.at;
    for (int axis = 0; axis < op->type->rank - 2; axis++, pair += 2) {
        x = pass_pad_axis(cx, x, axis, pair[0], pair[1], rest.pad.value);
        pair[0] = pair[1] = 0;
    }
    if (x == ir_operand(op, 0))
        return NULL;
    return x->type == op->type ? x : ir_build(cx->b, IR_PAD, &x, 1, &rest);
}

static struct ir_op *conv_like(struct ir_builder *b, const union ir_attrs *attrs, struct ir_op *x,
                               struct ir_op *w, struct ir_op *bias)
{
    return ir_build(b, IR_CONV, (struct ir_op *[]){x, w, bias}, bias ? 3 : 2, attrs);
}

/* kernel-size: a large kernel is the sum of its parts, each on the input shifted to match. With
 * the padding made explicit, no kernel is taller than its input either. */
static struct ir_op *split_kernel(struct pass_context *cx, struct ir_op *op, int axis, int64_t most)
{
    struct ir_op *x = ir_operand(op, 0), *w = ir_operand(op, 1), *sum = NULL;
    union ir_attrs attrs = *op->attrs;
    int64_t *pair = &attrs.conv.pad.at[axis == 2 ? 0 : 2];
    x = ir_pad(cx->b, x, axis, pair[0], pair[1], 0);
    pair[0] = pair[1] = 0;

    int64_t taps = w->type->dims[axis], dilation = attrs.conv.dilations.at[axis - 2];
    int64_t travel = (op->type->dims[axis] - 1) * attrs.conv.strides.at[axis - 2];
    for (int64_t first = 0; first < taps; first += most) {
        int64_t count = taps - first < most ? taps - first : most;
        struct ir_op *window =
            ir_slice(cx->b, x, axis, first * dilation, travel + (count - 1) * dilation + 1);
        struct ir_op *term = conv_like(cx->b, &attrs, window, pass_cut(cx, w, axis, first, count),
                                       sum ? NULL : ir_operand(op, 2));
        sum = sum ? ir_binary(cx->b, IR_ADD, sum, term) : term;
    }
    return sum;
}

/* runtime-weight-batch: a conv whose weight is no constant needs a batch of 1. */
static struct ir_op *unbatch_conv(struct pass_context *cx, struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *w = ir_operand(op, 1), *bias = ir_operand(op, 2);
    const int64_t *in = x->type->dims, *out = op->type->dims, *pad = op->attrs->conv.pad.at;
    bool rows_apart = (w->type->rank == 2 || w->type->dims[2] == 1) && pad[0] + pad[1] == 0 &&
                      op->attrs->conv.strides.at[0] == 1;
    if (rows_apart && in[0] * in[2] <= ir_target_max_axis(cx->target)) {
        x = ir_reshape(b, ir_swap_axes(b, x, 0, 1), IR_INTS(1, in[1], in[0] * in[2], in[3]));
        x = ir_reshape(b, conv_like(b, op->attrs, x, w, bias),
                       IR_INTS(out[1], out[0], out[2], out[3]));
        return ir_swap_axes(b, x, 0, 1);
    }
    struct ir_op **items = pass_alloc_ops(cx, (size_t)in[0]);
    if (!items)
        return cx->graph->poison;
    for (int64_t i = 0; i < in[0]; i++)
        items[i] = conv_like(b, op->attrs, ir_slice(b, x, 0, i, 1), w, bias);
    return pass_concat_by_padding(cx, items, (int)in[0], 0);
}

static struct ir_op *legalize_conv(struct pass_context *cx, struct ir_op *op)
{
    const struct ir_type *x = ir_operand(op, 0)->type, *w = ir_operand(op, 1)->type;
    if (w->rank == 4 && pass_obeys(cx, IR_RULE_KERNEL_SIZE)) {
        if (w->dims[3] > ir_target_max_kernel_width(cx->target))
            return split_kernel(cx, op, 3, ir_target_max_kernel_width(cx->target));
        if (w->dims[2] > IR_MAX_KERNEL_HEIGHT || w->dims[2] > x->dims[2])
            return split_kernel(cx, op, 2, IR_MAX_KERNEL_HEIGHT);
    }
    if (x->dims[0] > 1 && !ir_is_static(ir_operand(op, 1)) &&
        pass_obeys(cx, IR_RULE_RUNTIME_WEIGHT_BATCH))
        return unbatch_conv(cx, op);
    return NULL;
}

/* An operand of a matmul with its batch axes broadcast to the result's, and merged into one. */
static struct ir_op *merge_batch(struct pass_context *cx, struct ir_op *x, const struct ir_type *to)
{
    int rank = x->type->rank;
    int64_t rows = x->type->dims[rank - 2], columns = x->type->dims[rank - 1];
    if (ir_type_count(x->type) > rows * columns &&
        ir_type_span(x->type, 0, rank - 2) < ir_type_span(to, 0, to->rank - 2)) {
        struct ir_ints shape = {.count = to->rank}, reps = shape;
        for (int i = 0; i < to->rank; i++) {
            shape.at[i] = i < to->rank - rank ? 1 : x->type->dims[i - (to->rank - rank)];
            reps.at[i] = i < to->rank - 2 ? to->dims[i] / shape.at[i] : 1;
        }
        x = pass_derive(cx, ir_reshape(cx->b, x, shape));
        x = pass_derive(cx, ir_build(cx->b, IR_TILE, &x, 1, &(union ir_attrs){.tile = {reps}}));
    }
    return pass_derive(cx, ir_reshape(cx->b, x, IR_INTS(-1, rows, columns)));
}

/* rank-limit: the engine multiplies matrices of rank 2 to 4. */
static struct ir_op *legalize_matmul(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0), *y = ir_operand(op, 1);
    if (x->type->rank == 1) {
        x = pass_derive(cx, ir_reshape(cx->b, x, IR_INTS(1, -1)));
    } else if (y->type->rank == 1) {
        y = pass_derive(cx, ir_reshape(cx->b, y, IR_INTS(-1, 1)));
    } else if (op->type->rank > IR_MAX_PRODUCT_RANK && pass_in_kernel(op) &&
               pass_obeys(cx, IR_RULE_RANK_LIMIT)) {
        x = merge_batch(cx, x, op->type);
        y = merge_batch(cx, y, op->type);
    } else {
        return NULL;
    }
    return ir_reshape(cx->b, ir_build_like(cx->b, op, (struct ir_op *[]){x, y}),
                      ir_shape_of(op->type));
}

static bool feeds_reshape(const struct ir_op *op)
{
    ir_for_each_use (use, op)
        if (use->user->opcode == IR_RESHAPE && use->user->region == op->region)
            return true;
    return false;
}

/* reshape-scale: on M1 and M2, a long [1, D, 1, 1] scale between two reshapes can fail to
 * compile. The scale is applied with D off the channel axis. */
static struct ir_op *move_scale(struct pass_context *cx, struct ir_op *op, struct ir_op *x,
                                struct ir_op *scale)
{
    const struct ir_type *type = scale->type;
    if (x->opcode != IR_RESHAPE || x->region != op->region || type->rank != 4 ||
        type->dims[1] < IR_FIRST_FAULTY_SCALE || ir_type_count(type) != type->dims[1] ||
        !feeds_reshape(op) || !pass_obeys(cx, IR_RULE_RESHAPE_SCALE))
        return NULL;
    int rank = op->type->rank, channels = rank - 3;
    const int64_t *dims = op->type->dims;
    int axis = dims[rank - 2] == 1 && dims[rank - 1] > 1 ? rank - 2 : rank - 1;
    struct ir_ints shape = {.count = rank};
    for (int i = 0, own = x->type->rank - rank; i < rank; i++, own++)
        shape.at[i] = own < 0 ? 1 : x->type->dims[own];
    x = ir_swap_axes(cx->b, ir_reshape(cx->b, x, shape), channels, axis);
    x = ir_binary(cx->b, IR_MUL, x, pass_along_axis(cx, scale, rank, axis));
    return ir_swap_axes(cx->b, x, channels, axis);
}

/* round-scale: floor, ceil and round drop a multiplication by a scalar that follows them. */
static struct ir_op *widen_scale(struct pass_context *cx, struct ir_op *x, struct ir_op *factor)
{
    struct ir_builder *b = cx->b;
    int axis = x->type->rank - 1;
    while (axis >= 0 && x->type->dims[axis] == 1)
        axis--;
    if (axis < 0 || factor->type->rank > x->type->rank)
        return ir_binary(b, IR_MUL, ir_binary(b, IR_MAXIMUM, x, x), factor);
    factor = pass_along_axis(cx, factor, 1, 0);
    union ir_attrs repeats = {.tile = {IR_INTS(x->type->dims[axis])}};
    factor = pass_derive(cx, ir_build(b, IR_TILE, &factor, 1, &repeats));
    return ir_binary(b, IR_MUL, x, pass_along_axis(cx, factor, x->type->rank, axis));
}

static bool drops_scale(const struct pass_context *cx, const struct ir_op *op,
                        const struct ir_op *x)
{
    return (x->opcode == IR_FLOOR || x->opcode == IR_CEIL || x->opcode == IR_ROUND) &&
           x->region == op->region && pass_obeys(cx, IR_RULE_ROUND_SCALE);
}

static struct ir_op *legalize_mul(struct pass_context *cx, struct ir_op *op, int index)
{
    struct ir_op *x = ir_operand(op, index), *factor = ir_operand(op, 1 - index);
    if (!ir_is_static(factor))
        return NULL;
    double number;
    /* zero-scale: a reduction times a constant 0 fails to compile. */
    if (ir_opcode_is(x->opcode, IR_OP_REDUCES) && ir_is_splat(factor, &number) && number == 0 &&
        pass_obeys(cx, IR_RULE_ZERO_SCALE))
        return ir_binary(cx->b, IR_ADD, ir_binary(cx->b, IR_SUB, x, x), factor);
    if (drops_scale(cx, op, x) && ir_type_count(factor->type) == 1)
        return widen_scale(cx, x, factor);
    return move_scale(cx, op, x, factor);
}

/* axis-limit: a long axis that lies only between two reshapes is not worth tiles. */
static struct ir_op *legalize_reshape(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *inner = pass_inner(op, 0, IR_RESHAPE);
    for (int i = 0; inner && i < inner->type->rank; i++)
        if (inner->type->dims[i] > ir_target_max_axis(cx->target))
            return ir_reshape(cx->b, ir_operand(inner, 0), ir_shape_of(op->type));
    return NULL;
}

static struct ir_op *legalize(struct pass_context *cx, struct ir_op *op)
{
    if (!ir_region_is_program(op->region))
        return NULL;
    struct ir_op *lower = cx->graph->census.highest_rank > IR_MAX_ENGINE_RANK && pass_in_kernel(op)
                              ? pass_lower_rank(cx, op)
                              : NULL;
    if (lower)
        return lower;
    /* MIL itself limits these two, so host blocks need them as well. */
    if (op->opcode == IR_PAD)
        return legalize_pad(cx, op);
    if (op->opcode == IR_MATMUL)
        return legalize_matmul(cx, op);
    if (!pass_in_kernel(op))
        return NULL;
    if (op->opcode == IR_SLICE || op->opcode == IR_STRIDED_SLICE)
        return legalize_slice(cx, op);
    if (op->opcode == IR_CONV)
        return legalize_conv(cx, op);
    if (op->opcode == IR_RESHAPE)
        return legalize_reshape(cx, op);
    if (op->opcode == IR_NEG && drops_scale(cx, op, ir_operand(op, 0))) /* MIL has only mul. */
        return ir_with_number(cx->b, IR_MUL, ir_operand(op, 0), -1);
    if (op->opcode != IR_MUL)
        return NULL;
    struct ir_op *legal = legalize_mul(cx, op, 0);
    return legal ? legal : legalize_mul(cx, op, 1);
}

const struct pass pass_legalize = {"legalize",
                                   "Rewrites ops whose shapes or operands the target refuses.",
                                   .required = true, .rewrite = legalize};
