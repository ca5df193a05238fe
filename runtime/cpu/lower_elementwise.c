/* Lowers elementwise ops. Those with no function of their own are spelled out, which costs little
 * once the pieces are fused. */
#include "ir/op_labels.h"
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
        [IR_ROUND] = {CPU_ROUND},
        [IR_FLOOR] = {CPU_FLOOR},
        [IR_SOFTPLUS] = {CPU_SOFTPLUS},
        [IR_LOGICAL_AND] = {CPU_MINIMUM},
        [IR_LOGICAL_OR] = {CPU_MAXIMUM},
    };
    return opcode < IR_COUNT_OF(functions) ? functions[opcode][dtype == IR_I32] : CPU_COPY;
}

/* The float 0 has the bits of the i32 0. */
static struct cpu_view integer_negation(struct cpu_builder *b, struct cpu_view x)
{
    return cpu_binary(b, CPU_INT_SUB, cpu_number(b, 0), x);
}

static struct cpu_view choose(struct cpu_builder *b, struct cpu_view cond, struct cpu_view if_true,
                              struct cpu_view if_false)
{
    return cpu_map(b, CPU_SELECT, (struct cpu_view[]){cond, if_true, if_false}, 3);
}

static struct cpu_view if_negative(struct cpu_builder *b, struct cpu_view x, struct cpu_view result)
{
    return choose(b, cpu_binary(b, CPU_GREATER, cpu_number(b, 0), x), result, x);
}

static struct cpu_view at_least(struct cpu_builder *b, enum ir_dtype dtype, struct cpu_view x,
                                struct cpu_view y)
{
    struct cpu_view more = cpu_binary(b, cpu_function_for(IR_GREATER, dtype), x, y);
    return cpu_binary(b, CPU_ADD, more, cpu_binary(b, cpu_function_for(IR_EQUAL, dtype), x, y));
}

/* Takes in a product that nothing else reads, which is then left unread. */
static struct cpu_view lower_add(struct cpu_builder *b, const struct ir_op *op)
{
    for (int side = 0; side < 2; side++) {
        const struct ir_op *term = ir_operand(op, side);
        const struct cpu_node *node = cpu_operand(b, op, side).node;
        if (term->opcode != IR_MUL || !ir_has_one_use(term) || node->kind != CPU_NODE_MAP ||
            node->function != CPU_MUL || !ir_shape_equal(term->type, op->type))
            continue;
        struct cpu_view inputs[] = {cpu_operand(b, term, 0), cpu_operand(b, term, 1),
                                    cpu_operand(b, op, !side)};
        return cpu_map(b, CPU_MUL_ADD, inputs, 3);
    }
    return cpu_add(b, cpu_operand(b, op, 0), cpu_operand(b, op, 1));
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

    double number;
    if (op->opcode == IR_POW && dtype != IR_I32 && ir_is_splat(ir_operand(op, 1), &number) &&
        number == 2) {
        x.dims = cpu_shape_of(op);
        return cpu_binary(b, CPU_MUL, x, x);
    }
    if (op->opcode == IR_MUL && op->type == ir_operand(op, 0)->type &&
        ir_is_splat(ir_operand(op, 1), &number) && number == 1)
        return x;
    enum cpu_function function = cpu_function_for(op->opcode, dtype);
    if (function == CPU_ADD)
        return lower_add(b, op);
    if (function != CPU_COPY)
        return cpu_map(b, function, inputs, op->operand_count);

    switch (op->opcode) {
    case IR_LESS:
        return cpu_binary(b, cpu_function_for(IR_GREATER, dtype), y, x);
    case IR_MINIMUM: /* This and the next two have functions of their own for floats. */
        return choose(b, cpu_binary(b, CPU_INT_GREATER, x, y), y, x);
    case IR_NEG:
        return integer_negation(b, x);
    case IR_ABS:
        return cpu_binary(b, CPU_INT_MAXIMUM, x, integer_negation(b, x));
    case IR_RELU:
        return cpu_unary(b, CPU_RELU, x);
    case IR_SILU:
        return cpu_binary(b, CPU_MUL, x, cpu_unary(b, CPU_SIGMOID, x));
    case IR_GELU:
        return cpu_unary(b, op->attrs->gelu.mode == IR_GELU_TANH ? CPU_GELU_TANH : CPU_GELU, x);
    case IR_CLIP:
        return cpu_with_numbers(b, CPU_CLIP, x, op->attrs->clip.min, op->attrs->clip.max);
    case IR_CAST:
        return lower_cast(b, x, dtype, op->type->dtype);
    case IR_GREATER_EQUAL:
        return at_least(b, dtype, x, y);
    case IR_LESS_EQUAL:
        return at_least(b, dtype, y, x);
    case IR_NOT_EQUAL:
    case IR_LOGICAL_XOR:
        return cpu_with_number(b, CPU_EQUAL, cpu_binary(b, cpu_function_for(IR_EQUAL, dtype), x, y),
                               0);
    case IR_LOGICAL_NOT:
        return cpu_with_number(b, CPU_EQUAL, x, 0);
    case IR_LEAKY_RELU:
        return if_negative(b, x, cpu_with_number(b, CPU_MUL, x, op->attrs->activation.alpha));
    case IR_PRELU:
        return if_negative(b, x, cpu_binary(b, CPU_MUL, x, y));
    case IR_ELU: /* exp(x) - 1 would cancel near 0, and this equals it. */
        y = cpu_with_number(b, CPU_ADD, cpu_unary(b, CPU_EXP, x), 1);
        y = cpu_binary(b, CPU_MUL, y, cpu_unary(b, CPU_TANH, cpu_with_number(b, CPU_MUL, x, 0.5)));
        return if_negative(b, x, cpu_with_number(b, CPU_MUL, y, op->attrs->activation.alpha));
    case IR_THRESHOLDED_RELU:
        y = cpu_binary(b, CPU_GREATER, cpu_number(b, op->attrs->activation.alpha), x);
        return choose(b, y, cpu_number(b, 0), x);
    case IR_SOFTSIGN: /* Held to finite numbers, so that infinity gives 1. */
        x = cpu_with_numbers(b, CPU_CLIP, x, -FLT_MAX, FLT_MAX);
        return cpu_binary(b, CPU_DIV, x, cpu_with_number(b, CPU_ADD, cpu_unary(b, CPU_ABS, x), 1));
    case IR_HARD_SIGMOID:
        return cpu_with_numbers(b, CPU_HARD_SIGMOID, x, op->attrs->activation.alpha,
                                op->attrs->activation.beta);
    case IR_CEIL:
        return cpu_unary(b, CPU_NEG, cpu_unary(b, CPU_FLOOR, cpu_unary(b, CPU_NEG, x)));
    case IR_SIGN:
        if (dtype == IR_I32)
            return cpu_lower_whole(b, op);
        y = if_negative(b, x, cpu_number(b, -1));
        return choose(b, cpu_with_number(b, CPU_GREATER, x, 0), cpu_number(b, 1), y);
    case IR_HARD_SWISH:
        x = cpu_with_number(b, CPU_MAXIMUM, x, -3);
        return cpu_with_numbers(b, CPU_HARD_SWISH, x, 1.0 / 6, 0.5);

    // clang-format off
    case IR_POW: case IR_FLOOR_DIV: case IR_TRUNC_DIV: case IR_MOD: case IR_FMOD: case IR_TAN:
    case IR_ASIN: case IR_ACOS: case IR_ATAN: case IR_SINH: case IR_COSH: case IR_ASINH:
    case IR_ACOSH: case IR_ATANH:
        return cpu_lower_whole(b, op);

    /* These have functions of their own, for every type that they take. */
    case IR_ADD: case IR_SUB: case IR_MUL: case IR_DIV: case IR_MAXIMUM: case IR_GREATER:
    case IR_EQUAL: case IR_SELECT: case IR_LOGICAL_AND: case IR_LOGICAL_OR: case IR_EXP:
    case IR_LOG: case IR_SQRT: case IR_RSQRT: case IR_TANH: case IR_SIGMOID: case IR_ERF:
    case IR_SIN: case IR_COS: case IR_ROUND: case IR_FLOOR: case IR_SOFTPLUS:
    case IR_EVERY_OTHER_OP:
        break;
        // clang-format on
    }
    return (struct cpu_view){0};
}
