/* Functions of one element. */
#include "compiler/frontend/onnx/importer.h"
#include "ir/compose/layout.h"

static void import_unary(struct onnx_node *n)
{
    onnx_return(n, ir_unary(n->b, n->op->variant, onnx_operand(n, 0)));
}

static void import_relu(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, x->type->dtype == IR_I32 ? ir_with_number(n->b, IR_MAXIMUM, x, 0)
                                            : ir_unary(n->b, IR_RELU, x));
}

static struct ir_op *scaled(struct onnx_node *n, struct ir_op *x, double factor)
{
    return factor == 1 ? x : ir_with_number(n->b, IR_MUL, x, factor);
}

static struct ir_op *activate(struct onnx_node *n, enum ir_opcode opcode, struct ir_op *x,
                              double alpha, double beta)
{
    return onnx_build(n, opcode, (&(union ir_attrs){.activation = {alpha, beta}}), x);
}

static void import_with_alpha(struct onnx_node *n)
{
    double alpha = onnx_real(n, "alpha", n->op->variant == IR_LEAKY_RELU ? 0.01 : 1);
    onnx_return(n, activate(n, n->op->variant, onnx_operand(n, 0), alpha, 0));
}

/* ONNX gives 0 for alpha itself, where the op of the IR gives alpha. */
static void import_thresholded_relu(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    struct ir_op *above = ir_with_number(n->b, IR_GREATER, x, onnx_real(n, "alpha", 1));
    onnx_return(n, ir_select(n->b, above, x, ir_scalar(n->b, x->type->dtype, 0)));
}

static void import_hard_sigmoid(struct onnx_node *n)
{
    double alpha = onnx_real(n, "alpha", 0.2), beta = onnx_real(n, "beta", 0.5);
    onnx_return(n, activate(n, IR_HARD_SIGMOID, onnx_operand(n, 0), alpha, beta));
}

static void import_selu(struct onnx_node *n)
{
    double alpha = onnx_real(n, "alpha", 1.67326319), gamma = onnx_real(n, "gamma", 1.05070102);
    onnx_return(n, scaled(n, activate(n, IR_ELU, onnx_operand(n, 0), alpha, 0), gamma));
}

static void import_celu(struct onnx_node *n)
{
    double alpha = onnx_real(n, "alpha", 1);
    struct ir_op *x = onnx_operand(n, 0);
    struct ir_op *below = scaled(n, ir_with_number(n->b, IR_MINIMUM, x, 0), 1 / alpha);
    below = alpha > 0 ? activate(n, IR_ELU, below, 1, 0)
                      : ir_with_number(n->b, IR_SUB, ir_unary(n->b, IR_EXP, below), 1);
    below = scaled(n, below, alpha);
    onnx_return(n, ir_binary(n->b, IR_ADD, ir_unary(n->b, IR_RELU, x), below));
}

static void import_prelu(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, ir_binary(n->b, IR_PRELU, x, onnx_parameter(n, 1)));
}

/* The gated forms multiply the activation by their second input. */
static void return_gated(struct onnx_node *n, struct ir_op *gate)
{
    onnx_return(n, n->input_count > 1 ? ir_binary(n->b, IR_MUL, gate, onnx_operand(n, 1)) : gate);
}

static struct ir_op *gelu(struct onnx_node *n, struct ir_op *x, bool by_tanh)
{
    union ir_attrs attrs = {.gelu = {by_tanh ? IR_GELU_TANH : IR_GELU_EXACT}};
    return onnx_build(n, IR_GELU, &attrs, x);
}

static void import_gelu(struct onnx_node *n)
{
    return_gated(n, gelu(n, onnx_operand(n, 0), onnx_mode(n, "approximate")));
}

static void import_biased_gelu(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0), *bias = onnx_parameter(n, 1);
    onnx_return(n, gelu(n, bias ? ir_binary(n->b, IR_ADD, x, bias) : x, n->op->variant));
}

static struct ir_op *swish(struct onnx_node *n, double alpha)
{
    struct ir_op *x = onnx_operand(n, 0);
    if (alpha == 1)
        return ir_unary(n->b, IR_SILU, x);
    return ir_binary(n->b, IR_MUL, x, ir_unary(n->b, IR_SIGMOID, scaled(n, x, alpha)));
}

static void import_swish(struct onnx_node *n)
{
    return_gated(n, swish(n, onnx_real(n, "alpha", 1)));
}

static void import_quick_gelu(struct onnx_node *n)
{
    onnx_return(n, swish(n, onnx_real(n, "alpha", 1.702)));
}

static void import_mish(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    struct ir_op *gate = ir_unary(n->b, IR_TANH, ir_unary(n->b, IR_SOFTPLUS, x));
    onnx_return(n, ir_binary(n->b, IR_MUL, x, gate));
}

static void import_reciprocal(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    onnx_return(n, ir_binary(n->b, IR_DIV, ir_scalar(n->b, x->type->dtype, 1), x));
}

static void import_shrink(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    struct ir_op *x = onnx_operand(n, 0);
    double bias = onnx_real(n, "bias", 0), lambda = onnx_real(n, "lambd", 0.5);
    if (!ir_dtype_is_float(x->type->dtype))
        onnx_refuse(n, "Shrink is supported only on floats");
    struct ir_op *y = ir_scalar(b, x->type->dtype, 0),
                 *above = ir_with_number(b, IR_GREATER, x, lambda);
    y = ir_select(b, above, ir_with_number(b, IR_SUB, x, bias), y);
    struct ir_op *below = ir_with_number(b, IR_LESS, x, -lambda);
    onnx_return(n, ir_select(b, below, ir_with_number(b, IR_ADD, x, bias), y));
}

/* tanh(x / 2) * (exp(x) + 1), which keeps its precision near 0. */
static void import_expm1(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    struct ir_op *sum = ir_with_number(n->b, IR_ADD, ir_unary(n->b, IR_EXP, x), 1);
    onnx_return(n, ir_binary(n->b, IR_MUL, ir_unary(n->b, IR_TANH, scaled(n, x, 0.5)), sum));
}

/* Near 0, where 1 + x would round x away, the series is the better. */
static void import_log1p(struct onnx_node *n)
{
    struct ir_builder *b = n->b;
    struct ir_op *x = onnx_operand(n, 0), *small = ir_clip(b, x, -0.125, 0.125);
    struct ir_op *series = ir_scalar(b, x->type->dtype, 0);
    for (int term = 5; term >= 1; term--)
        series = ir_binary(
            b, IR_MUL, ir_with_number(b, IR_ADD, series, (term % 2 ? 1.0 : -1.0) / term), small);
    struct ir_op *plain = ir_unary(b, IR_LOG, ir_with_number(b, IR_ADD, x, 1));
    onnx_return(n, ir_select(b, ir_binary(b, IR_EQUAL, x, small), series, plain));
}

/* Where all of a row is -inf, ONNX's softmax is NaN and the IR's is uniform. PyTorch's exporters
 * test for just that, to make such a row of an attention zero. */
static void import_is_nan(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0), *inner = x;
    while (inner->opcode == IR_CAST)
        inner = ir_operand(inner, 0);
    if (inner->opcode != IR_SOFTMAX) {
        onnx_return(n, ir_binary(n->b, IR_NOT_EQUAL, x, x));
        return;
    }
    struct ir_op *top =
        ir_reduce(n->b, IR_REDUCE_MAX, ir_operand(inner, 0), (int)inner->attrs->softmax.axis);
    struct ir_op *masked = ir_with_number(n->b, IR_EQUAL, top, -INFINITY);
    onnx_return(n, ir_broadcast_to(n->b, masked, ir_shape_of(x->type)));
}

static void import_is_inf(struct onnx_node *n)
{
    struct ir_op *x = onnx_operand(n, 0);
    bool negative = onnx_int(n, "detect_negative", 1), positive = onnx_int(n, "detect_positive", 1);
    if (negative && positive)
        x = ir_unary(n->b, IR_ABS, x);
    onnx_return(n, negative || positive
                       ? ir_with_number(n->b, IR_EQUAL, x, positive ? INFINITY : -INFINITY)
                       : ir_filled(n->b, IR_BOOL, ir_shape_of(x->type), 0));
}

#define UNARY(name, opcode)                                       \
    {                                                             \
        name, import_unary, .inputs = {1, 1}, .variant = (opcode) \
    }

struct ir_op *onnx_activate(struct onnx_node *n, struct ir_op *x, double alpha, double beta)
{
    static const enum ir_opcode opcodes[] = {IR_RELU,       IR_SIGMOID, IR_TANH,
                                             IR_LEAKY_RELU, IR_CLIP,    IR_HARD_SIGMOID};
    int mode = onnx_mode(n, "activation");
    if (mode == 0)
        return x;
    enum ir_opcode opcode = opcodes[mode - 1];
    if (opcode == IR_CLIP)
        return ir_clip(n->b, x, alpha, beta);
    if (opcode != IR_LEAKY_RELU && opcode != IR_HARD_SIGMOID)
        return ir_unary(n->b, opcode, x);
    union ir_attrs attrs = {.activation = {alpha, opcode == IR_HARD_SIGMOID ? beta : 0}};
    return onnx_build(n, opcode, &attrs, x);
}

const struct onnx_op onnx_activation_ops[] = {
    UNARY("Acos", IR_ACOS),
    UNARY("Acosh", IR_ACOSH),
    UNARY("Asin", IR_ASIN),
    UNARY("Asinh", IR_ASINH),
    UNARY("Atan", IR_ATAN),
    UNARY("Atanh", IR_ATANH),
    UNARY("Ceil", IR_CEIL),
    UNARY("Cos", IR_COS),
    UNARY("Cosh", IR_COSH),
    UNARY("Erf", IR_ERF),
    UNARY("Exp", IR_EXP),
    UNARY("Floor", IR_FLOOR),
    UNARY("HardSwish", IR_HARD_SWISH),
    UNARY("Log", IR_LOG),
    UNARY("Round", IR_ROUND),
    UNARY("Sigmoid", IR_SIGMOID),
    UNARY("Sign", IR_SIGN),
    UNARY("Sin", IR_SIN),
    UNARY("Sinh", IR_SINH),
    UNARY("Softplus", IR_SOFTPLUS),
    UNARY("Softsign", IR_SOFTSIGN),
    UNARY("Sqrt", IR_SQRT),
    UNARY("Tan", IR_TAN),
    UNARY("Tanh", IR_TANH),
    {"Celu", import_celu, .inputs = {1, 1}, "alpha"},
    {"Elu", import_with_alpha, .inputs = {1, 1}, "alpha", IR_ELU},
    {"Expm1", import_expm1, .inputs = {1, 1}},
    {"GeGLU", import_gelu, .inputs = {2, 2}, "approximate=none|tanh"},
    {"Gelu", import_gelu, .inputs = {1, 1}, "approximate=none|tanh"},
    {"HardSigmoid", import_hard_sigmoid, .inputs = {1, 1}, "alpha beta"},
    {"IsInf", import_is_inf, .inputs = {1, 1}, "detect_negative detect_positive"},
    {"IsNaN", import_is_nan, .inputs = {1, 1}},
    {"LeakyRelu", import_with_alpha, .inputs = {1, 1}, "alpha", IR_LEAKY_RELU},
    {"Log1p", import_log1p, .inputs = {1, 1}},
    {"Mish", import_mish, .inputs = {1, 1}},
    {"PRelu", import_prelu, .inputs = {2, 2}},
    {"Reciprocal", import_reciprocal, .inputs = {1, 1}},
    {"Relu", import_relu, .inputs = {1, 1}},
    {"Selu", import_selu, .inputs = {1, 1}, "alpha gamma"},
    {"Shrink", import_shrink, .inputs = {1, 1}, "bias lambd"},
    {"SwiGLU", import_swish, .inputs = {2, 2}, "alpha"},
    {"Swish", import_swish, .inputs = {1, 1}, "alpha"},
    {"ThresholdedRelu", import_thresholded_relu, .inputs = {1, 1}, "alpha"},
    {"com.microsoft.BiasGelu", import_biased_gelu, .inputs = {2, 2}, .variant = false},
    {"com.microsoft.FastGelu", import_biased_gelu, .inputs = {1, 2}, .variant = true},
    {"com.microsoft.Gelu", import_biased_gelu, .inputs = {1, 1}, .variant = false},
    {"com.microsoft.QuickGelu", import_quick_gelu, .inputs = {1, 1}, "alpha"},
    {0},
};
