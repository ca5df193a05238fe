/* Arrangements that front ends share, built from the ops of the IR.
 *
 * Like the functions of ir/build.h, nothing in this folder returns NULL: a mistake is reported at
 * the builder's location and gives poison, and poison gives poison in silence. A negative axis
 * counts from the end. */
#ifndef IR_COMPOSE_LAYOUT_H
#define IR_COMPOSE_LAYOUT_H

#include "ir/build.h"

/* Reports an error, and gives poison. */
struct ir_op *ir_compose_refuse(struct ir_builder *b, const char *format, ...) IR_PRINTF(2, 3);

/* Counts an axis from the front. False for poison, or after reporting an axis that `x` lacks. */
bool ir_compose_axis(struct ir_builder *b, const struct ir_op *x, int *axis);

/* A vector, shaped to broadcast along an axis of a tensor of that rank. A scalar stays as it is. */
struct ir_op *ir_along_axis(struct ir_builder *b, struct ir_op *vector, int axis, int rank);

/* Repeats `x` until it has `shape`, to which it must broadcast. */
struct ir_op *ir_broadcast_to(struct ir_builder *b, struct ir_op *x, struct ir_ints shape);
struct ir_op *ir_filled(struct ir_builder *b, enum ir_dtype dtype, struct ir_ints shape,
                        double number);

/* A constant of i32: start, start + stride, and so on. */
struct ir_op *ir_iota(struct ir_builder *b, int64_t start, int64_t count, int64_t stride);

/* Adds axes of size 1. `axes` counts among those of the result. */
struct ir_op *ir_expand_dims(struct ir_builder *b, struct ir_op *x, struct ir_ints axes);

/* Joins tensors of one shape along a new axis. Overwrites `values`. */
struct ir_op *ir_stack(struct ir_builder *b, struct ir_op **values, int count, int axis);

/* The indices that a slice takes from one axis. `stride` may be negative. */
struct ir_run {
    int64_t start, count, stride;
};

/* Python's begin:end:stride, for any int64 bounds and a stride that is not 0. The count may be 0,
 * which no tensor can have. */
struct ir_run ir_run_between(int64_t begin, int64_t end, int64_t stride, int64_t length);

struct ir_op *ir_slice_run(struct ir_builder *b, struct ir_op *x, int axis, struct ir_run run);
struct ir_op *ir_reverse(struct ir_builder *b, struct ir_op *x, int axis);

/* A gather; or for constant ids that are a few runs, as those of a roll are, slices, which the
 * engine has. */
struct ir_op *ir_take(struct ir_builder *b, struct ir_op *x, struct ir_op *ids, int axis);

/* `x`, with `update` in place of what `runs`, one for each axis, would take. Strides must be 1. */
struct ir_op *ir_slice_update(struct ir_builder *b, struct ir_op *x, const struct ir_run *runs,
                              struct ir_op *update);

/* Indices that count from the front, for ones of which the negative count from the end. Each row of
 * `depth` indices is for as many axes, of these `lengths`. Gives a constant for a constant. */
struct ir_op *ir_wrap_indices(struct ir_builder *b, struct ir_op *ids, const int64_t *lengths,
                              int64_t depth);

/* How the channels of [N, C, H, W] are numbered when blocks of pixels are moved into them. */
enum ir_block_order {
    IR_BLOCK_OFFSET_FIRST,  /* ONNX's DCR, and MIL's depth_to_space. */
    IR_BLOCK_CHANNEL_FIRST, /* ONNX's CRD, and pixel_shuffle. */
};

struct ir_op *ir_depth_to_space(struct ir_builder *b, struct ir_op *x, int64_t block,
                                enum ir_block_order order);
struct ir_op *ir_space_to_depth(struct ir_builder *b, struct ir_op *x, int64_t block,
                                enum ir_block_order order);

#endif
