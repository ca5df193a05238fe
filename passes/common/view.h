/* A trial rewrite of one kernel, in which a value may be held in other orders than its own.
 *
 * New ops are built beside the old ones, which stay as they are until the trial is kept. */
#ifndef PASSES_COMMON_VIEW_H
#define PASSES_COMMON_VIEW_H

#include "passes/common/order.h"
#include "passes/common/pass.h"

/* A tensor that holds a value's elements, and has the order's shape up to a reshape. */
struct pass_view {
    struct ir_op *stored;
    struct pass_order order;
    struct pass_view *next;
};

struct pass_trial {
    struct pass_context *cx;
    struct ir_region *kernel;
    uint32_t first_new_id;
    bool changed_before;
    int64_t transposed_elements; /* By the new ops, at run time. */
    struct pass_redirect *redirects;
};

struct pass_trial pass_trial_begin(struct pass_context *cx, struct ir_region *kernel);
void pass_trial_end(struct pass_trial *trial, bool keep);

/* A value's views. The first is the value itself, or what has replaced it. NULL fails the pass. */
struct pass_view *pass_views(struct pass_trial *trial, struct ir_op *value);

/* The view that has replaced a value's op, or NULL if the op stays. */
const struct pass_view *pass_replacing_view(const struct pass_trial *trial,
                                            const struct ir_op *value);
void pass_replace_by_view(struct pass_trial *trial, struct ir_op *op, struct ir_op *stored,
                          const struct pass_order *order);

/* Whether the value can be had in an order with no transpose at run time. */
bool pass_has_order(struct pass_trial *trial, struct ir_op *value, const struct pass_order *order);

/* The value in an order, and in that order's shape, built at the cursor if need be. */
struct ir_op *pass_in_order(struct pass_trial *trial, struct ir_op *value,
                            const struct pass_order *order);

/* Has a reader that stays get a replaced value in its own order and shape. */
void pass_restore_for(struct pass_trial *trial, struct ir_use *use);

#endif
