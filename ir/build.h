/* Builds ops at a cursor, inferring and checking each one's type.
 *
 * No function here returns NULL. An op that cannot be built is reported at the builder's location
 * and gives the graph's poison value; an op with a poisoned operand gives poison in silence. So
 * build freely, and check the error count and the graph's arena once at the end. */
#ifndef IR_BUILD_H
#define IR_BUILD_H

#include "ir/graph.h"

/* Sources, outputs and derived-only ops go to their own regions, wherever the cursor is. */
struct ir_builder {
    struct ir_graph *graph;
    struct ir_diags *diags;
    struct ir_region *region;
    struct ir_op *before; /* NULL for the end of the region. */
    struct ir_loc loc;
};

/* A list of sizes or axes, for an argument: ir_reshape(b, x, IR_INTS(1, channels, 1, 1)). */
#define IR_INTS(...) ((struct ir_ints){(int)IR_COUNT_OF(((int64_t[]){__VA_ARGS__})), {__VA_ARGS__}})

/* Puts the cursor just ahead of an op, and takes that op's location. */
static inline void ir_build_before(struct ir_builder *b, struct ir_op *op)
{
    b->region = op->region;
    b->before = op;
    b->loc = op->loc;
}

/* Copies the attributes and all that they point to; NULL stands for the defaults. */
struct ir_op *ir_build(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *const *operands,
                       int operand_count, const union ir_attrs *attrs);

/* An op like `model`, which may belong to another graph, on as many other operands. */
struct ir_op *ir_build_like(struct ir_builder *b, const struct ir_op *model,
                            struct ir_op *const *operands);

struct ir_op *ir_input(struct ir_builder *b, const char *name, const struct ir_type *type);
struct ir_op *ir_output(struct ir_builder *b, const char *name, struct ir_op *x);
struct ir_op *ir_constant(struct ir_builder *b, const struct ir_type *type, const void *data);
struct ir_op *ir_scalar(struct ir_builder *b, enum ir_dtype dtype, double number);

struct ir_op *ir_unary(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x);
struct ir_op *ir_binary(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                        struct ir_op *y);

/* The second operand is a scalar of the first one's type. */
struct ir_op *ir_with_number(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                             double number);

/* A bool as the program at the cursor may read it. No port holds a bool, so one from outside a
 * kernel enters as 0 or 1, and is compared there. */
struct ir_op *ir_admit_bool(struct ir_builder *b, struct ir_op *x);

struct ir_op *ir_select(struct ir_builder *b, struct ir_op *cond, struct ir_op *if_true,
                        struct ir_op *if_false);
struct ir_op *ir_clip(struct ir_builder *b, struct ir_op *x, double min, double max);
struct ir_op *ir_matmul(struct ir_builder *b, struct ir_op *x, struct ir_op *y, bool transpose_x,
                        bool transpose_y);

/* A list with no entries stands for its default. */
struct ir_conv_options {
    bool transposed;
    struct ir_ints strides, pad, dilations;
    struct ir_ints output_padding; /* Lengthens each axis of a transposed conv's result. */
    int64_t groups;
};

/* A conv or its transpose, over 1, 2 or 3 axes. `bias` may be NULL. One axis is taken as a row of
 * an image, as the engine takes it. */
struct ir_op *ir_conv(struct ir_builder *b, struct ir_op *x, struct ir_op *w, struct ir_op *bias,
                      const struct ir_conv_options *options);

/* Over one axis, which stays with size 1. */
struct ir_op *ir_reduce(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x, int axis);

/* These return `x` itself where they would change nothing. */
struct ir_op *ir_cast(struct ir_builder *b, struct ir_op *x, enum ir_dtype dtype);
struct ir_op *ir_reshape(struct ir_builder *b, struct ir_op *x, struct ir_ints shape);
struct ir_op *ir_transpose(struct ir_builder *b, struct ir_op *x, struct ir_ints perm);
struct ir_op *ir_swap_axes(struct ir_builder *b, struct ir_op *x, int first, int second);
struct ir_op *ir_slice(struct ir_builder *b, struct ir_op *x, int axis, int64_t start,
                       int64_t size);
struct ir_op *ir_strided_slice(struct ir_builder *b, struct ir_op *x, int axis, int64_t start,
                               int64_t size, int64_t step);
struct ir_op *ir_pad(struct ir_builder *b, struct ir_op *x, int axis, int64_t before, int64_t after,
                     double value);
struct ir_op *ir_concat(struct ir_builder *b, struct ir_op *const *values, int count, int axis);

#endif
