#include "tools/anert/measure.h"

#include "ir/support/clock.h"
#include "ir/support/vec.h"

#include <math.h>
#include <stdlib.h>

enum { MIN_RUNS = 3, MAX_RUNS = 100000 };

struct sample {
    double ms[PHASE_COUNT];
};

struct timing {
    const struct session *session;
    void *sink; /* Has room for the largest output. */
    IR_VEC(struct sample) samples;
};

static bool fail_memory(const struct session *session)
{
    cli_error(session->command, "out of memory");
    return false;
}

struct stopwatch measure_start(const struct session *session)
{
    return (struct stopwatch){ir_seconds(), anert_device_get_info(session->device).compile_seconds};
}

void measure_load(const struct session *session, struct stopwatch stopwatch,
                  struct measurement *measurement)
{
    struct stopwatch end = measure_start(session);
    struct anert_model_info info = anert_model_get_info(session->model);
    measurement->engine_ops = info.engine_ops;
    measurement->cpu_ops = info.cpu_ops;
    measurement->unplaced_ops = info.unplaced_ops;
    measurement->compile_ms = (end.compile_seconds - stopwatch.compile_seconds) * 1e3;
    measurement->load_ms =
        fmax((end.start_seconds - stopwatch.start_seconds) * 1e3 - measurement->compile_ms, 0);
}

static size_t tensor_bytes(const struct anert_tensor *tensor)
{
    struct ir_type type = session_type(tensor);
    return ir_type_bytes(&type);
}

static bool read_outputs(const struct timing *timing)
{
    struct anert_model *model = timing->session->model;
    struct anert_error err;
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < anert_model_count(model, ANERT_OUTPUT); i++) {
        const struct anert_tensor *output = anert_model_tensor(model, ANERT_OUTPUT, i);
        status = anert_model_read(model, output->name, output->type.dtype, timing->sink,
                                  tensor_bytes(output), &err);
    }
    return session_check(timing->session, status, &err);
}

static bool take_sample(const struct timing *timing, struct sample *out)
{
    const struct session *session = timing->session;
    double start = ir_seconds();
    bool ok = session_write_inputs(session, session->inputs);
    double written = ir_seconds();
    ok = ok && session_run(session);
    double finished = ir_seconds();
    ok = ok && read_outputs(timing);
    double end = ir_seconds();
    *out = (struct sample){{[PHASE_COPY_IN] = (written - start) * 1e3,
                            [PHASE_RUN] = (finished - written) * 1e3,
                            [PHASE_COPY_OUT] = (end - finished) * 1e3,
                            [PHASE_TOTAL] = (end - start) * 1e3}};
    return ok;
}

static bool wants_more(const struct measure_effort *effort, size_t count, double elapsed_seconds)
{
    if (effort->runs)
        return (int64_t)count < effort->runs;
    return count < MIN_RUNS || (count < MAX_RUNS && elapsed_seconds < effort->seconds);
}

static bool take_samples(struct timing *timing, const struct measure_effort *effort,
                         struct measurement *measurement)
{
    const struct session *session = timing->session;
    struct sample sample;
    for (int64_t i = 0; i < effort->warmup; i++) {
        if (!take_sample(timing, &sample))
            return false;
    }
    struct anert_device_info before = anert_device_get_info(session->device);
    double start = ir_seconds();
    do {
        if (!take_sample(timing, &sample))
            return false;
        if (!ir_vec_push(&timing->samples, sample))
            return fail_memory(session);
    } while (wants_more(effort, timing->samples.count, ir_seconds() - start));
    struct anert_device_info after = anert_device_get_info(session->device);
    double runs = (double)timing->samples.count;
    measurement->runs = (int64_t)timing->samples.count;
    measurement->dispatches = (double)(after.dispatches - before.dispatches) / runs;
    measurement->copied_bytes = (double)(after.copied_bytes - before.copied_bytes) / runs;
    return true;
}

static int compare_times(const void *a, const void *b)
{
    double first = *(const double *)a, second = *(const double *)b;
    return (first > second) - (first < second);
}

static struct spread spread_of(double *times, size_t count)
{
    qsort(times, count, sizeof *times, compare_times);
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += times[i];
    return (struct spread){.min = times[0],
                           .p50 = times[(count * 50 - 1) / 100],
                           .p90 = times[(count * 90 - 1) / 100],
                           .p99 = times[(count * 99 - 1) / 100],
                           .mean = sum / (double)count};
}

static bool summarize(const struct timing *timing, struct measurement *measurement)
{
    size_t count = timing->samples.count;
    double *times = malloc(count * sizeof *times);
    if (!times)
        return fail_memory(timing->session);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        for (size_t i = 0; i < count; i++)
            times[i] = timing->samples.items[i].ms[phase];
        measurement->phases[phase] = spread_of(times, count);
    }
    free(times);
    return true;
}

bool measure_runs(const struct session *session, const struct measure_effort *effort,
                  struct measurement *measurement)
{
    size_t largest = 1;
    for (size_t i = 0; i < anert_model_count(session->model, ANERT_OUTPUT); i++) {
        size_t size_bytes = tensor_bytes(anert_model_tensor(session->model, ANERT_OUTPUT, i));
        largest = size_bytes > largest ? size_bytes : largest;
    }
    struct timing timing = {.session = session, .sink = malloc(largest)};
    struct anert_error err;
    bool ok = (timing.sink || fail_memory(session)) &&
              session_check(session, anert_model_flops(session->model, &measurement->flops, &err),
                            &err) &&
              take_samples(&timing, effort, measurement) && summarize(&timing, measurement);
    free(timing.samples.items);
    free(timing.sink);
    return ok;
}
