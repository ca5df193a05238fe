/* Builds nodes. When memory runs out these return views of a stand-in of the right shape, so
 * build freely, and check the arena once at the end. */
#ifndef RUNTIME_CPU_BUILD_H
#define RUNTIME_CPU_BUILD_H

#include "ir/graph.h"
#include "runtime/cpu/layout.h"

struct cpu_builder {
    struct ir_arena *arena;
    struct cpu_node *last; /* Each node follows its inputs. */
    struct cpu_node *stand_in;
    struct cpu_node *zero;   /* What cpu_number(b, 0) gives, once it has been asked for. */
    bool has_images;         /* Whether any conv or pool has made one. */
    struct cpu_view *values; /* Of the ops that have been lowered, by id. */
};

/* An fp32 node among the program's values, which the caller completes. */
struct cpu_node *cpu_node_create(struct cpu_builder *b, enum cpu_node_kind kind,
                                 struct cpu_shape dims, const struct cpu_view *inputs, int count);

struct cpu_view cpu_number(struct cpu_builder *b, double number);

/* Inputs broadcast. Only the result of CPU_COPY is sure to lie in the order of its axes. */
struct cpu_view cpu_map(struct cpu_builder *b, enum cpu_function function,
                        const struct cpu_view *inputs, int count);
struct cpu_view cpu_unary(struct cpu_builder *b, enum cpu_function function, struct cpu_view x);
struct cpu_view cpu_binary(struct cpu_builder *b, enum cpu_function function, struct cpu_view x,
                           struct cpu_view y);
struct cpu_view cpu_with_number(struct cpu_builder *b, enum cpu_function function,
                                struct cpu_view x, double number);
struct cpu_view cpu_with_numbers(struct cpu_builder *b, enum cpu_function function,
                                 struct cpu_view x, double y, double z);

/* The axis stays, with size 1. */
struct cpu_view cpu_fold(struct cpu_builder *b, enum cpu_function function, struct cpu_view x,
                         int axis);

/* Copies only where no view has that shape. */
struct cpu_view cpu_reshape(struct cpu_builder *b, struct cpu_view x, struct cpu_shape dims);

/* The same elements one after another in memory, copied only if they are not. */
struct cpu_view cpu_dense(struct cpu_builder *b, struct cpu_view x);

/* `size` indices of an axis, `step` apart. */
static inline struct cpu_view cpu_view_stride(struct cpu_view x, int axis, int64_t start,
                                              int64_t size, int64_t step)
{
    int64_t unit = x.strides.at[axis];
    x.offset += start * unit;
    cpu_view_set_axis(&x, axis, size, size > 1 ? unit * step : 0);
    return x;
}

/* Gives the views the same sizes on the axes before `end`. */
void cpu_broadcast(struct cpu_view *views, int count, int end);

static inline struct cpu_shape cpu_shape_of(const struct ir_op *op)
{
    return cpu_shape_from(op->type->dims, op->type->rank);
}

static inline struct cpu_view cpu_operand(const struct cpu_builder *b, const struct ir_op *op,
                                          int index)
{
    return b->values[ir_operand(op, index)->id];
}

/* One of the axes of `op`, as views number them. */
static inline int cpu_axis_of(const struct ir_op *op, int64_t axis)
{
    return CPU_RANK - op->type->rank + (int)axis;
}

#endif
