/* The derivative of each op. A rule gives one operand's share of the gradient. */
#ifndef PASSES_GRAD_RULES_H
#define PASSES_GRAD_RULES_H

#include "passes/pass.h"

struct grad_step {
    struct pass_context *cx;
    struct ir_builder *b;
    struct ir_op *op;
    int index;       /* Of the operand. */
    struct ir_op *g; /* The gradient at the op's result. */
    bool wide;       /* Floats are taken as f32, and `g` is one already. */
};

/* Forward values, in the type that the rule computes in. */
struct ir_op *grad_forward(const struct grad_step *s, struct ir_op *value);

static inline struct ir_op *grad_operand(const struct grad_step *s, int index)
{
    return grad_forward(s, ir_operand(s->op, index));
}

/* The shape of the share that is wanted. */
static inline const struct ir_type *grad_wanted(const struct grad_step *s)
{
    return ir_operand(s->op, s->index)->type;
}

/* Each undoes the other's effect on shapes: a sum over what broadcasting repeated, and repeating.
 */
struct ir_op *grad_sum_to(struct ir_builder *b, struct ir_op *g, const struct ir_type *shape);
struct ir_op *grad_repeat_to(struct ir_builder *b, struct ir_op *g, const struct ir_type *shape);

/* The sum over every axis but one, as a vector. */
struct ir_op *grad_sum_but(struct ir_builder *b, struct ir_op *g, int axis);

/* Each returns NULL for an op that is not of its family. */
struct ir_op *grad_of_elementwise(const struct grad_step *s);
struct ir_op *grad_of_reduction(const struct grad_step *s);
struct ir_op *grad_of_product(const struct grad_step *s);
struct ir_op *grad_of_layout(const struct grad_step *s);

/* For log(softmax(x)) as one op, with respect to x. `s->op` is the log. */
struct ir_op *grad_of_log_softmax(const struct grad_step *s);

#endif
