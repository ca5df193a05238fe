/* Folds what scales or shifts each channel of a conv's result into the conv's weight and bias.
 *
 *     (conv(x, w) + b) * s + t  =  conv(x, w * s) + (b * s + t)
 *
 * The new weight and bias are derived, so they follow their sources when those are replaced. They
 * are worked out from the f32 sources where there are any, and rounded once. */
#include "passes/common/derive.h"
#include "passes/pass.h"

#include <math.h>

/* A constant further from 1 than this could take ordinary weights out of fp16's normal range. */
#define MAX_CONSTANT_SCALE 16.0

/* A conv that only the op at the cursor reads, and what is added to it. */
struct affine {
    const struct ir_op *conv;
    struct ir_op *bias; /* NULL if there is none. */
};

static struct ir_op *private_operand(const struct ir_op *op, int index)
{
    struct ir_op *x = ir_operand(op, index);
    return x->region == op->region && ir_has_one_use(x) ? x : NULL;
}

static bool is_per_channel(const struct ir_op *value, const struct ir_op *image)
{
    const struct ir_type *type = value->type;
    int64_t count = ir_type_count(type);
    return ir_is_static(value) && image->type->rank == 4 && type->rank <= 4 &&
           (count == 1 || (type->rank >= 3 && type->dims[type->rank - 3] == count &&
                           count == image->type->dims[1]));
}

static bool is_foldable_conv(const struct ir_op *op)
{
    return op &&
           (op->opcode == IR_CONV ||
            (op->opcode == IR_CONV_TRANSPOSE && op->attrs->conv.groups == 1)) &&
           op->type->rank == 4 && ir_is_static(ir_operand(op, 1)) &&
           (!ir_operand(op, 2) || ir_is_static(ir_operand(op, 2)));
}

static bool match_affine(const struct ir_op *y, struct affine *out)
{
    if (is_foldable_conv(y)) {
        *out = (struct affine){y, ir_operand(y, 2)};
        return true;
    }
    for (int i = 0; y && y->opcode == IR_ADD && i < 2; i++) {
        *out = (struct affine){private_operand(y, i), ir_operand(y, 1 - i)};
        if (is_foldable_conv(out->conv) && out->conv->operand_count == 2 &&
            is_per_channel(out->bias, out->conv))
            return true;
    }
    return false;
}

static struct ir_op *unrounded(struct ir_op *value)
{
    bool narrows = value->opcode == IR_CAST && ir_operand(value, 0)->type->dtype == IR_F32;
    return narrows ? ir_operand(value, 0) : value;
}

static struct ir_op *widened(struct pass_context *cx, struct ir_op *value)
{
    return pass_derive(cx, ir_cast(cx->b, unrounded(value), IR_F32));
}

/* In f32, with one axis. */
static struct ir_op *as_vector(struct pass_context *cx, struct ir_op *value)
{
    if (value->opcode == IR_RESHAPE)
        value = ir_operand(value, 0);
    return pass_along_axis(cx, widened(cx, value), 1, 0);
}

static struct ir_op *derive(struct pass_context *cx, enum ir_opcode opcode, struct ir_op *x,
                            struct ir_op *y)
{
    return pass_derive(cx, ir_binary(cx->b, opcode, x, y));
}

/* Builds (conv + bias) * scale + shift, from f32 vectors of which either may be NULL. */
static struct ir_op *fold(struct pass_context *cx, struct affine old, struct ir_op *scale,
                          struct ir_op *shift)
{
    struct ir_builder *b = cx->b;
    const struct ir_op *conv = old.conv;
    enum ir_dtype dtype = conv->type->dtype;
    struct ir_op *w = ir_operand(conv, 1), *bias = old.bias ? as_vector(cx, old.bias) : NULL;
    if (scale) {
        struct ir_op *factor = pass_along_axis(cx, scale, w->type->rank, conv->opcode != IR_CONV);
        w = pass_derive(cx, ir_cast(b, derive(cx, IR_MUL, widened(cx, w), factor), dtype));
        bias = bias ? derive(cx, IR_MUL, bias, scale) : NULL;
    }
    if (shift)
        bias = bias ? derive(cx, IR_ADD, bias, shift) : shift;
    if (bias)
        bias = pass_derive(cx, ir_cast(b, bias, dtype));

    bool is_operand =
        bias && bias->type->dims[0] == conv->type->dims[1] && !pass_obeys(cx, IR_RULE_CONV_BIAS);
    struct ir_op *operands[] = {ir_operand(conv, 0), w, bias};
    struct ir_op *y = ir_build(b, conv->opcode, operands, is_operand ? 3 : 2, conv->attrs);
    return bias && !is_operand ? ir_binary(b, IR_ADD, y, pass_along_axis(cx, bias, 4, 1)) : y;
}

/* A weight that something else reads would be stored twice. */
static bool can_scale(struct affine affine)
{
    struct ir_op *w = ir_operand(affine.conv, 1);
    return ir_has_one_use(w) && ir_has_one_use(unrounded(w));
}

static bool is_moderate(const struct ir_op *scale)
{
    for (int64_t i = 0; scale->opcode == IR_CONST && i < ir_type_count(scale->type); i++) {
        double size = fabs(ir_load_element(scale->type->dtype, scale->attrs->constant.data, i));
        if (!(size <= MAX_CONSTANT_SCALE && size >= 1 / MAX_CONSTANT_SCALE))
            return false;
    }
    return true;
}

/* One number scales a conv through a reshape too, as it does attention's queries. */
static struct ir_op *fold_scale(struct pass_context *cx, struct ir_op *op, struct ir_op *y,
                                struct ir_op *operand)
{
    if (y->opcode == IR_RESHAPE && ir_type_count(operand->type) == 1)
        y = private_operand(y, 0);
    struct affine affine;
    if (!match_affine(y, &affine) || !is_per_channel(operand, y) || !can_scale(affine) ||
        !is_moderate(operand))
        return NULL;
    pass_remark(cx, op->loc, "the scale is folded into the conv's weight");
    struct ir_op *scale = as_vector(cx, operand);
    if (op->opcode == IR_DIV)
        scale = derive(cx, IR_DIV, ir_scalar(cx->b, IR_F32, 1), scale);
    return ir_reshape(cx->b, fold(cx, affine, scale, NULL), ir_shape_of(op->type));
}

static struct ir_op *fold_shift(struct pass_context *cx, struct ir_op *op, struct ir_op *y,
                                struct ir_op *operand)
{
    struct affine affine;
    /* One tiny or huge number is a guard or a mask, which narrow-types must still see. */
    if (!match_affine(y, &affine) || !is_per_channel(operand, y) ||
        (ir_type_count(operand->type) == 1 && !is_moderate(operand)))
        return NULL;
    if (!affine.bias &&
        (pass_obeys(cx, IR_RULE_CONV_BIAS) || ir_type_count(operand->type) != y->type->dims[1]))
        return NULL;
    pass_remark(cx, op->loc, "the shift is folded into the conv's bias");
    struct ir_op *shift = as_vector(cx, operand);
    if (op->opcode == IR_SUB)
        shift = pass_derive(cx, ir_unary(cx->b, IR_NEG, shift));
    return fold(cx, affine, NULL, shift);
}

static struct ir_op *fold_batch_norm(struct pass_context *cx, struct ir_op *op)
{
    struct affine affine;
    if (op->attrs->norm.axis != 1 || !match_affine(private_operand(op, 0), &affine) ||
        !can_scale(affine))
        return NULL;
    for (int i = 1; i < op->operand_count; i++)
        if (!ir_is_static(ir_operand(op, i)))
            return NULL;
    pass_remark(cx, op->loc, "the batch norm is folded into the conv");
    struct ir_op *eps = ir_scalar(cx->b, IR_F32, op->attrs->norm.eps);
    struct ir_op *variance = derive(cx, IR_ADD, as_vector(cx, ir_operand(op, 2)), eps);
    struct ir_op *scale = pass_derive(cx, ir_unary(cx->b, IR_RSQRT, variance));
    if (ir_operand(op, 3))
        scale = derive(cx, IR_MUL, scale, as_vector(cx, ir_operand(op, 3)));
    struct ir_op *beta =
        ir_operand(op, 4) ? as_vector(cx, ir_operand(op, 4)) : ir_scalar(cx->b, IR_F32, 0);
    struct ir_op *centre = derive(cx, IR_MUL, as_vector(cx, ir_operand(op, 1)), scale);
    return fold(cx, affine, scale, derive(cx, IR_SUB, beta, centre));
}

static struct ir_op *fold_scales(struct pass_context *cx, struct ir_op *op)
{
    bool scales = op->opcode == IR_MUL || op->opcode == IR_DIV;
    bool shifts = op->opcode == IR_ADD || op->opcode == IR_SUB;
    /* Weights that come through ports change often, and would be derived again each time. */
    if (!(scales || shifts || op->opcode == IR_BATCH_NORM) || !pass_in_kernel(op) ||
        cx->options->weight_input_count || pass_has_ports(op->region))
        return NULL;
    if (op->opcode == IR_BATCH_NORM)
        return fold_batch_norm(cx, op);
    int side = ir_opcode_is(op->opcode, IR_OP_COMMUTES) && ir_is_static(ir_operand(op, 0));
    struct ir_op *y = private_operand(op, side), *operand = ir_operand(op, 1 - side);
    if (!y || y->type != op->type || !ir_is_static(operand))
        return NULL;
    return scales ? fold_scale(cx, op, y, operand) : fold_shift(cx, op, y, operand);
}

const struct pass pass_fold_scales = {
    "fold-scales", "Folds batch norms, scales and biases into the weights of convs.",
    .rewrite = fold_scales, .triggers = PASS_TRIGGERS(IR_CONV, IR_CONV_TRANSPOSE)};
