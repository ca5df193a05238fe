/* One workload on one route: held against `sim`, and timed. */
#include "tools/anert/doctor.h"

#include "tools/anert/commands.h"
#include "tools/anert/error_stats.h"
#include "tools/anert/measure.h"
#include "tools/anert/workloads.h"

#include <math.h>

#define TOLERANCE 0.02 /* That of anert compare. */
#define TIMING_SECONDS 0.05

/* As a token and as a position, it leaves much of a KV cache in view. */
#define INTEGER_INPUT 200

struct trial {
    struct session sim, engine;
    struct measurement measurement;
    const char *worst_output;
    double worst_error;
    struct anert_error err;
};

/* Unlike session_open and session_load, these keep their message for the report. */
static bool open_device(struct trial *trial, struct session *session, const char *route)
{
    struct anert_device_options options = {
        .backend = route ? "ane" : "sim", .route = route, .no_reuse = true};
    return anert_device_open(&options, &session->device, &trial->err) == ANERT_OK;
}

static bool load(struct trial *trial, struct session *session, const char *path)
{
    struct stopwatch stopwatch = measure_start(session);
    if (anert_model_load(session->device, path, NULL, &session->model, &trial->err) != ANERT_OK)
        return false;
    measure_load(session, stopwatch, &trial->measurement);
    return true;
}

static bool run(struct trial *trial, struct session *session)
{
    if (!session_gather_inputs(session))
        return false;
    for (size_t i = 0; i < session->input_count; i++) {
        struct ir_tensor *input = &session->inputs[i];
        for (int64_t k = 0; input->type.dtype == IR_I32 && k < ir_tensor_count(input); k++)
            ((int32_t *)input->data)[k] = INTEGER_INPUT;
    }
    return session_write_inputs(session, session->inputs) &&
           anert_model_run(session->model, &trial->err) == ANERT_OK;
}

static bool compare_output(struct trial *trial, size_t index)
{
    struct ir_tensor found = {0}, expected = {0};
    bool ok = session_read_output(&trial->engine, index, &found) &&
              session_read_output(&trial->sim, index, &expected);
    double error = ok ? error_stats_between(&found, &expected).relative_error : 0;
    if (!trial->worst_output || !(error <= trial->worst_error)) {
        trial->worst_output = anert_model_tensor(trial->sim.model, ANERT_OUTPUT, index)->name;
        trial->worst_error = isnan(error) ? INFINITY : error;
    }
    ir_tensor_release(&found);
    ir_tensor_release(&expected);
    return ok;
}

static bool try_model(struct trial *trial, const char *route, const char *path)
{
    bool ok = open_device(trial, &trial->sim, NULL) && load(trial, &trial->sim, path) &&
              run(trial, &trial->sim) && open_device(trial, &trial->engine, route) &&
              load(trial, &trial->engine, path) && run(trial, &trial->engine);
    for (size_t i = 0; ok && i < anert_model_count(trial->sim.model, ANERT_OUTPUT); i++)
        ok = compare_output(trial, i);
    struct measure_effort effort = {.seconds = TIMING_SECONDS};
    return ok && measure_runs(&trial->engine, &effort, &trial->measurement);
}

static json_t *describe(const struct trial *trial)
{
    const struct measurement *m = &trial->measurement;
    json_t *result = json_pack(
        "{ss ss so sf sf sf sI}", "verdict", trial->worst_error <= TOLERANCE ? "agrees" : "differs",
        "output", trial->worst_output, "relative_error",
        isfinite(trial->worst_error) ? json_real(trial->worst_error) : json_null(), "compile_ms",
        m->compile_ms, "load_ms", m->load_ms, "run_ms", m->phases[PHASE_RUN].p50, "runs",
        (json_int_t)m->runs);
    if (m->engine_ops || m->cpu_ops || m->unplaced_ops)
        json_object_set_new(result, "placement",
                            json_pack("{sI sI sI}", "engine", (json_int_t)m->engine_ops, "cpu",
                                      (json_int_t)m->cpu_ops, "unknown",
                                      (json_int_t)m->unplaced_ops));
    return result;
}

json_t *doctor_run_workload(const char *route, const char *name, const char *scratch)
{
    struct session_options options = {.random = true};
    struct session session = {.command = doctor_command.name, .options = &options};
    struct trial trial = {session, session, .err = {"see the messages of --step"}};
    struct builtin builtin = {.parent = scratch};
    struct ir_error cause;
    json_t *result;
    if (!workload_compile(&builtin, name, route, &cause))
        result = doctor_failure(cause.message);
    else if (!try_model(&trial, route, builtin.path))
        result = doctor_failure(trial.err.message);
    else
        result = describe(&trial);
    session_fini(&trial.engine);
    session_fini(&trial.sim);
    builtin_fini(&builtin);
    return result;
}
