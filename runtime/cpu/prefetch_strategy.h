/* How a streamed product draws its weights from memory. Processors differ by up to a fifth in the
 * way that suits them, so the first large products take turns at each, and the fastest stays. No
 * result depends on the choice. */
#ifndef RUNTIME_CPU_PREFETCH_STRATEGY_H
#define RUNTIME_CPU_PREFETCH_STRATEGY_H

#include <stdbool.h>

/* The places that one thread reads from side by side, and whether it prefetches them. */
enum cpu_pace {
    CPU_PACE_PLAIN, /* Four, left to the processor. */
    CPU_PACE_FAR,   /* One, prefetched far ahead: the best on a Zen 5. */
    CPU_PACE_WIDE,  /* Eight, prefetched a little ahead: the best on an Ice Lake. */
    CPU_PACE_COUNT,
};

enum { CPU_PACE_TRIALS = 96 }; /* For each. */

/* A zeroed pacer has not chosen yet. */
struct cpu_pacer {
    enum cpu_pace current;
    int trials;
    float rates[CPU_PACE_COUNT][CPU_PACE_TRIALS];
};

static inline bool cpu_pacer_is_choosing(const struct cpu_pacer *pacer)
{
    return pacer->trials < CPU_PACE_COUNT * CPU_PACE_TRIALS;
}

/* While it is choosing: takes the rate at which the current pace ran, and moves on. */
void cpu_pacer_record(struct cpu_pacer *pacer, double rate);

#endif
