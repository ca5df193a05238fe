/* Elementwise functions. */
#include "ir/compose/math.h"

#include <math.h>

/* From here on every f32 is a whole number, and below it every one fits i32. */
#define FIRST_WHOLE_F32 0x1p23

struct ir_op *ir_floor(struct ir_builder *b, struct ir_op *x)
{
    enum ir_dtype dtype = x->type->dtype;
    if (!ir_dtype_is_float(dtype))
        return x;
    double bound = dtype == IR_F16 ? 1024 : FIRST_WHOLE_F32;
    struct ir_op *whole = ir_cast(b, ir_cast(b, ir_clip(b, x, -bound, bound), IR_I32), dtype);
    struct ir_op *excess = ir_cast(b, ir_binary(b, IR_GREATER, whole, x), dtype);
    struct ir_op *floored = ir_binary(b, IR_SUB, whole, excess);
    return ir_select(b, ir_with_number(b, IR_LESS, ir_unary(b, IR_ABS, x), bound), floored, x);
}

struct ir_op *ir_ceil(struct ir_builder *b, struct ir_op *x)
{
    return ir_unary(b, IR_NEG, ir_floor(b, ir_unary(b, IR_NEG, x)));
}

struct ir_op *ir_round(struct ir_builder *b, struct ir_op *x)
{
    if (!ir_dtype_is_float(x->type->dtype))
        return x;
    struct ir_op *below = ir_floor(b, x);
    struct ir_op *half = ir_with_number(b, IR_MUL, below, 0.5);
    struct ir_op *is_odd = ir_binary(b, IR_GREATER, half, ir_floor(b, half));
    struct ir_op *middle = ir_with_number(b, IR_SUB, ir_binary(b, IR_SUB, x, below), 0.5);
    struct ir_op *tie_step = ir_cast(b, is_odd, x->type->dtype);
    struct ir_op *step = ir_cast(b, ir_with_number(b, IR_GREATER, middle, 0), x->type->dtype);
    step = ir_select(b, ir_with_number(b, IR_EQUAL, middle, 0), tie_step, step);
    return ir_binary(b, IR_ADD, below, step);
}

struct ir_op *ir_sign(struct ir_builder *b, struct ir_op *x)
{
    enum ir_dtype dtype = x->type->dtype;
    struct ir_op *positive = ir_cast(b, ir_with_number(b, IR_GREATER, x, 0), dtype);
    return ir_binary(b, IR_SUB, positive, ir_cast(b, ir_with_number(b, IR_LESS, x, 0), dtype));
}

/* In this form exp cannot overflow. */
struct ir_op *ir_softplus(struct ir_builder *b, struct ir_op *x)
{
    struct ir_op *tail = ir_unary(b, IR_EXP, ir_unary(b, IR_NEG, ir_unary(b, IR_ABS, x)));
    tail = ir_unary(b, IR_LOG, ir_with_number(b, IR_ADD, tail, 1));
    return ir_binary(b, IR_ADD, ir_unary(b, IR_RELU, x), tail);
}

struct ir_op *ir_softsign(struct ir_builder *b, struct ir_op *x)
{
    return ir_binary(b, IR_DIV, x, ir_with_number(b, IR_ADD, ir_unary(b, IR_ABS, x), 1));
}

/* A product past the end of fp16 can be brought back only by a large beta, and halves cannot. */
struct ir_op *ir_affine(struct ir_builder *b, struct ir_op *x, double alpha, double beta)
{
    if (fabs(alpha) > 1 && fabs(beta) >= 16 && ir_dtype_is_float(x->type->dtype)) {
        x = ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, x, alpha / 2), beta / 2);
        return ir_with_number(b, IR_MUL, x, 2);
    }
    return ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, x, alpha), beta);
}
