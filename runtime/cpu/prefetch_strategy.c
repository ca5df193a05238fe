#include "runtime/cpu/prefetch_strategy.h"

/* Sorts in place, since a run allocates nothing and qsort may. */
static float median(float *rates)
{
    for (int i = 1; i < CPU_PACE_TRIALS; i++) {
        float rate = rates[i];
        int at = i;
        for (; at > 0 && rates[at - 1] > rate; at--)
            rates[at] = rates[at - 1];
        rates[at] = rate;
    }
    return rates[CPU_PACE_TRIALS / 2];
}

/* By medians, which pass over page faults and other processes. */
static enum cpu_pace fastest(struct cpu_pacer *pacer)
{
    enum cpu_pace best = 0;
    for (enum cpu_pace pace = 1; pace < CPU_PACE_COUNT; pace++) {
        if (median(pacer->rates[pace]) > median(pacer->rates[best]))
            best = pace;
    }
    return best;
}

void cpu_pacer_record(struct cpu_pacer *pacer, double rate)
{
    pacer->rates[pacer->current][pacer->trials++ / CPU_PACE_COUNT] = (float)rate;
    /* Each round starts one further on, so that no pace always meets the same product of a layer.
     */
    enum cpu_pace next = (pacer->trials + pacer->trials / CPU_PACE_COUNT) % CPU_PACE_COUNT;
    pacer->current = cpu_pacer_is_choosing(pacer) ? next : fastest(pacer);
}
