#include "runtime/cpu/kernels/prefetch_strategy.h"

/* Sorts in place, since a run allocates nothing and qsort may. */
static float median(float *rates)
{
    for (int i = 1; i < CPU_PREFETCH_TRIALS; i++) {
        float rate = rates[i];
        int at = i;
        for (; at > 0 && rates[at - 1] > rate; at--)
            rates[at] = rates[at - 1];
        rates[at] = rate;
    }
    return rates[CPU_PREFETCH_TRIALS / 2];
}

/* By medians, which pass over page faults and other processes. */
static enum cpu_prefetch_strategy fastest(struct cpu_prefetch_tuner *tuner)
{
    enum cpu_prefetch_strategy best = 0;
    for (enum cpu_prefetch_strategy strategy = 1; strategy < CPU_PREFETCH_COUNT; strategy++) {
        if (median(tuner->rates[strategy]) > median(tuner->rates[best]))
            best = strategy;
    }
    return best;
}

void cpu_prefetch_tuner_record(struct cpu_prefetch_tuner *tuner, double rate)
{
    tuner->rates[tuner->current][tuner->trials++ / CPU_PREFETCH_COUNT] = (float)rate;
    /* Each round starts one further on, so that no strategy always meets the same product of a
     * layer.
     */
    enum cpu_prefetch_strategy next =
        (tuner->trials + tuner->trials / CPU_PREFETCH_COUNT) % CPU_PREFETCH_COUNT;
    tuner->current = cpu_prefetch_tuner_is_choosing(tuner) ? next : fastest(tuner);
}
