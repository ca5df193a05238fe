/* Ops that work element by element. */
#include "ir/mil/import/importer.h"
#include "ir/support/fp16.h"

#include <math.h>

static const enum ir_opcode twins[MIL_OPCODE_COUNT] = {
#define TWIN(ours, theirs) [MIL_##theirs] = IR_##ours,
#include "ir/mil/twins.def"
#undef TWIN
    [MIL_EQUAL] = IR_EQUAL,
    [MIL_NOT_EQUAL] = IR_NOT_EQUAL,
    [MIL_MOD] = IR_MOD,
};

struct ir_op *mil_import_binary(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    const struct mil_var *left = mil_required(im, "x"), *right = mil_required(im, "y");
    if (left->type->scalar != right->type->scalar)
        mil_reject(im, MIL_INVALID, "'%s' cannot mix %s and %s", im->statement->op_name,
                   mil_spell_type(left->type).text, mil_spell_type(right->type).text);
    struct ir_op *x = mil_value_of(im, left), *y = mil_value_of(im, right);
    bool truncates = im->statement->opcode == MIL_REAL_DIV && x->type->dtype == IR_I32;
    return ir_binary(b, truncates ? IR_TRUNC_DIV : twins[im->statement->opcode], x, y);
}

struct ir_op *mil_import_select(struct mil_importer *im)
{
    struct ir_op *cond = mil_tensor(im, "cond");
    struct ir_op *if_true = mil_tensor(im, "a");
    return ir_select(&im->b, cond, if_true, mil_tensor(im, "b"));
}

struct ir_op *mil_import_cast(struct mil_importer *im)
{
    mil_required(im, "dtype");
    const char *name = mil_string(im->statement, "dtype");
    enum ir_storage scalar;
    if (!name || !mil_scalar_from_name(name, strlen(name), &scalar))
        mil_reject(im, MIL_INVALID, "'cast' needs a dtype such as \"fp16\"");
    if (im->statement->result_count && im->statement->results[0].type->scalar != scalar)
        mil_reject(im, MIL_INVALID, "'%s' is declared %s, but 'cast' gives %s",
                   im->statement->results[0].name,
                   mil_spell_type(im->statement->results[0].type).text, name);
    struct ir_op *x = mil_tensor(im, "x");
    /* Even a cast to the same type stays, since it rounds where the arithmetic is wider. */
    return ir_build(&im->b, IR_CAST, &x, 1, &(union ir_attrs){.cast = {mil_result_dtype(im, 0)}});
}

/* log, rsqrt or inverse of x + epsilon. From ios17 an fp16 op may have an epsilon that only fp32
 * holds; it is then an op of f32, which the compiler keeps exact where that matters. */
static struct ir_op *past_epsilon(struct mil_importer *im, struct ir_op *x, enum ir_opcode opcode,
                                  double otherwise)
{
    struct ir_builder *b = &im->b;
    enum ir_dtype dtype = x->type->dtype;
    double epsilon = mil_real(im, "epsilon", dtype == IR_F16 ? ir_f16_round(otherwise) : otherwise);
    /* The default changes no rsqrt of an fp16 number, and would hide an RMSNorm. */
    if (dtype == IR_F16 && opcode == IR_RSQRT && epsilon > 0 && epsilon < 2e-12)
        epsilon = 0;
    if (dtype == IR_F16 && fabs(ir_f16_round(epsilon) - epsilon) > fabs(epsilon) / 1000)
        x = ir_cast(b, x, IR_F32);
    if (epsilon != 0)
        x = ir_with_number(b, IR_ADD, x, epsilon);
    x = opcode == IR_DIV ? ir_binary(b, IR_DIV, ir_scalar(b, x->type->dtype, 1), x)
                         : ir_unary(b, opcode, x);
    return ir_cast(b, x, dtype);
}

struct ir_op *mil_import_unary(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    switch (im->statement->opcode) {
    case MIL_IDENTITY:
        return x;
    case MIL_SQUARE:
        return ir_binary(b, IR_MUL, x, x);
    case MIL_RSQRT:
        return past_epsilon(im, x, IR_RSQRT, 1e-12);
    case MIL_LOG:
        return past_epsilon(im, x, IR_LOG, 1e-45);
    case MIL_INVERSE:
        return past_epsilon(im, x, IR_DIV, 1e-4);
    case MIL_EXP2:
        return ir_binary(b, IR_POW, ir_scalar(b, x->type->dtype, 2), x);
    default:
        return ir_unary(b, twins[im->statement->opcode], x);
    }
}

struct ir_op *mil_import_gelu(struct mil_importer *im)
{
    enum { EXACT, TANH, SIGMOID };
    static const char *const modes[] = {"EXACT", "TANH_APPROXIMATION", "SIGMOID_APPROXIMATION",
                                        NULL};
    struct ir_builder *b = &im->b;
    int mode = mil_choice(im, "mode", modes);
    struct ir_op *x = mil_tensor(im, "x");
    if (mode == SIGMOID)
        return ir_binary(b, IR_MUL, x,
                         ir_unary(b, IR_SIGMOID, ir_with_number(b, IR_MUL, x, 1.702)));
    union ir_attrs attrs = {.gelu = {mode == TANH ? IR_GELU_TANH : IR_GELU_EXACT}};
    return ir_build(b, IR_GELU, &x, 1, &attrs);
}

static struct ir_op *by_channel(struct mil_importer *im, const char *name, const struct ir_op *x)
{
    mil_required(im, name);
    return ir_along_axis(&im->b, mil_weight_for(im, name, x), 1, x->type->rank);
}

struct ir_op *mil_import_prelu(struct mil_importer *im)
{
    struct ir_op *x = mil_tensor(im, "x");
    return ir_binary(&im->b, IR_PRELU, x, by_channel(im, "alpha", x));
}

/* alpha * softplus(beta * x). Far out that is linear, and beta * x alone may overflow. */
struct ir_op *mil_import_scaled_softplus(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x"), *alpha = by_channel(im, "alpha", x),
                 *beta = by_channel(im, "beta", x);
    struct ir_op *inner = ir_binary(b, IR_MUL, x, beta);
    struct ir_op *near = ir_binary(b, IR_MUL, ir_unary(b, IR_SOFTPLUS, inner), alpha);
    struct ir_op *far = ir_binary(b, IR_MUL, x, ir_binary(b, IR_MUL, alpha, beta));
    return ir_select(b, ir_with_number(b, IR_LESS, inner, 32), near, far);
}

static struct ir_op *activate(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                              double alpha, double beta)
{
    return ir_build(b, opcode, &x, 1, &(union ir_attrs){.activation = {alpha, beta}});
}

static double parameter_or_zero(struct mil_importer *im, const char *name)
{
    struct mil_parameter parameter;
    return mil_find_parameter(im->statement->opcode, name, &parameter) ? mil_real(im, name, 0) : 0;
}

struct ir_op *mil_import_activation(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    double alpha = parameter_or_zero(im, "alpha"), beta = parameter_or_zero(im, "beta");
    switch (im->statement->opcode) {
    case MIL_CLIP:
        return ir_clip(b, x, alpha, beta);
    case MIL_RELU6:
        return ir_clip(b, x, 0, 6);
    case MIL_LEAKY_RELU:
        return activate(b, IR_LEAKY_RELU, x, alpha, 0);
    case MIL_ELU:
        return activate(b, IR_ELU, x, alpha, 0);
    case MIL_THRESHOLDED_RELU:
        return activate(b, IR_THRESHOLDED_RELU, x, alpha, 0);
    case MIL_CLAMPED_RELU:
        return ir_with_number(b, IR_MINIMUM, activate(b, IR_LEAKY_RELU, x, alpha, 0), beta);
    case MIL_SIGMOID_HARD:
        return activate(b, IR_HARD_SIGMOID, x, alpha, beta);
    case MIL_THRESHOLD:
        return ir_with_number(b, IR_MAXIMUM, x, alpha);
    case MIL_SCALED_TANH:
        return ir_with_number(b, IR_MUL, ir_unary(b, IR_TANH, ir_with_number(b, IR_MUL, x, beta)),
                              alpha);
    default:
        return ir_affine(b, x, alpha, beta);
    }
}
