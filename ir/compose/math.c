#include "ir/compose/math.h"

#include "ir/compose/layout.h"

#include <math.h>

#define SAFE_SUM 32768.0
#define LEAST_NORMAL 0x1p-14

/* A product past the end of fp16 can be brought back only by a large beta, and halves cannot. */
struct ir_op *ir_affine(struct ir_builder *b, struct ir_op *x, double alpha, double beta)
{
    if (fabs(alpha) > 1 && fabs(beta) >= 16 && ir_dtype_is_float(x->type->dtype)) {
        x = ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, x, alpha / 2), beta / 2);
        return ir_with_number(b, IR_MUL, x, 2);
    }
    return ir_with_number(b, IR_ADD, ir_with_number(b, IR_MUL, x, alpha), beta);
}

struct ir_op *ir_reduce_over(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                             struct ir_ints axes, bool keep_dims)
{
    return ir_build(b, opcode, &x, 1, &(union ir_attrs){.reduce = {axes, keep_dims}});
}

static double terms_in(const struct ir_op *x, const struct ir_op *reduced)
{
    return (double)ir_type_count(x->type) / (double)ir_type_count(reduced->type);
}

/* The quotients and the remainders are added apart. What is left of the remainders may pull the
 * mean back across a whole number. */
struct ir_op *ir_reduce_mean(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                             bool keep_dims)
{
    if (x->type->dtype != IR_I32)
        return ir_reduce_over(b, IR_REDUCE_MEAN, x, axes, keep_dims);
    double count = terms_in(x, ir_reduce_over(b, IR_REDUCE_SUM, x, axes, keep_dims));
    struct ir_op *mean = ir_reduce_over(b, IR_REDUCE_SUM, ir_with_number(b, IR_TRUNC_DIV, x, count),
                                        axes, keep_dims);
    struct ir_op *rest =
        ir_reduce_over(b, IR_REDUCE_SUM, ir_with_number(b, IR_FMOD, x, count), axes, keep_dims);
    mean = ir_binary(b, IR_ADD, mean, ir_with_number(b, IR_TRUNC_DIV, rest, count));
    struct ir_op *pull = ir_unary(b, IR_SIGN, ir_with_number(b, IR_FMOD, rest, count));
    struct ir_op *opposed =
        ir_with_number(b, IR_LESS, ir_binary(b, IR_MUL, pull, ir_unary(b, IR_SIGN, mean)), 0);
    return ir_select(b, opposed, ir_binary(b, IR_ADD, mean, pull), mean);
}

/* Squares overflow from 256 and vanish below 0.0002. So x is divided by its largest magnitude, and
 * then raised by as large a power of two as leaves room for the sum. */
static struct ir_op *root_of_squares(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                     bool keep_dims, bool of_mean)
{
    struct ir_op *most = ir_reduce_over(b, IR_REDUCE_MAX, ir_unary(b, IR_ABS, x), axes, true);
    most = ir_with_number(b, IR_MAXIMUM, most, LEAST_NORMAL);
    double raise = exp2(floor(log2(SAFE_SUM / terms_in(x, most)) / 2));
    struct ir_op *unit = ir_with_number(b, IR_MUL, ir_binary(b, IR_DIV, x, most), raise);
    struct ir_op *sum =
        ir_reduce_over(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, unit, unit), axes, keep_dims);
    double lower = 1 / (raise * (of_mean ? sqrt(terms_in(x, most)) : 1));
    struct ir_op *root = ir_with_number(b, IR_MUL, ir_unary(b, IR_SQRT, sum), lower);
    return ir_binary(b, IR_MUL, root, ir_reshape(b, most, ir_shape_of(root->type)));
}

struct ir_op *ir_reduce_l2_norm(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims)
{
    return root_of_squares(b, x, axes, keep_dims, false);
}

struct ir_op *ir_reduce_root_mean_square(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                         bool keep_dims)
{
    return root_of_squares(b, x, axes, keep_dims, true);
}

/* Each power is of a share of the largest magnitude, so their mean is at least 1 over their number.
 */
struct ir_op *ir_reduce_lp_norm(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims, double p)
{
    if (p == 2)
        return ir_reduce_l2_norm(b, x, axes, keep_dims);
    x = ir_unary(b, IR_ABS, x);
    if (p == 1)
        return ir_reduce_over(b, IR_REDUCE_SUM, x, axes, keep_dims);
    struct ir_op *most = ir_reduce_over(b, IR_REDUCE_MAX, x, axes, true);
    most = ir_with_number(b, IR_MAXIMUM, most, LEAST_NORMAL);
    struct ir_op *powers = ir_with_number(b, IR_POW, ir_binary(b, IR_DIV, x, most), p);
    struct ir_op *root = ir_reduce_over(b, IR_REDUCE_MEAN, powers, axes, keep_dims);
    root = ir_with_number(b, IR_MUL, ir_with_number(b, IR_POW, root, 1 / p),
                          pow(terms_in(x, most), 1 / p));
    return ir_binary(b, IR_MUL, root, ir_reshape(b, most, ir_shape_of(root->type)));
}

/* No square can overflow where the sum fits, but many that vanish may add up to something. */
struct ir_op *ir_reduce_sum_square(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                   bool keep_dims)
{
    struct ir_op *plain =
        ir_reduce_over(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, x, x), axes, keep_dims);
    if (!ir_dtype_is_float(x->type->dtype))
        return plain;
    struct ir_op *raised = ir_with_number(b, IR_MUL, x, 128);
    raised =
        ir_reduce_over(b, IR_REDUCE_SUM, ir_binary(b, IR_MUL, raised, raised), axes, keep_dims);
    raised = ir_with_number(b, IR_MUL, raised, 1.0 / (128 * 128));
    return ir_select(b, ir_with_number(b, IR_LESS, plain, 1), raised, plain);
}

/* Where the sum overflows, the mean does not. */
struct ir_op *ir_reduce_log_sum(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims)
{
    struct ir_op *sum = ir_reduce_over(b, IR_REDUCE_SUM, x, axes, keep_dims);
    struct ir_op *far = ir_unary(b, IR_LOG, ir_reduce_over(b, IR_REDUCE_MEAN, x, axes, keep_dims));
    far = ir_with_number(b, IR_ADD, far, log(terms_in(x, sum)));
    struct ir_op *near = ir_unary(b, IR_LOG, sum);
    return ir_select(b, ir_with_number(b, IR_LESS, sum, SAFE_SUM), near, far);
}

/* An infinite largest element is the result as it stands, and must not be taken from itself. */
struct ir_op *ir_reduce_log_sum_exp(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                    bool keep_dims)
{
    struct ir_op *most = ir_reduce_over(b, IR_REDUCE_MAX, x, axes, true);
    struct ir_op *finite = ir_with_number(b, IR_EQUAL, ir_binary(b, IR_SUB, most, most), 0);
    most = ir_select(b, finite, most, ir_scalar(b, x->type->dtype, 0));
    struct ir_op *powers = ir_unary(b, IR_EXP, ir_binary(b, IR_SUB, x, most));
    struct ir_op *log_sum =
        terms_in(x, most) > SAFE_SUM
            ? ir_reduce_log_sum(b, powers, axes, keep_dims)
            : ir_unary(b, IR_LOG, ir_reduce_over(b, IR_REDUCE_SUM, powers, axes, keep_dims));
    return ir_binary(b, IR_ADD, log_sum, ir_reshape(b, most, ir_shape_of(log_sum->type)));
}

struct ir_op *ir_norm_over(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                           struct ir_op *gain, struct ir_op *bias, int first, int end, double eps)
{
    if (!ir_compose_axis(b, x, &first))
        return b->graph->poison;
    const struct ir_type *type = x->type;
    struct ir_ints merged = {0};
    for (int i = 0; i < type->rank; i++) {
        if (i <= first || i >= end)
            merged.at[merged.count++] = i == first ? ir_type_span(type, first, end) : type->dims[i];
    }
    if (bias && !gain)
        gain = ir_filled(b, type->dtype, ir_shape_of(bias->type), 1);
    struct ir_op *operands[] = {ir_reshape(b, x, merged), gain, bias};
    int count = 1;
    for (; count < 3 && operands[count]; count++)
        operands[count] =
            ir_reshape(b, operands[count], IR_INTS(ir_type_count(operands[count]->type)));
    struct ir_op *normed = ir_build(b, opcode, operands, count,
                                    &(union ir_attrs){.norm = {.axis = first, .eps = eps}});
    return ir_reshape(b, normed, ir_shape_of(type));
}
