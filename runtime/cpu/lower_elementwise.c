/* Lowers elementwise ops. Those with no function of their own are spelled out, which costs little
 * once the pieces are fused. */
#include "runtime/cpu/lower.h"

#include <float.h>
#include <math.h>

enum cpu_function cpu_function_for(enum ir_opcode opcode, enum ir_dtype dtype)
{
    static const enum cpu_function functions[][2] = {
        [IR_ADD] = {CPU_ADD, CPU_INT_ADD},
        [IR_SUB] = {CPU_SUB, CPU_INT_SUB},
        [IR_MUL] = {CPU_MUL, CPU_INT_MUL},
        [IR_GREATER] = {CPU_GREATER, CPU_INT_GREATER},
        [IR_EQUAL] = {CPU_EQUAL, CPU_INT_EQUAL},
        [IR_DIV] = {CPU_DIV},
        [IR_POW] = {CPU_POW},
        [IR_MAXIMUM] = {CPU_MAXIMUM, CPU_INT_MAXIMUM},
        [IR_MINIMUM] = {CPU_MINIMUM},
        [IR_SELECT] = {CPU_SELECT},
        [IR_NEG] = {CPU_NEG},
        [IR_ABS] = {CPU_ABS},
        [IR_EXP] = {CPU_EXP},
        [IR_LOG] = {CPU_LOG},
        [IR_SQRT] = {CPU_SQRT},
        [IR_RSQRT] = {CPU_RSQRT},
        [IR_TANH] = {CPU_TANH},
        [IR_SIGMOID] = {CPU_SIGMOID},
        [IR_ERF] = {CPU_ERF},
        [IR_SIN] = {CPU_SIN},
        [IR_COS] = {CPU_COS},
    };
    return opcode < IR_COUNT_OF(functions) ? functions[opcode][dtype == IR_I32] : CPU_COPY;
}

/* The float 0 has the bits of the i32 0. */
static struct cpu_view integer_negation(struct cpu_builder *b, struct cpu_view x)
{
    return cpu_binary(b, CPU_INT_SUB, cpu_number(b, 0), x);
}

/* Both forms avoid 1 + tanh and 1 + erf, which cancel for negative x. */
static struct cpu_view lower_gelu(struct cpu_builder *b, struct cpu_view x, int mode)
{
    struct cpu_view gate;
    x = cpu_with_number(b, CPU_MAXIMUM, x, -FLT_MAX); /* So that -inf gives 0. */
    if (mode == IR_GELU_TANH) {
        double slope = 2 * sqrt(2 / M_PI);
        gate = cpu_with_number(b, CPU_MUL, cpu_binary(b, CPU_MUL, x, x), slope * 0.044715);
        gate = cpu_binary(b, CPU_MUL, x, cpu_with_number(b, CPU_ADD, gate, slope));
        gate = cpu_unary(b, CPU_SIGMOID, gate);
    } else {
        gate = cpu_unary(b, CPU_ERFC, cpu_with_number(b, CPU_MUL, x, -M_SQRT1_2));
        gate = cpu_with_number(b, CPU_MUL, gate, 0.5);
    }
    return cpu_binary(b, CPU_MUL, x, gate);
}

static struct cpu_view lower_cast(struct cpu_builder *b, struct cpu_view x, enum ir_dtype from,
                                  enum ir_dtype to)
{
    if (from == IR_I32 && to != IR_I32)
        x = cpu_unary(b, CPU_INT_TO_FLOAT, x);
    switch (to) {
    case IR_F16:
        return cpu_unary(b, CPU_ROUND_TO_F16, x);
    case IR_I32:
        return from == IR_I32 ? x : cpu_unary(b, CPU_FLOAT_TO_INT, x);
    case IR_BOOL:
        return cpu_with_number(b, CPU_EQUAL, cpu_with_number(b, CPU_EQUAL, x, 0), 0);
    case IR_F32:
        break;
    }
    return x;
}

struct cpu_view cpu_lower_elementwise(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view inputs[3] = {0};
    for (int i = 0; i < op->operand_count; i++)
        inputs[i] = cpu_operand(b, op, i);
    struct cpu_view x = inputs[0], y = inputs[1];
    enum ir_dtype dtype = ir_operand(op, 0)->type->dtype;

    double exponent;
    if (op->opcode == IR_POW && dtype != IR_I32 && ir_is_splat(ir_operand(op, 1), &exponent) &&
        exponent == 2) {
        x.dims = cpu_shape_of(op);
        return cpu_binary(b, CPU_MUL, x, x);
    }
    enum cpu_function function = cpu_function_for(op->opcode, dtype);
    if (function == CPU_ADD)
        return cpu_add(b, x, y);
    if (function != CPU_COPY)
        return cpu_map(b, function, inputs, op->operand_count);

    switch (op->opcode) {
    case IR_LESS:
        return cpu_binary(b, cpu_function_for(IR_GREATER, dtype), y, x);
    case IR_MINIMUM: /* This and the next two have functions of their own for floats. */
        return cpu_map(b, CPU_SELECT,
                       (struct cpu_view[]){cpu_binary(b, CPU_INT_GREATER, x, y), y, x}, 3);
    case IR_NEG:
        return integer_negation(b, x);
    case IR_ABS:
        return cpu_binary(b, CPU_INT_MAXIMUM, x, integer_negation(b, x));
    case IR_RELU:
        return cpu_with_number(b, CPU_MAXIMUM, x, 0);
    case IR_SILU:
        return cpu_binary(b, CPU_MUL, x, cpu_unary(b, CPU_SIGMOID, x));
    case IR_GELU:
        return lower_gelu(b, x, op->attrs->gelu.mode);
    case IR_CLIP:
        x = cpu_with_number(b, CPU_MAXIMUM, x, op->attrs->clip.min);
        return cpu_with_number(b, CPU_MINIMUM, x, op->attrs->clip.max);
    case IR_CAST:
        return lower_cast(b, x, dtype, op->type->dtype);
    default:
        return cpu_lower_whole(b, op);
    }
}
