/* SplitMix64 (Steele, Lea and Flood, 2014). */
#include "ir/support/random.h"

#include "ir/support/digest.h"

#include <string.h>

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
