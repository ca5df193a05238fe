/* How elements are stored, and bulk conversion between the forms. Uses F16C or NEON where the
 * processor has them; the results are the same without. */
#ifndef IR_EVAL_CONVERT_H
#define IR_EVAL_CONVERT_H

#include "ir/type.h"

enum ir_storage {
    IR_STORE_F16 = IR_F16,
    IR_STORE_F32 = IR_F32,
    IR_STORE_I32 = IR_I32,
    IR_STORE_BOOL = IR_BOOL,
    IR_STORE_BF16,
};

static inline enum ir_storage ir_storage_of(enum ir_dtype dtype)
{
    return (enum ir_storage)dtype;
}

static inline size_t ir_storage_bytes(enum ir_storage storage)
{
    if (storage == IR_STORE_BOOL)
        return 1;
    return storage == IR_STORE_F32 || storage == IR_STORE_I32 ? 4 : 2;
}

/* One element, as ir_load_element and ir_store_element. */
double ir_storage_load(enum ir_storage storage, const void *data, int64_t index);
void ir_storage_store(enum ir_storage storage, void *data, int64_t index, double value);

/* Rounds to nearest with ties to even, or for i32 towards zero. The arrays do not overlap, and
 * need no alignment. */
void ir_convert(enum ir_storage to_storage, void *to, enum ir_storage from_storage,
                const void *from, size_t count);

#endif
