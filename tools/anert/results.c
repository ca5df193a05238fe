#include "tools/anert/results.h"

#include <inttypes.h>
#include <stdio.h>

#define MIB (1024.0 * 1024.0)
#define FORMAT 1

static const struct {
    const char *label, *key;
} phases[PHASE_COUNT] = {
    [PHASE_COPY_IN] = {"copy in", "copy_in_ms"},
    [PHASE_RUN] = {"run", "run_ms"},
    [PHASE_COPY_OUT] = {"copy out", "copy_out_ms"},
    [PHASE_TOTAL] = {"total", "total_ms"},
};

void results_print_model(const struct session *session, const struct measurement *measurement,
                         struct peak peak)
{
    const char *backend = session_label(session);
    printf("%s  %s: %" PRId64 " runs, each of %.4g GFLOP in %g dispatch%s\n", backend,
           measurement->name, measurement->runs, measurement->flops * 1e-9, measurement->dispatches,
           measurement->dispatches == 1 ? "" : "es");
    printf("%s  compile  %10.3f ms\n", backend, measurement->compile_ms);
    printf("%s  load     %10.3f ms\n", backend, measurement->load_ms);
    for (int phase = 0; phase < PHASE_COUNT; phase++) {
        const struct spread *spread = &measurement->phases[phase];
        printf("%s  %-8s %10.3f ms  min %.3f  p90 %.3f  p99 %.3f\n", backend, phases[phase].label,
               spread->p50, spread->min, spread->p90, spread->p99);
    }
    if (measurement->copied_bytes > 0)
        printf("%s  a run copies %.0f bytes between buffers\n", backend, measurement->copied_bytes);
    printf("%s  %.4g TFLOP/s", backend, measurement_tflops(measurement));
    if (peak.tflops > 0)
        printf(", %.1f%% of %s peak of %.4g", 100 * measurement_tflops(measurement) / peak.tflops,
               peak.measured ? "this back end's measured" : "the given", peak.tflops);
    putchar('\n');
}

void results_print_point(const struct session *session, const struct measurement *measurement)
{
    const struct spread *run = &measurement->phases[PHASE_RUN];
    printf("%s  %-24s %7.2f MiB  run %9.4f ms  p99 %9.4f  %10.4g TFLOP/s\n", session_label(session),
           measurement->name, measurement->working_set_bytes / MIB, run->p50, run->p99,
           measurement_tflops(measurement));
    fflush(stdout);
}

json_t *results_device_json(const struct session *session)
{
    struct anert_device_info info = anert_device_get_info(session->device);
    return json_pack("{s:i, s:s, s:s?, s:o}", "format", FORMAT, "backend", info.backend, "route",
                     info.route, "device", ir_json_from_label(info.description));
}

static json_t *spread_json(const struct spread *spread)
{
    return json_pack("{s:f, s:f, s:f, s:f, s:f}", "min", spread->min, "p50", spread->p50, "p90",
                     spread->p90, "p99", spread->p99, "mean", spread->mean);
}

json_t *results_json(const struct session *session, const struct measurement *measurement,
                     struct peak peak)
{
    json_t *json = results_device_json(session);
    json = ir_json_with(json, "name", ir_json_from_label(measurement->name));
    json = ir_json_with(json, "runs", json_integer(measurement->runs));
    json = ir_json_with(json, "compile_ms", json_real(measurement->compile_ms));
    json = ir_json_with(json, "load_ms", json_real(measurement->load_ms));
    for (int phase = 0; phase < PHASE_COUNT; phase++)
        json = ir_json_with(json, phases[phase].key, spread_json(&measurement->phases[phase]));
    json = ir_json_with(json, "dispatches", json_integer((json_int_t)measurement->dispatches));
    json = ir_json_with(json, "copied_bytes", json_integer((json_int_t)measurement->copied_bytes));
    json = ir_json_with(json, "flops", json_integer((json_int_t)measurement->flops));
    json = ir_json_with(json, "tflops", json_real(measurement_tflops(measurement)));
    if (measurement->engine_ops || measurement->cpu_ops || measurement->unplaced_ops)
        json =
            ir_json_with(json, "placement",
                         json_pack("{s:I, s:I, s:I}", "engine", (json_int_t)measurement->engine_ops,
                                   "cpu", (json_int_t)measurement->cpu_ops, "unknown",
                                   (json_int_t)measurement->unplaced_ops));
    if (measurement->working_set_bytes > 0)
        json = ir_json_with(json, "working_set_bytes",
                            json_integer((json_int_t)measurement->working_set_bytes));
    if (peak.tflops > 0) {
        json = ir_json_with(json, "peak_tflops", json_real(peak.tflops));
        json = ir_json_with(json, "peak_measured", json_boolean(peak.measured));
        json = ir_json_with(json, "share_of_peak",
                            json_real(measurement_tflops(measurement) / peak.tflops));
    }
    return json;
}

static double median_of(const json_t *result)
{
    return json_number_value(json_object_get(json_object_get(result, "run_ms"), "p50"));
}

/* A model's results are one object, and a sweep's are a list in one. NULL past the last. */
static const json_t *result_at(const json_t *results, size_t index)
{
    const json_t *points = json_object_get(results, "points");
    if (points)
        return json_array_get(points, index);
    return index == 0 ? results : NULL;
}

json_t *results_read_baseline(const char *command, const char *path)
{
    struct ir_error err;
    json_t *baseline = ir_json_read_file(path, &err);
    json_int_t format = json_integer_value(json_object_get(baseline, "format"));
    if (!baseline)
        cli_error(command, "%s", err.message);
    else if (format > FORMAT)
        cli_error(command, "%s: this baseline has format %lld, and this anert reads format %d",
                  path, (long long)format, FORMAT);
    else if (!*ir_json_text(baseline, "backend") || !(median_of(result_at(baseline, 0)) > 0))
        cli_error(command, "%s: this is not a baseline; --save-baseline writes one", path);
    else
        return baseline;
    json_decref(baseline);
    return NULL;
}

static void compare_one(const char *command, const json_t *result, const json_t *baseline,
                        double percent)
{
    const char *name = ir_json_text(result, "name"), *backend = ir_json_text(result, "backend");
    const json_t *old;
    size_t i = 0;
    while ((old = result_at(baseline, i)) && strcmp(ir_json_text(old, "name"), name) != 0)
        i++;
    if (!(median_of(old) > 0)) {
        fprintf(stderr, "%s: warning: the baseline has no time for %s\n", command, name);
        return;
    }
    double change = 100 * (median_of(result) / median_of(old) - 1);
    fprintf(stderr, "%s: %s%s on %s takes %.4g ms, against %.4g ms in the baseline (%+.1f%%)\n",
            command, change > percent ? "warning: regression: " : "", name, backend,
            median_of(result), median_of(old), change);
}

void results_compare(const char *command, const json_t *results, const json_t *baseline,
                     double percent)
{
    if (strcmp(ir_json_text(results, "backend"), ir_json_text(baseline, "backend")) != 0) {
        fprintf(stderr, "%s: warning: the baseline is of %s and this run of %s; not compared\n",
                command, ir_json_text(baseline, "backend"), ir_json_text(results, "backend"));
        return;
    }
    if (strcmp(ir_json_text(results, "device"), ir_json_text(baseline, "device")) != 0)
        fprintf(stderr, "%s: warning: the baseline was taken on %s\n", command,
                ir_json_text(baseline, "device"));
    if (strcmp(ir_json_text(results, "route"), ir_json_text(baseline, "route")) != 0)
        fprintf(stderr, "%s: warning: the baseline was taken by the %s route\n", command,
                ir_json_text(baseline, "route"));
    for (size_t i = 0; result_at(results, i); i++)
        compare_one(command, result_at(results, i), baseline, percent);
}
