#include "tools/anelm/bench/setup.h"

#include "ir/support/integers.h"
#include "tools/anelm/compress.h"
#include "tools/anelm/progress.h"
#include "tools/lm/hub/hub.h"

#include <limits.h>
#include <stdio.h>

#define AT(field) offsetof(struct bench_options, field)

const struct cli_flag bench_flags[] = {
    {"--backend", CLI_BACKENDS, CLI_CHOICE, AT(backend),
     "Where the model runs; auto is the engine if it works, else cpu."},
    {"--route", CLI_ROUTES, CLI_CHOICE, AT(route), "How ane reaches the engine."},
    {"--threads", "N", CLI_COUNT, AT(threads), "Threads for the CPU; by default one a core."},
    {"--runs", "N", CLI_COUNT, AT(runs), "Report the median of this many (default 5)."},
    {"--json", NULL, CLI_SWITCH, AT(json), "Print one JSON object."},
    {0},
};

const struct cli_flag bench_compress_flags[] = {
    COMPRESS_FLAG(AT(compress)),
    CALIBRATE_FLAG(AT(calibration)),
    {0},
};

static void warn(void *user, const char *message)
{
    (void)user;
    fprintf(stderr, "anelm bench: warning: %s\n", message);
}

struct anert_device_options bench_device_options(const struct bench_options *options)
{
    return (struct anert_device_options){.backend = cli_backend_name(options->backend),
                                         .route = cli_route_name(options->route),
                                         .threads = (int)ir_min(options->threads, INT_MAX),
                                         .warn = warn};
}

struct lm_session *bench_open_session(const struct lm_model *model,
                                      const struct bench_options *options,
                                      struct lm_session_options settings, struct ir_error *err)
{
    static struct progress progress = {.command = "anelm bench"};
    settings.device = bench_device_options(options);
    settings.device.user = &progress;
    settings.compression = options->compression;
    settings.progress = options->compress.count ? progress_show : NULL;
    return lm_session_open(model, &settings, err);
}

static bool open_compression(const struct bench_options *options, const struct lm_model *model,
                             struct ir_error *err)
{
    const struct lm_compression_options asked = {options->compress.items, options->compress.count,
                                                 options->calibration, .warn = warn};
    return lm_compression_init(options->compression, model, &asked, err);
}

typedef bool model_opener(struct lm_model *out, const char *path, struct ir_error *err);

static bool open_model(struct lm_model *out, struct cli_arguments *arguments, model_opener *open,
                       struct ir_error *err)
{
    if (!arguments->operands.count)
        return lm_model_open_sample(out, err);
    const char *path = arguments->operands.items[0];
    if (open != lm_model_open_config || ir_path_kind(path) != IR_PATH_FILE)
        path = hub_resolve(&arguments->arena, path, HUB_MODEL, err);
    return path && open(out, path, err);
}

static int run(const struct cli_command *command, int argc, char **argv, model_opener *open,
               bench_body *body)
{
    struct lm_compression compression = {0};
    struct bench_options options = {.prefill_backend = -1, .runs = 5, .compression = &compression};
    struct cli_arguments arguments;
    struct lm_model model = {0};
    struct ir_error err;
    if (cli_parse(command, argc, argv, &options, &arguments)) {
        if (options.runs < 1)
            arguments.exit_code = cli_usage_error(command->name, "--runs must be at least 1");
        else if (open_model(&model, &arguments, open, &err) &&
                 open_compression(&options, &model, &err) && body(&model, &options, &err))
            arguments.exit_code = CLI_SUCCESS;
        else
            arguments.exit_code = cli_error(command->name, "%s", err.message);
    }
    lm_compression_fini(&compression);
    lm_model_close(&model);
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

int bench_main(const struct cli_command *command, int argc, char **argv, bench_body *body)
{
    return run(command, argc, argv, lm_model_open, body);
}

int bench_main_on_config(const struct cli_command *command, int argc, char **argv, bench_body *body)
{
    return run(command, argc, argv, lm_model_open_config, body);
}

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

double bench_median(double *values, int64_t count)
{
    qsort(values, (size_t)count, sizeof *values, ascending);
    return (values[(count - 1) / 2] + values[count / 2]) / 2;
}

bool bench_print_json(json_t *report, struct ir_error *err)
{
    char *text = json_dumps(report, JSON_REAL_PRECISION(6));
    json_decref(report);
    if (!text)
        return ir_fail_memory(err);
    puts(text);
    free(text);
    return true;
}
