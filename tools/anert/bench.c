/* anert bench: times a model, or sweeps a back end for its limits. */
#include "ir/support/file.h"
#include "tools/anert/commands.h"
#include "tools/anert/results.h"
#include "tools/anert/sweep.h"

#include <math.h>
#include <stdio.h>

#define FIELD(name) offsetof(struct bench_options, name)

/* Finding the peak beside a model's times should take a moment, even on a slow back end. */
#define QUICK_SECONDS 0.05

enum sweep_choice { NO_SWEEP = -1, PEAK, DISPATCH, WORKING_SET, ALL };

struct bench_options {
    struct session_options session;
    struct measure_effort effort;
    int sweep;
    double peak_tflops, tolerance;
    bool json;
    const char *baseline, *save_baseline;
};

static const struct cli_flag measure_flags[] = {
    {"--runs", "N", CLI_COUNT, FIELD(effort.runs), "Time exactly this many runs."},
    {"--seconds", "S", CLI_REAL, FIELD(effort.seconds), "Or run for this long; 1 by default."},
    {"--warmup", "N", CLI_COUNT, FIELD(effort.warmup), "Runs ahead of those; 2 by default."},
    {"--peak", "TFLOPS", CLI_REAL, FIELD(peak_tflops),
     "The peak to hold a model against, or 0 for none; measured by default."},
    {"--sweep", "peak|dispatch|working-set|all", CLI_CHOICE, FIELD(sweep),
     "Time built-in programs, in place of a model."},
    {0},
};

static const struct cli_flag result_flags[] = {
    {"--json", NULL, CLI_SWITCH, FIELD(json), "Print one JSON object."},
    {"--save-baseline", "FILE", CLI_STRING, FIELD(save_baseline), "Write that object to a file."},
    {"--baseline", "FILE", CLI_STRING, FIELD(baseline), "Warn of runs that are slower than these."},
    {"--tolerance", "PERCENT", CLI_REAL, FIELD(tolerance), "By more than this; 10 by default."},
    {0},
};

static const struct cli_group groups[] = {
    {"Measuring", measure_flags},       {"Results", result_flags},
    {"Inputs", session_input_flags},    {"Model", session_model_flags},
    {"Back end", session_device_flags}, {0},
};

static bool find_peak(const struct session *session, const struct bench_options *options,
                      struct peak *out)
{
    *out = (struct peak){.measured = isnan(options->peak_tflops)};
    if (!out->measured) {
        out->tflops = options->peak_tflops;
        return true;
    }
    /* The sweep would run where the device opened, and say nothing of this model's place. */
    if (session->has_moved)
        return true;
    const struct sweep *sweep = &sweeps[SWEEP_PEAK];
    const struct measure_effort effort = {.warmup = 1, .seconds = QUICK_SECONDS};
    for (size_t i = 0;; i++) {
        struct measurement point;
        if (!sweep_measure(session, sweep, i, &effort, &point))
            return false;
        out->tflops = fmax(out->tflops, measurement_tflops(&point));
        if (i + 1 == sweep->count || !sweep_next_fits(sweep, i, &point, QUICK_SECONDS))
            return true;
    }
}

static bool bench_model(struct session *session, const struct bench_options *options,
                        const char *path, json_t **out_results)
{
    struct measurement measurement = {0};
    const char *name = ir_path_kind(path) == IR_PATH_FOLDER ? "model.mil" : ir_path_name(path);
    snprintf(measurement.name, sizeof measurement.name, "%s", name);
    struct stopwatch stopwatch = measure_start(session);
    if (!session_load(session, path))
        return false;
    measure_load(session, stopwatch, &measurement);
    struct peak peak;
    if (!session_gather_inputs(session) || !measure_runs(session, &options->effort, &measurement))
        return false;
    if (!find_peak(session, options, &peak)) {
        fprintf(stderr, "%s: warning: the peak could not be measured\n", session->command);
        peak.tflops = 0;
    }
    if (!options->json)
        results_print_model(session, &measurement, peak);
    *out_results = results_json(session, &measurement, peak);
    return true;
}

static bool run_sweep(const struct session *session, const struct bench_options *options,
                      const struct sweep *sweep, json_t **points)
{
    for (size_t i = 0; i < sweep->count; i++) {
        struct measurement point;
        if (!sweep_measure(session, sweep, i, &options->effort, &point))
            return false;
        if (!options->json)
            results_print_point(session, &point);
        *points = ir_json_with_item(*points, results_json(session, &point, (struct peak){0}));
        if (i + 1 < sweep->count && !sweep_next_fits(sweep, i, &point, options->effort.seconds)) {
            fprintf(stderr, "%s: the %s sweep stops here, as a larger run would exceed --seconds\n",
                    session->command, sweep->name);
            break;
        }
    }
    return true;
}

static bool bench_sweeps(const struct session *session, const struct bench_options *options,
                         json_t **out_results)
{
    static const enum sweep_choice chosen_by[SWEEP_COUNT] = {[SWEEP_PEAK] = PEAK,
                                                             [SWEEP_DISPATCH] = DISPATCH,
                                                             [SWEEP_WEIGHTS] = WORKING_SET,
                                                             [SWEEP_ACTIVATIONS] = WORKING_SET};
    json_t *points = json_array();
    bool ok = true;
    for (size_t i = 0; ok && i < SWEEP_COUNT; i++) {
        if (options->sweep == ALL || options->sweep == (int)chosen_by[i])
            ok = run_sweep(session, options, &sweeps[i], &points);
    }
    *out_results = ir_json_with(results_device_json(session), "points", points);
    return ok;
}

static bool publish(const char *command, const struct bench_options *options, const json_t *results)
{
    struct ir_text text = {0};
    char *json = results ? json_dumps(results, JSON_INDENT(2) | JSON_REAL_PRECISION(6)) : NULL;
    ir_text_printf(&text, "%s\n", json ? json : "");
    struct ir_error err;
    bool ok = (json && !text.failed) || ir_fail_memory(&err);
    if (ok && options->json)
        fputs(ir_text_string(&text), stdout);
    if (ok && options->save_baseline)
        ok = ir_file_write(options->save_baseline, text.bytes, text.length, &err);
    if (!ok)
        cli_error(command, "%s", err.message);
    free(json);
    ir_text_fini(&text);
    return ok;
}

static int check_usage(const struct session *session, const struct bench_options *options,
                       const char *path)
{
    const struct session_options *common = &options->session;
    if (!path == (options->sweep == NO_SWEEP))
        return cli_usage_error(session->command, "give either a model or --sweep");
    if (!path && (common->inputs.count || common->weights || common->target || common->allow.count))
        return cli_usage_error(session->command,
                               "--input, --weights, --target and --allow need a model");
    if (!path && common->size)
        return cli_usage_error(session->command, "--size needs a model");
    if (options->effort.seconds < 0 || options->peak_tflops < 0 || options->tolerance < 0)
        return cli_usage_error(session->command,
                               "--seconds, --peak and --tolerance cannot be negative");
    return session_check_usage(session);
}

/* `path` is NULL for a sweep. */
static int bench(const char *command, const char *path, const struct bench_options *options)
{
    struct session session = {.command = command, .options = &options->session};
    int exit_code = check_usage(&session, options, path);
    if (exit_code != CLI_SUCCESS)
        return exit_code;
    json_t *baseline = options->baseline ? results_read_baseline(command, options->baseline) : NULL;
    json_t *results = NULL;
    bool ok = (baseline || !options->baseline) && session_open(&session);
    if (ok && options->session.backend == CLI_SIM)
        fprintf(stderr, "%s: these are the simulator's times, and say nothing of the engine's\n",
                command);
    ok = ok &&
         (path ? bench_model(&session, options, path, &results)
               : bench_sweeps(&session, options, &results)) &&
         publish(command, options, results);
    if (ok && baseline)
        results_compare(command, results, baseline, options->tolerance);
    json_decref(results);
    json_decref(baseline);
    session_fini(&session);
    return ok ? CLI_SUCCESS : CLI_FAILURE;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct bench_options options = {.session = {.random = true},
                                    .effort = {.warmup = 2, .seconds = 1},
                                    .sweep = NO_SWEEP,
                                    .peak_tflops = NAN,
                                    .tolerance = 10};
    struct cli_arguments arguments;
    if (cli_parse(command, argc, argv, &options, &arguments)) {
        const char *path = arguments.operands.count ? arguments.operands.items[0] : NULL;
        arguments.exit_code = bench(command->name, path, &options);
    }
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

const struct cli_command bench_command = {
    .name = "anert bench",
    .operands = "[MODEL]",
    .summary = "Time a model, or sweep a back end for its limits.",
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
