/* Maps the elements of a large shape onto those of a small one that broadcasts to it. */
#ifndef IR_EVAL_BROADCAST_H
#define IR_EVAL_BROADCAST_H

#include "ir/eval/tensor.h"

/* Axes from the innermost out, with neighbours of one kind merged so that runs are long. */
struct ir_broadcast_map {
    int rank;
    int64_t dims[IR_MAX_RANK];
    int64_t strides[IR_MAX_RANK]; /* In the small shape; 0 along an axis that repeats. */
};

/* Consecutive elements of the large shape, which map to first, first + step, and so on. */
struct ir_run {
    int64_t first, count;
    int64_t step; /* 0 or 1. */
};

struct ir_broadcast_map ir_broadcast_map(const struct ir_type *small, const struct ir_type *large);

/* The longest run that starts at an index of the large shape. */
struct ir_run ir_broadcast_run(const struct ir_broadcast_map *map, int64_t index);

/* Reads `count` elements of the large shape from `first` on, as f32 or i32. */
void ir_broadcast_read(const struct ir_tensor *small, const struct ir_broadcast_map *map,
                       int64_t first, int64_t count, enum ir_storage storage, void *out);

#endif
