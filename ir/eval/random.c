/* SplitMix64 (Steele, Lea and Flood, 2014). */
#include "ir/eval/random.h"

#include "ir/support/digest.h"

#include <string.h>

enum { BATCH_COUNT = 512 };

struct ir_random ir_random_start(uint64_t seed, const char *name)
{
    struct ir_random random = {seed};
    return (struct ir_random){ir_random_bits(&random) ^ ir_hash(name, strlen(name))};
}

uint64_t ir_random_bits(struct ir_random *random)
{
    uint64_t z = random->state += UINT64_C(0x9e3779b97f4a7c15);
    z = (z ^ (z >> 30)) * UINT64_C(0xbf58476d1ce4e5b9);
    z = (z ^ (z >> 27)) * UINT64_C(0x94d049bb133111eb);
    return z ^ (z >> 31);
}

int64_t ir_random_below(struct ir_random *random, int64_t limit)
{
    return (int64_t)(ir_random_bits(random) % (uint64_t)limit);
}

double ir_random_uniform(struct ir_random *random)
{
    return (double)(ir_random_bits(random) >> 11) * 0x1p-53;
}

/* The usual transforms need log or cos, whose last bit differs between C libraries. */
double ir_random_normal(struct ir_random *random)
{
    const uint64_t even_fields = UINT64_C(0x0000ffff0000ffff);
    uint64_t sums = 0;
    for (int i = 0; i < 3; i++) {
        uint64_t bits = ir_random_bits(random);
        sums += (bits & even_fields) + ((bits >> 16) & even_fields);
    }
    int64_t total = (int64_t)((sums & UINT32_MAX) + (sums >> 32));
    return (double)(total - INT64_C(6) * UINT16_MAX) * 0x1p-16;
}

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
