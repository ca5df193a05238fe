/* Boxes of elements within a tensor, and which box of its operands an op needs for one. */
#ifndef IR_WEIGHTS_BOX_H
#define IR_WEIGHTS_BOX_H

#include "ir/format/safetensors.h"
#include "ir/graph.h"

struct ir_box {
    int rank;
    int64_t start[IR_MAX_RANK], size[IR_MAX_RANK];
};

struct ir_box ir_box_whole(const struct ir_type *type);
struct ir_type ir_box_type(const struct ir_box *box, enum ir_dtype dtype);
int64_t ir_box_count(const struct ir_box *box);

/* Grows `box` until it holds `other` too. */
void ir_box_cover(struct ir_box *box, const struct ir_box *other);

/* Whether an op works out each index of its first axis from its own rows of its first operand: a
 * reduction of other axes, or an op on a palette. The latter take a group of rows at a time. */
bool ir_box_keeps_rows(const struct ir_op *op);
int64_t ir_box_group_rows(const struct ir_op *nearest_entry);

/* The least box around `wanted` that the op can work out by itself: for most ops, the whole. */
struct ir_box ir_box_widen(const struct ir_op *op, const struct ir_box *wanted);

/* What the op reads of an operand to work out a box that has been widened. For a concat that
 * can be an empty box. */
struct ir_box ir_box_of_operand(const struct ir_op *op, int operand, const struct ir_box *box);

/* The attributes under which a pad turns that part of its operand into the box. */
union ir_attrs ir_box_pad_attrs(const struct ir_op *pad, const struct ir_box *box);

/* Where a box lies in the dense elements of another that holds it, as runs of equal length. */
struct ir_runs {
    int64_t count, length;
    int64_t first; /* Where the run at hand starts. */
    int outer_rank;
    int64_t index[IR_MAX_RANK], size[IR_MAX_RANK], stride[IR_MAX_RANK];
};

struct ir_runs ir_runs_start(const struct ir_box *box, const struct ir_box *within);
void ir_runs_next(struct ir_runs *runs);

/* A box of `from`, which holds the box `within`. It is a view if the elements are adjacent. */
bool ir_box_crop(const struct ir_tensor *from, const struct ir_box *within,
                 const struct ir_box *box, struct ir_tensor *out, struct ir_error *err);

/* A box of a named weight, as ir_weight_load gives the whole. */
bool ir_weight_load_box(const struct ir_op *weight, const struct ir_checkpoint *checkpoint,
                        const struct ir_box *box, struct ir_tensor *out, struct ir_error *err);

#endif
