/* How a streamed product draws its weights from memory. Processors differ by up to a fifth in the
 * way that suits them, so the first large products take turns at each, and the fastest stays. No
 * result depends on the choice. */
#ifndef RUNTIME_CPU_PREFETCH_STRATEGY_H
#define RUNTIME_CPU_PREFETCH_STRATEGY_H

#include <stdbool.h>

/* The places that one thread reads from side by side, and whether it prefetches them. */
enum cpu_prefetch_strategy {
    CPU_PREFETCH_PLAIN, /* Four, left to the processor. */
    CPU_PREFETCH_FAR,   /* One, prefetched far ahead: the best on a Zen 5. */
    CPU_PREFETCH_WIDE,  /* Eight, prefetched a little ahead: the best on an Ice Lake. */
    CPU_PREFETCH_COUNT,
};

enum { CPU_PREFETCH_TRIALS = 96 }; /* For each. */

/* A zeroed tuner has not chosen yet. */
struct cpu_prefetch_tuner {
    enum cpu_prefetch_strategy current;
    int trials;
    float rates[CPU_PREFETCH_COUNT][CPU_PREFETCH_TRIALS];
};

static inline bool cpu_prefetch_tuner_is_choosing(const struct cpu_prefetch_tuner *tuner)
{
    return tuner->trials < CPU_PREFETCH_COUNT * CPU_PREFETCH_TRIALS;
}

/* While it is choosing: takes the rate at which the current strategy ran, and moves on. */
void cpu_prefetch_tuner_record(struct cpu_prefetch_tuner *tuner, double rate);

#endif
