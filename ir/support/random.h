/* Seeded random numbers. They come from integer arithmetic alone, so every platform draws the
 * same ones, bit for bit. */
#ifndef IR_SUPPORT_RANDOM_H
#define IR_SUPPORT_RANDOM_H

#include <stdint.h>

struct ir_random {
    uint64_t state;
};

/* A stream of its own for each seed and name, so that a tensor's values depend on no other's. */
struct ir_random ir_random_start(uint64_t seed, const char *name);

uint64_t ir_random_bits(struct ir_random *random);
int64_t ir_random_below(struct ir_random *random, int64_t limit); /* 0 to limit - 1. */
double ir_random_uniform(struct ir_random *random);               /* From 0, below 1. */

/* Mean 0 and deviation 1: the sum of twelve uniform numbers, so never beyond 6. */
double ir_random_normal(struct ir_random *random);

#endif
