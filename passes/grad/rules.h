/* The derivative of each op. A rule gives one operand's share of the gradient. */
#ifndef PASSES_GRAD_RULES_H
#define PASSES_GRAD_RULES_H

#include "passes/pass.h"

struct grad_step {
    struct pass_context *cx;
    struct ir_builder *b;
    struct ir_op *op;
    int index;             /* Of the operand. */
    struct ir_op *g;       /* The gradient at the op's result. */
    bool wide;             /* Floats are taken as f32, and `g` is one already. */
    struct ir_map *copies; /* The request's. */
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

/* Factors, or a product of them, with the zeros set apart: the rest, with 1 for each zero; how many
 * zeros there are; and their sum, which is 0 but has a gradient. */
struct grad_zeros {
    struct ir_op *rest, *count, *sum;
};

struct grad_zeros grad_set_zeros_apart(struct ir_builder *b, struct ir_op *x);
struct ir_op *grad_product_without(struct ir_builder *b, struct grad_zeros product,
                                   struct grad_zeros factor);

/* The rules. Each is for the ops that grad_method_for gives it. */
typedef struct ir_op *grad_rule(const struct grad_step *s);
grad_rule grad_of_elementwise, grad_of_reduce, grad_of_softmax, grad_of_norm, grad_of_cumsum;
grad_rule grad_of_matmul, grad_of_conv;
grad_rule grad_of_reshape, grad_of_transpose, grad_of_tile, grad_of_pad, grad_of_slice,
    grad_of_concat;
grad_rule grad_of_gather, grad_of_scatter;

/* An op with no rule is worked out again in plainer ops, at the cursor, and those are undone. */
typedef struct ir_op *grad_expansion(struct pass_context *cx, const struct ir_op *op);
grad_expansion grad_expand_channel_norm, grad_expand_conv3d, grad_expand_recurrent;
grad_expansion grad_expand_max_pool, grad_expand_separable, grad_expand_grid_sample;

/* One of the two, or neither for an op that has no derivative. */
struct grad_method {
    grad_rule *rule;
    grad_expansion *expansion;
};

struct grad_method grad_method_for(enum ir_opcode opcode);

/* For log(softmax(x)) as one op, with respect to x. `s->op` is the log. */
struct ir_op *grad_of_log_softmax(const struct grad_step *s);

#endif
