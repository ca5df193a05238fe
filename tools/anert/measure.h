/* Timing a model. A function that returns false has printed why. */
#ifndef TOOLS_ANERT_MEASURE_H
#define TOOLS_ANERT_MEASURE_H

#include "tools/anert/session.h"

struct measure_effort {
    int64_t warmup, runs; /* With no `runs`, as many as fit in `seconds`. */
    double seconds;
};

/* In milliseconds. Percentiles go by nearest rank. */
struct spread {
    double min, p50, p90, p99, mean;
};

/* The parts of one use of a model, and their sum. */
enum phase { PHASE_COPY_IN, PHASE_RUN, PHASE_COPY_OUT, PHASE_TOTAL, PHASE_COUNT };

struct measurement {
    char name[96];
    double compile_ms, load_ms;
    struct spread phases[PHASE_COUNT];
    int64_t runs;
    double flops; /* These are for one run. */
    double dispatches;
    double copied_bytes;                      /* Between programs. */
    double working_set_bytes;                 /* Known only in a sweep. */
    size_t engine_ops, cpu_ops, unplaced_ops; /* As in anert_model_info. */
};

/* Start one just before a load. */
struct stopwatch {
    double start_seconds, compile_seconds;
};

struct stopwatch measure_start(const struct session *session);
void measure_load(const struct session *session, struct stopwatch stopwatch,
                  struct measurement *measurement);

/* Takes a session whose inputs have been gathered. */
bool measure_runs(const struct session *session, const struct measure_effort *effort,
                  struct measurement *measurement);

static inline double measurement_tflops(const struct measurement *measurement)
{
    double milliseconds = measurement->phases[PHASE_RUN].p50;
    return milliseconds > 0 ? measurement->flops / milliseconds * 1e-9 : 0;
}

#endif
