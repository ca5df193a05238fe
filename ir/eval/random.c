#include "ir/eval/random.h"

enum { BATCH_COUNT = 512 };

void ir_random_fill(struct ir_random *random, struct ir_tensor *tensor, double deviation)
{
    bool is_float = ir_dtype_is_float(tensor->type.dtype);
    int64_t count = ir_tensor_count(tensor);
    for (int64_t first = 0; first < count; first += BATCH_COUNT) {
        float batch[BATCH_COUNT];
        size_t size = count - first < BATCH_COUNT ? (size_t)(count - first) : BATCH_COUNT;
        for (size_t i = 0; i < size; i++)
            batch[i] = is_float ? (float)(ir_random_normal(random) * deviation)
                                : (float)ir_random_below(random, 2);
        ir_convert(tensor->storage, ir_tensor_address(tensor, first), IR_STORE_F32, batch, size);
    }
}
