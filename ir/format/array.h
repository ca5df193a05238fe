/* An array as it lies in somebody's file: of any element type, and perhaps unaligned. */
#ifndef IR_FORMAT_ARRAY_H
#define IR_FORMAT_ARRAY_H

#include "ir/eval/convert.h"

#define IR_ARRAY_MAX_RANK (2 * IR_MAX_RANK)

struct ir_array {
    enum ir_storage storage; /* IR_STORE_UNKNOWN for a type that we cannot read. */
    int rank;
    int64_t dims[IR_ARRAY_MAX_RANK]; /* A size may be 0. */
    const void *data;
    bool big_endian;
};

/* The number of elements, or -1 if a size is negative or they are more than IR_MAX_ELEMENTS. */
int64_t ir_array_count(const struct ir_array *array);

/* Whether the shapes are equal once all axes of size 1 are left out. */
bool ir_array_fits(const struct ir_array *array, const struct ir_type *type);

/* Whether a tensor can have the array's elements as they are, and in which storage. */
bool ir_array_storage(const struct ir_array *array, enum ir_storage *out_storage);

/* Converts `count` elements from `first` on. Fails for a number that i32 or bool, if that is the
 * storage, cannot hold exactly, and for a finite one beyond the range of f32. */
bool ir_array_read(const struct ir_array *array, int64_t first, int64_t count,
                   enum ir_storage storage, void *out, struct ir_error *err);

#endif
