/* The state of the pass `layout`, and its rule for each kind of op. A rule either replaces the op
 * at the cursor by a view, or leaves it. */
#ifndef PASSES_LAYOUT_LAYOUT_H
#define PASSES_LAYOUT_LAYOUT_H

#include "passes/common/view.h"

/* Of the axis that a later projection reads as its channels. The size is 0 if there is none. */
struct layout_channels {
    int64_t size, stride;
};

struct layout {
    struct pass_context *cx;
    struct pass_trial trial;
    struct layout_channels *wanted; /* By op id. */
    int conv_count;
    int64_t gain_elements; /* In elements that are not transposed. */
};

/* y = weight * x along one axis of x. */
struct layout_projection {
    struct ir_op *x, *weight, *bias;
    int axis;
    bool weight_transposed; /* It is [inputs, outputs]. */
    bool swaps;             /* y has its last two axes the other way round. */
};

/* products.c */
bool layout_match_projection(struct pass_context *cx, const struct ir_op *op,
                             struct layout_projection *out);
int64_t layout_row_count(const struct layout_projection *p);
void layout_project(struct layout *l, struct ir_op *op, const struct layout_projection *p);
void layout_multiply(struct layout *l, struct ir_op *op);

/* Reshapes an order so that a conv can read it, with an axis of the value as its channels. */
bool layout_make_image(struct pass_order *order, const struct ir_type *type, int axis);

/* Such an order, and if possible one that the value is held in already. */
struct pass_order layout_image_order(struct layout *l, struct ir_op *x, int axis);

/* follow.c */
void layout_transpose(struct layout *l, struct ir_op *op);
void layout_elementwise(struct layout *l, struct ir_op *op);
void layout_reduce(struct layout *l, struct ir_op *op);
void layout_tile(struct layout *l, struct ir_op *op);
void layout_pad(struct layout *l, struct ir_op *op);

/* A softmax, a norm, a slice or a concat: `axis` is the field of `attrs` that names its axis. */
void layout_along_axis(struct layout *l, struct ir_op *op, union ir_attrs *attrs, int64_t *axis);

#endif
