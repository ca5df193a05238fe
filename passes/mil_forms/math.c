/* Elementwise functions and norms. */
#include "ir/compose/math.h"

#include "passes/common/derive.h"
#include "passes/common/stable.h"
#include "passes/mil_forms/forms.h"

static struct ir_op *is_negative(struct ir_builder *b, struct ir_op *x)
{
    return ir_with_number(b, IR_LESS, x, 0);
}

/* Whether flooring and truncating x / y differ, given the remainder that flooring leaves. */
static struct ir_op *floors_further(struct ir_builder *b, const struct ir_op *op,
                                    struct ir_op *rest)
{
    struct ir_op *x = is_negative(b, ir_operand(op, 0)), *y = is_negative(b, ir_operand(op, 1));
    struct ir_op *opposite = ir_binary(b, IR_LOGICAL_XOR, x, y);
    return ir_binary(b, IR_LOGICAL_AND, opposite, ir_with_number(b, IR_NOT_EQUAL, rest, 0));
}

struct ir_op *pass_expand_trunc_div(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *y = ir_operand(op, 1);
    if (op->type->dtype == IR_I32) {
        struct ir_op *step = ir_cast(b, floors_further(b, op, ir_binary(b, IR_MOD, x, y)), IR_I32);
        return ir_binary(b, IR_ADD, ir_binary(b, IR_FLOOR_DIV, x, y), step);
    }
    struct ir_op *quotient = ir_binary(b, IR_DIV, x, y);
    struct ir_op *whole = ir_unary(b, IR_FLOOR, ir_unary(b, IR_ABS, quotient));
    return ir_binary(b, IR_MUL, whole, ir_unary(b, IR_SIGN, quotient));
}

/* The least integer has no magnitude, and a float may not survive having y added. */
struct ir_op *pass_expand_fmod(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *y = ir_operand(op, 1);
    if (op->type->dtype == IR_I32) {
        struct ir_op *rest = ir_binary(b, IR_MOD, x, y), *differs = floors_further(b, op, rest);
        return ir_select(b, differs, ir_binary(b, IR_SUB, rest, y), rest);
    }
    struct ir_op *magnitude = ir_unary(b, IR_ABS, x);
    struct ir_op *rest = ir_binary(b, IR_MOD, magnitude, ir_unary(b, IR_ABS, y));
    return ir_binary(b, IR_MUL, rest, ir_unary(b, IR_SIGN, x));
}

/* log(x + sqrt(x * x + sign)) for x from 1 on, in a form that cannot overflow. */
static struct ir_op *far_area(struct ir_builder *b, struct ir_op *x, double sign)
{
    struct ir_op *ratio = ir_binary(b, IR_DIV, ir_scalar(b, x->type->dtype, sign), x);
    ratio = ir_binary(b, IR_DIV, ratio, x);
    struct ir_op *root = ir_unary(b, IR_SQRT, ir_with_number(b, IR_ADD, ratio, 1));
    struct ir_op *rest = ir_unary(b, IR_LOG, ir_with_number(b, IR_ADD, root, 1));
    return ir_binary(b, IR_ADD, ir_unary(b, IR_LOG, x), rest);
}

/* Near their zeros these two go by way of atanh, since a logarithm would lose the small results. */
struct ir_op *pass_expand_asinh(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *magnitude = ir_unary(b, IR_ABS, x);
    struct ir_op *square = ir_with_number(b, IR_ADD, ir_binary(b, IR_MUL, x, x), 1);
    struct ir_op *near =
        ir_unary(b, IR_ATANH, ir_binary(b, IR_DIV, x, ir_unary(b, IR_SQRT, square)));
    struct ir_op *far = far_area(b, magnitude, 1);
    far = ir_binary(b, IR_MUL, far, ir_unary(b, IR_SIGN, x));
    return ir_select(b, ir_with_number(b, IR_LESS, magnitude, 1), near, far);
}

struct ir_op *pass_expand_acosh(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *x = ir_operand(op, 0), *below = ir_with_number(b, IR_SUB, x, 1);
    struct ir_op *ratio = ir_binary(b, IR_DIV, below, ir_with_number(b, IR_ADD, x, 1));
    struct ir_op *near = ir_unary(b, IR_ATANH, ir_unary(b, IR_SQRT, ratio));
    near = ir_with_number(b, IR_MUL, near, 2);
    struct ir_op *far = far_area(b, x, -1);
    return ir_select(b, ir_with_number(b, IR_LESS, x, 2), near, far);
}

struct ir_op *pass_expand_hard_swish(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    return ir_binary(cx->b, IR_MUL, x, ir_unary(cx->b, IR_HARD_SIGMOID, x));
}

/* decompose knows this pair, and keeps it finite. */
struct ir_op *pass_log_of_softmax(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_op *x = ir_operand(op, 0);
    return ir_unary(cx->b, IR_LOG, ir_build(cx->b, IR_SOFTMAX, &x, 1, op->attrs));
}

static struct ir_op *by_channel(struct pass_context *cx, const struct ir_op *norm,
                                enum ir_opcode opcode, struct ir_op *x, struct ir_op *vector)
{
    if (!vector)
        return x;
    int axis = norm->opcode == IR_BATCH_NORM ? (int)norm->attrs->norm.axis : 1;
    return ir_binary(cx->b, opcode, x, pass_along_axis(cx, vector, norm->type->rank, axis));
}

/* The factor is worked out in f32, which holds any eps. In a kernel, x - mean stays finite by being
 * halved. */
static struct ir_op *expand_batch_norm(struct pass_context *cx, const struct ir_op *op)
{
    struct ir_builder *b = cx->b;
    struct ir_op *factor = pass_derive(cx, ir_cast(b, ir_operand(op, 2), IR_F32));
    factor = pass_derive(cx, ir_with_number(b, IR_ADD, factor, op->attrs->norm.eps));
    factor = pass_derive(cx, ir_unary(b, IR_RSQRT, factor));
    if (ir_operand(op, 3)) {
        struct ir_op *gain = pass_derive(cx, ir_cast(b, ir_operand(op, 3), IR_F32));
        factor = pass_derive(cx, ir_binary(b, IR_MUL, factor, gain));
    }
    struct ir_op *y = ir_operand(op, 0), *mean = ir_operand(op, 1);
    if (pass_in_kernel(op)) {
        y = ir_with_number(b, IR_MUL, y, 0.5);
        mean = pass_derive(cx, ir_with_number(b, IR_MUL, mean, 0.5));
        factor = pass_derive(cx, ir_with_number(b, IR_MUL, factor, 2));
    }
    factor = pass_derive(cx, ir_cast(b, factor, op->type->dtype));
    y = by_channel(cx, op, IR_SUB, y, mean);
    return by_channel(cx, op, IR_ADD, by_channel(cx, op, IR_MUL, y, factor), ir_operand(op, 4));
}

struct ir_op *pass_expand_channel_norm(struct pass_context *cx, const struct ir_op *op)
{
    if (op->opcode == IR_BATCH_NORM)
        return expand_batch_norm(cx, op);
    struct ir_builder *b = cx->b;
    struct ir_op *y = ir_operand(op, 0);
    const int64_t *dims = op->type->dims;
    int64_t area = ir_type_span(op->type, 2, op->type->rank);
    struct ir_op *planes =
        op->opcode == IR_INSTANCE_NORM ? pass_as_planes(cx, y, dims[0], area) : NULL;
    if (planes) {
        struct ir_op *operands[] = {planes, ir_operand(op, 1), ir_operand(op, 2)};
        return ir_reshape(b, ir_build_like(b, op, operands), ir_shape_of(op->type));
    }
    if (op->opcode == IR_GROUP_NORM) {
        y = ir_reshape(b, y, IR_INTS(dims[0], op->attrs->norm.groups, -1));
        union ir_attrs attrs = {.norm = {.axis = 1, .eps = op->attrs->norm.eps}};
        y = ir_build(b, IR_INSTANCE_NORM, &y, 1, &attrs);
    } else {
        y = ir_reshape(b, y, IR_INTS(dims[0], dims[1], area));
        y = ir_norm_over(b, IR_LAYER_NORM, y, NULL, NULL, 2, 3, op->attrs->norm.eps);
    }
    y = by_channel(cx, op, IR_MUL, ir_reshape(b, y, ir_shape_of(op->type)), ir_operand(op, 1));
    return by_channel(cx, op, IR_ADD, y, ir_operand(op, 2));
}
