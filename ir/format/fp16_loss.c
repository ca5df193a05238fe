#include "ir/format/fp16_loss.h"

#include "ir/support/fp16.h"

#include <math.h>

#define TINY 0x1p-20

enum { BLOCK = 256 };

enum ir_fp16_loss ir_fp16_loss_of(const struct ir_array *array)
{
    if (array->storage != IR_STORE_F32 && array->storage != IR_STORE_F64 &&
        array->storage != IR_STORE_BF16)
        return IR_FP16_LOSES_NOTHING;
    bool tiny = true, whole = true, rounded = false, positive = false, negative = false;
    int64_t count = ir_array_count(array);
    for (int64_t first = 0; first < count && (tiny || whole); first += BLOCK) {
        float block[BLOCK];
        struct ir_error ignored;
        int64_t size = count - first < BLOCK ? count - first : BLOCK;
        if (!ir_array_read(array, first, size, IR_STORE_F32, block, &ignored))
            return IR_FP16_LOSES_NOTHING;
        for (int64_t i = 0; i < size; i++) {
            if (block[i] == 0)
                continue;
            tiny &= fabsf(block[i]) < TINY;
            whole &= block[i] == floorf(block[i]) && fabsf(block[i]) <= 0x1p24F;
            rounded |= ir_f16_to_float(ir_f16_from_double(block[i])) != block[i];
            *(block[i] > 0 ? &positive : &negative) = true;
        }
    }
    if (tiny && rounded && !(array->rank < 2 && positive && negative))
        return IR_FP16_LOSES_ALL;
    return whole && rounded && positive ? IR_FP16_LOSES_INTEGERS : IR_FP16_LOSES_NOTHING;
}
