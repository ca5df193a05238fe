#include "tools/anert/sweep.h"

#include "ir/eval/random.h"
#include "ir/support/fp16.h"
#include "tools/anert/builtin.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const struct chain peak_chains[] = {{64, 64, 4},    {128, 128, 8},  {256, 256, 8},
                                           {512, 256, 8},  {512, 256, 32}, {512, 512, 64},
                                           {768, 1024, 64}};
static const struct chain dispatch_chains[] = {{32, 32, 1}};

/* Reports differ on whether on-chip memory must hold the whole program or only each operand, so the
 * working set grows once through the weights and once through the activations. */
static const struct chain weight_chains[] = {{256, 64, 1},  {512, 64, 1},  {1024, 64, 1},
                                             {2048, 64, 1}, {3072, 64, 1}, {4096, 64, 1},
                                             {5120, 64, 1}, {6144, 64, 1}};
static const struct chain activation_chains[] = {{256, 256, 4},  {256, 1024, 4}, {256, 2048, 4},
                                                 {256, 4096, 4}, {256, 8192, 4}, {256, 16384, 4}};

const struct sweep sweeps[SWEEP_COUNT] = {
    [SWEEP_PEAK] = {"peak", peak_chains, IR_COUNT_OF(peak_chains)},
    [SWEEP_DISPATCH] = {"dispatch", dispatch_chains, IR_COUNT_OF(dispatch_chains)},
    [SWEEP_WEIGHTS] = {"weights", weight_chains, IR_COUNT_OF(weight_chains)},
    [SWEEP_ACTIVATIONS] = {"activations", activation_chains, IR_COUNT_OF(activation_chains)},
};

static const char chain_source[] = "graph main(x: f16[1, C, 1, W]) {\n"
                                   "  for i in 0..N {\n"
                                   "    x = conv(x, weight(\"w{i}\", f16[C, C]))\n"
                                   "  }\n"
                                   "  return y = x\n"
                                   "}\n";

/* Each layer sees the same random numbers from a different start, so no two are equal. Their
 * variance of 1 / channels keeps activations near 1, clear of overflow and of denormals. */
static bool make_weights(struct ir_arena *arena, struct chain chain, struct anert_weights *out)
{
    size_t count = (size_t)chain.channels * (size_t)chain.channels + (size_t)chain.depth;
    uint16_t *values = ir_arena_array(arena, count, sizeof *values);
    struct anert_weight *tensors = ir_arena_array(arena, (size_t)chain.depth, sizeof *tensors);
    if (arena->failed)
        return false;
    struct ir_random random = ir_random_start(0, "weights");
    double span = sqrt(12.0 / chain.channels);
    for (size_t i = 0; i < count; i++)
        values[i] = ir_f16_from_double((ir_random_uniform(&random) - 0.5) * span);
    for (int layer = 0; layer < chain.depth; layer++)
        tensors[layer] = (struct anert_weight){ir_arena_printf(arena, "w%d", layer),
                                               {ANERT_F16, 2, {chain.channels, chain.channels}},
                                               values + layer};
    *out = (struct anert_weights){.tensors = tensors, .count = (size_t)chain.depth};
    return !arena->failed;
}

static bool load_chain(struct session *session, struct chain chain, struct measurement *measurement)
{
    struct builtin builtin = {0};
    struct anert_model_options options = {0};
    struct ir_error cause;
    const char *source =
        ir_arena_printf(&builtin.arena, "param C = %d\nparam W = %d\nparam N = %d\n%s",
                        chain.channels, chain.width, chain.depth, chain_source);
    bool ok = (make_weights(&builtin.arena, chain, &options.weights) || ir_fail_memory(&cause)) &&
              builtin_compile(&builtin, measurement->name, source, &cause);
    if (ok) {
        struct anert_error err;
        struct stopwatch stopwatch = measure_start(session);
        enum anert_status status =
            anert_model_load(session->device, builtin.path, &options, &session->model, &err);
        measure_load(session, stopwatch, measurement);
        ok = session_check(session, status, &err);
    } else {
        cli_error(session->command, "%s", cause.message);
    }
    builtin_fini(&builtin);
    return ok;
}

bool sweep_measure(const struct session *session, const struct sweep *sweep, size_t index,
                   const struct measure_effort *effort, struct measurement *out)
{
    struct chain chain = sweep->chains[index];
    double elements = (double)chain.channels * (chain.depth * chain.channels + 2 * chain.width);
    *out = (struct measurement){.working_set_bytes = elements * sizeof(uint16_t)};
    snprintf(out->name, sizeof out->name, "%s %dx%dx%d", sweep->name, chain.channels, chain.width,
             chain.depth);
    struct session own = {.command = session->command,
                          .options = &(struct session_options){.random = true},
                          .device = session->device};
    bool ok = load_chain(&own, chain, out) && session_gather_inputs(&own) &&
              measure_runs(&own, effort, out);
    own.device = NULL;
    session_fini(&own);
    return ok;
}

static double work_of(struct chain chain)
{
    return (double)chain.channels * chain.channels * chain.width * chain.depth;
}

bool sweep_next_fits(const struct sweep *sweep, size_t last, const struct measurement *measurement,
                     double seconds)
{
    double growth = work_of(sweep->chains[last + 1]) / work_of(sweep->chains[last]);
    return measurement->phases[PHASE_RUN].min * growth < seconds * 1e3;
}
