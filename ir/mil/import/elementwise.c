/* Ops that work element by element. Those that the IR lacks are spelt out with those that it has.
 */
#include "ir/mil/import/importer.h"

#include <math.h>

static const enum ir_opcode twins[MIL_OPCODE_COUNT] = {
#define TWIN(ours, theirs) [MIL_##theirs] = IR_##ours,
#include "ir/mil/twins.def"
#undef TWIN
};

static struct ir_op *as_number(struct ir_builder *b, struct ir_op *truth)
{
    return ir_cast(b, truth, IR_F16);
}

static struct ir_op *logical_not(struct ir_builder *b, struct ir_op *truth)
{
    return ir_with_number(b, IR_LESS, as_number(b, truth), 0.5);
}

/* The IR divides and raises floats alone, so integers go by way of f32. */
static struct ir_op *divide(struct mil_importer *im, struct ir_op *x, struct ir_op *y)
{
    struct ir_builder *b = &im->b;
    enum mil_opcode opcode = im->statement->opcode;
    enum ir_dtype dtype = x->type->dtype;
    bool floors = opcode == MIL_FLOOR_DIV || opcode == MIL_MOD;
    enum ir_dtype wide = dtype == IR_I32 || floors ? IR_F32 : dtype;
    x = ir_cast(b, x, wide);
    y = ir_cast(b, y, wide);
    struct ir_op *result = ir_binary(b, opcode == MIL_POW ? IR_POW : IR_DIV, x, y);
    if (floors)
        result = ir_floor(b, result);
    if (opcode == MIL_MOD)
        result = ir_binary(b, IR_SUB, x, ir_binary(b, IR_MUL, result, y));
    return ir_cast(b, result, dtype);
}

struct ir_op *mil_import_binary(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    const struct mil_var *left = mil_required(im, "x"), *right = mil_required(im, "y");
    if (left->type->scalar != right->type->scalar)
        mil_reject(im, MIL_INVALID, "'%s' cannot mix %s and %s", im->statement->op_name,
                   mil_spell_type(left->type).text, mil_spell_type(right->type).text);
    struct ir_op *x = mil_value_of(im, left), *y = mil_value_of(im, right);
    if (x->type->dtype == IR_BOOL) {
        x = as_number(b, x);
        y = as_number(b, y);
    }
    switch (im->statement->opcode) {
    case MIL_REAL_DIV:
    case MIL_FLOOR_DIV:
    case MIL_MOD:
    case MIL_POW:
        return divide(im, x, y);
    case MIL_NOT_EQUAL:
    case MIL_LOGICAL_XOR:
        return logical_not(b, ir_binary(b, IR_EQUAL, x, y));
    case MIL_GREATER_EQUAL:
        return logical_not(b, ir_binary(b, IR_LESS, x, y));
    case MIL_LESS_EQUAL:
        return logical_not(b, ir_binary(b, IR_GREATER, x, y));
    case MIL_LOGICAL_AND:
        return ir_with_number(b, IR_GREATER, ir_binary(b, IR_MINIMUM, x, y), 0.5);
    case MIL_LOGICAL_OR:
        return ir_with_number(b, IR_GREATER, ir_binary(b, IR_MAXIMUM, x, y), 0.5);
    default:
        return ir_binary(b, twins[im->statement->opcode], x, y);
    }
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

/* An epsilon too small for the type to hold, as ours is, adds nothing. */
static struct ir_op *plus_epsilon(struct mil_importer *im, struct ir_op *x, double otherwise)
{
    double epsilon = mil_real(im, "epsilon", otherwise);
    if (fabs(epsilon) <= (x->type->dtype == IR_F16 ? 0x1p-25 : 0x1p-150))
        return x;
    return ir_with_number(&im->b, IR_ADD, x, epsilon);
}

struct ir_op *mil_import_unary(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    enum ir_dtype dtype = x->type->dtype;
    switch (im->statement->opcode) {
    case MIL_IDENTITY:
        return x;
    case MIL_LOGICAL_NOT:
        return logical_not(b, x);
    case MIL_SQUARE:
        return ir_binary(b, IR_MUL, x, x);
    case MIL_RSQRT:
        return ir_unary(b, IR_RSQRT, plus_epsilon(im, x, 1e-12));
    case MIL_LOG:
        return ir_unary(b, IR_LOG, plus_epsilon(im, x, 1e-45));
    case MIL_INVERSE:
        x = plus_epsilon(im, x, 1e-4);
        return ir_binary(b, IR_DIV, ir_scalar(b, dtype, 1), x);
    case MIL_EXP2:
        return ir_unary(b, IR_EXP, ir_with_number(b, IR_MUL, x, M_LN2));
    case MIL_TAN: {
        struct ir_op *sine = ir_unary(b, IR_SIN, x);
        return ir_binary(b, IR_DIV, sine, ir_unary(b, IR_COS, x));
    }
    case MIL_SIGN:
        return ir_sign(b, x);
    case MIL_FLOOR:
        return ir_floor(b, x);
    case MIL_CEIL:
        return ir_ceil(b, x);
    case MIL_ROUND:
        return ir_round(b, x);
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

/* x where it is positive, and alpha times something of x elsewhere. */
struct ir_op *mil_import_leaky(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    struct ir_op *low = ir_with_number(b, IR_MINIMUM, x, 0);
    if (im->statement->opcode == MIL_ELU)
        low = ir_with_number(b, IR_SUB, ir_unary(b, IR_EXP, low), 1);
    mil_required(im, "alpha");
    if (im->statement->opcode == MIL_PRELU)
        low = ir_binary(b, IR_MUL, low,
                        ir_along_axis(b, mil_weight_for(im, "alpha", x), 1, x->type->rank));
    else
        low = ir_with_number(b, IR_MUL, low, mil_real(im, "alpha", 0));
    return ir_binary(b, IR_ADD, ir_unary(b, IR_RELU, x), low);
}

static struct ir_op *affine(struct mil_importer *im, struct ir_op *x)
{
    x = ir_with_number(&im->b, IR_MUL, x, mil_real(im, "alpha", 1));
    return ir_with_number(&im->b, IR_ADD, x, mil_real(im, "beta", 0));
}

struct ir_op *mil_import_activation(struct mil_importer *im)
{
    struct ir_builder *b = &im->b;
    struct ir_op *x = mil_tensor(im, "x");
    switch (im->statement->opcode) {
    case MIL_CLIP:
        return ir_clip(b, x, mil_real(im, "alpha", 0), mil_real(im, "beta", 0));
    case MIL_RELU6:
        return ir_clip(b, x, 0, 6);
    case MIL_SIGMOID_HARD:
        return ir_clip(b, affine(im, x), 0, 1);
    case MIL_THRESHOLD:
        return ir_with_number(b, IR_MAXIMUM, x, mil_real(im, "alpha", 0));
    case MIL_SCALED_TANH:
        x = ir_unary(b, IR_TANH, ir_with_number(b, IR_MUL, x, mil_real(im, "beta", 1)));
        return ir_with_number(b, IR_MUL, x, mil_real(im, "alpha", 1));
    case MIL_SOFTSIGN:
        return ir_softsign(b, x);
    case MIL_SOFTPLUS:
        return ir_softplus(b, x);
    default:
        return affine(im, x);
    }
}
