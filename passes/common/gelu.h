/* The tanh formula: gelu(x) = x (1 + tanh(LINEAR x + CUBIC x^3)) / 2. */
#ifndef PASSES_COMMON_GELU_H
#define PASSES_COMMON_GELU_H

#include "ir/build.h"

#define PASS_GELU_LINEAR 0.7978845608028654 /* sqrt(2 / pi) */
#define PASS_GELU_CUBIC (0.044715 * PASS_GELU_LINEAR)

/* Beyond this the tanh is 1 or -1 even in fp32. The cube would overflow fp16 from about 40. */
#define PASS_GELU_SATURATION 6.0

/* The tanh of the formula, for an x that has been clipped to the saturation. */
static inline struct ir_op *pass_gelu_tanh(struct ir_builder *b, struct ir_op *x)
{
    struct ir_op *slope = ir_with_number(b, IR_MUL, ir_binary(b, IR_MUL, x, x), PASS_GELU_CUBIC);
    slope = ir_with_number(b, IR_ADD, slope, PASS_GELU_LINEAR);
    return ir_unary(b, IR_TANH, ir_binary(b, IR_MUL, x, slope));
}

#endif
