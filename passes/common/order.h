/* The order in which one tensor holds the elements of another.
 *
 * An order is a shape with a stride for each axis: how far one step along that axis goes in the
 * other tensor's dense elements. A [1, S, C] value held as [1, C, 1, S] has the strides
 * [0, 1, 0, C]. A reshape of the value leaves its order as it is, and a transpose changes only the
 * strides, so neither moves any data. */
#ifndef PASSES_COMMON_ORDER_H
#define PASSES_COMMON_ORDER_H

#include "ir/op.h"

struct pass_order {
    struct ir_ints shape;
    int64_t strides[2 * IR_MAX_RANK]; /* 0 for an axis of size 1. */
};

/* A value as it stands, and with its axes permuted. */
struct pass_order pass_order_plain(const struct ir_type *type);
struct pass_order pass_order_permuted(const struct ir_type *type, struct ir_ints perm);

/* As [N, C, H, W], where C is the given axis of the value. */
struct pass_order pass_order_channels_first(const struct ir_type *type, int axis);

/* Whether a reshape is all that lies between two orders. */
bool pass_orders_agree(const struct pass_order *a, const struct pass_order *b);

/* The axis of `type` along which a stride steps, or -1 for 0. */
int pass_axis_of_stride(const struct ir_type *type, int64_t stride);

/* Splits the order's axes until each lies within one axis of `type`. The functions below need
 * that. False if there is no such split, or it has too many axes for the engine. */
bool pass_order_align(struct pass_order *order, const struct ir_type *type);

/* The one axis of the order that covers `axis` of the value, after merging its parts if they are
 * neighbours. -1 if they are not, or if the axis has size 1. */
int pass_order_isolate(struct pass_order *order, const struct ir_type *type, int axis);

/* Moves the order's axes of size 1 so that it has four axes, and `index` becomes the second. False
 * if too many others stand before or after that one. */
bool pass_order_as_image(struct pass_order *order, int index);

/* Adds an axis of the value that the order lacks, inside the one that it follows in the value.
 * False if that makes too many axes for the engine. */
bool pass_order_add_axis(struct pass_order *order, const struct ir_type *type, int axis);

/* The like order for a value whose shape is `to` in place of `from`. Axes are matched from the
 * last, and one that changes to a size other than 1 must be isolated. */
struct pass_order pass_order_resized(const struct pass_order *order, const struct ir_type *from,
                                     const struct ir_type *to);

/* The order in which the same tensor holds the transpose of the value. */
struct pass_order pass_order_transposed(const struct pass_order *order, const struct ir_type *type,
                                        struct ir_ints perm);

/* Finds the reshape and the transpose that lead from one order to another, up to a last reshape.
 * False if one transpose cannot do that. It always can to or from a plain order. */
bool pass_order_route(const struct pass_order *from, const struct pass_order *to,
                      struct ir_ints *out_shape, struct ir_ints *out_perm);

#endif
