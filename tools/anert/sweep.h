/* Sweeps: chains of 1x1 convolutions, in sizes that show one limit of a back end each. */
#ifndef TOOLS_ANERT_SWEEP_H
#define TOOLS_ANERT_SWEEP_H

#include "tools/anert/measure.h"

struct chain {
    int channels, width, depth;
};

struct sweep {
    const char *name;
    const struct chain *chains; /* From small to large. */
    size_t count;
};

enum sweep_id { SWEEP_PEAK, SWEEP_DISPATCH, SWEEP_WEIGHTS, SWEEP_ACTIVATIONS, SWEEP_COUNT };

extern const struct sweep sweeps[SWEEP_COUNT];

/* Builds a chain on the session's device, and times it. */
bool sweep_measure(const struct session *session, const struct sweep *sweep, size_t index,
                   const struct measure_effort *effort, struct measurement *out);

/* Whether a run of the chain after `last` should take under `seconds`, going by its FLOPs. */
bool sweep_next_fits(const struct sweep *sweep, size_t last, const struct measurement *measurement,
                     double seconds);

#endif
