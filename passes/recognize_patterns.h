/* What the patterns of the pass `recognize` share. Each is given the last op of a possible match,
 * and returns its replacement or NULL. */
#ifndef PASSES_RECOGNIZE_PATTERNS_H
#define PASSES_RECOGNIZE_PATTERNS_H

#include "passes/common/pass.h"

#include <math.h>

enum { PASS_MAX_FACTORS = 4 };

/* A number times powers of values, which is one form for the many ways to write a product. */
struct pass_product {
    double coefficient;
    int count; /* More than PASS_MAX_FACTORS if there are too many to list. */
    struct pass_factor {
        struct ir_op *base;
        double power;
    } factors[PASS_MAX_FACTORS];
};

/* Multiplies out `op`, and those of its operands that nothing else reads. */
struct pass_product pass_product_of(struct ir_op *op);

/* Whether a value is one number throughout, also when that was tiled or converted. */
bool pass_is_number(const struct ir_op *value, double *out_number);

/* The other operand, if `op` is an `opcode` of one value and a number that it does not broadcast.
 */
struct ir_op *pass_beside_number(struct ir_op *op, enum ir_opcode opcode, double *out_number);

/* Allows for a constant that has been rounded to fp16. */
static inline bool pass_is_about(double number, double wanted)
{
    return fabs(number - wanted) <= 0x1p-10 * fabs(wanted);
}

struct ir_op *pass_recognize_activation(struct pass_context *cx, struct ir_op *op);
struct ir_op *pass_recognize_softplus(struct pass_context *cx, struct ir_op *op);
struct ir_op *pass_recognize_norm(struct pass_context *cx, struct ir_op *op);
struct ir_op *pass_recognize_attention(struct pass_context *cx, struct ir_op *op);

#endif
