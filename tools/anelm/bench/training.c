/* anelm bench training: whole steps on random weights and tokens, and where their time goes. */
#include "ir/support/clock.h"
#include "ir/support/random.h"
#include "tools/anelm/bench/setup.h"
#include "tools/anelm/commands.h"
#include "tools/lm/model/status.h"
#include "tools/lm/training/trainer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

enum { USUAL_TOKENS = 256 };
#define LEARNING_RATE 1e-4

enum part { STEP, KERNELS, HOST, HIDDEN, OPTIMIZER, SWAP, REST, PART_COUNT };

static const struct {
    const char *key, *label;
} parts[PART_COUNT] = {
    [STEP] = {"step_ms", "step"},
    [KERNELS] = {"kernels_ms", "  kernels: forward, input gradients"},
    [HOST] = {"host_ms", "  host: loss, weight gradients"},
    [HIDDEN] = {"overlapped_ms", "    of which beside the kernels"},
    [OPTIMIZER] = {"optimizer_ms", "  optimizer: norm, AdamW"},
    [SWAP] = {"swap_ms", "  reloading or recompiling"},
    [REST] = {"other_ms", "  embeddings, copies"},
};

struct trial {
    const struct lm_model *model;
    int64_t length, batch;
    struct anert_device *device;
    struct trainer *trainer;
    struct ir_random random;
    int32_t *ids;
    double *samples[PART_COUNT]; /* In milliseconds, for each timed step. */
    int64_t steps, skipped;
    struct trainer_report last;
    double start_ms, median_ms[PART_COUNT];
    struct ir_arena arena;
};

static bool start(struct trial *t, const struct bench_options *options, struct ir_error *err)
{
    struct trainer_options settings = trainer_default_options();
    struct anert_device_options device = bench_device_options(options);
    settings.sequence_length = t->length;
    settings.scratch = true;
    settings.threads = device.threads;
    settings.weights_mode = (enum trainer_weights_mode)options->weights_mode;
    struct anert_error why;
    if (anert_device_open(&device, &t->device, &why) != ANERT_OK)
        return lm_fail_because(err, &why);
    double began = ir_seconds();
    t->trainer = trainer_create(t->model, &settings, err);
    if (!t->trainer || !trainer_start(t->trainer, t->device, err))
        return false;
    t->start_ms = (ir_seconds() - began) * 1e3;
    t->ids = ir_arena_array(&t->arena, (size_t)t->length + 1, sizeof *t->ids);
    for (int part = 0; part < PART_COUNT; part++)
        t->samples[part] = ir_arena_array(&t->arena, (size_t)options->runs, sizeof(double));
    return !t->arena.failed || ir_fail_memory(err);
}

static bool take_step(struct trial *t, struct ir_error *err)
{
    for (int64_t window = 0; window < t->batch; window++) {
        for (int64_t i = 0; i <= t->length; i++)
            t->ids[i] = (int32_t)ir_random_below(&t->random, t->model->vocabulary);
        if (!trainer_accumulate(t->trainer, &(struct trainer_batch){1, t->ids, NULL}, err))
            return false;
    }
    return trainer_step(t->trainer, LEARNING_RATE, &t->last, err);
}

static void record(struct trial *t)
{
    struct trainer_seconds s = t->last.seconds;
    const double seconds[PART_COUNT] = {
        [STEP] = s.total,
        [KERNELS] = s.kernels,
        [HOST] = s.host,
        [HIDDEN] = s.host - s.waiting,
        [OPTIMIZER] = s.optimizer,
        [SWAP] = s.swap,
        [REST] = s.total - s.kernels - s.waiting - s.optimizer - s.swap,
    };
    for (int part = 0; part < PART_COUNT; part++)
        t->samples[part][t->steps] = seconds[part] > 0 ? seconds[part] * 1e3 : 0;
    t->steps++;
    t->skipped += t->last.skipped;
}

/* The first step warms up. A mode that compiles gets as many as the budget allows. */
static bool measure(struct trial *t, int64_t runs, struct ir_error *err)
{
    for (int64_t run = 0; run <= runs && !trainer_needs_restart(t->trainer); run++) {
        if (!take_step(t, err))
            return false;
        if (run > 0)
            record(t);
    }
    if (!t->steps)
        return ir_fail(err, "one process has too few compiles for two steps in this mode");
    for (int part = 0; part < PART_COUNT; part++)
        t->median_ms[part] = bench_median(t->samples[part], t->steps);
    return true;
}

static double tokens_per_s(const struct trial *t)
{
    return (double)(t->length * t->batch) / t->median_ms[STEP] * 1e3;
}

static void print_table(const struct trial *t)
{
    printf("%s\non %s\n", t->model->folder, anert_device_get_info(t->device).description);
    printf("%" PRId64 " parameters, %" PRId64 " x %" PRId64 " tokens a step; medians of %" PRId64
           " steps, %" PRId64 " of them skipped\n",
           trainer_parameter_count(t->trainer), t->batch, t->length, t->steps, t->skipped);
    printf("%-36s %10.1f ms\n", "start-up", t->start_ms);
    for (int part = 0; part < PART_COUNT; part++)
        printf("%-36s %10.1f ms\n", parts[part].label, t->median_ms[part]);
    printf("%.0f tokens/s; a step has %" PRIu64 " dispatches for %" PRId64 " layers, and %" PRIu64
           " compiles\n",
           tokens_per_s(t), t->last.dispatches, t->model->layers, t->last.compiles);
}

static json_t *describe(const struct trial *t)
{
    const struct {
        const char *key;
        int64_t value;
    } counts[] = {
        {"parameters", trainer_parameter_count(t->trainer)},
        {"layers", t->model->layers},
        {"seq", t->length},
        {"batch", t->batch},
        {"steps", t->steps},
        {"skipped", t->skipped},
        {"dispatches", (int64_t)t->last.dispatches},
        {"compiles", (int64_t)t->last.compiles},
    };
    struct anert_device_info device = anert_device_get_info(t->device);
    json_t *report = json_pack("{so ss ss sf sf}", "model", ir_json_from_label(t->model->folder),
                               "backend", anert_device_label(&device), "device", device.description,
                               "start_ms", t->start_ms, "tokens_per_s", tokens_per_s(t));
    for (size_t i = 0; i < IR_COUNT_OF(counts); i++)
        report = ir_json_with(report, counts[i].key, json_integer(counts[i].value));
    for (int part = 0; part < PART_COUNT; part++)
        report = ir_json_with(report, parts[part].key, json_real(t->median_ms[part]));
    return report;
}

static bool bench(const struct lm_model *model, const struct bench_options *options,
                  struct ir_error *err)
{
    int64_t usual = model->context_limit < USUAL_TOKENS ? model->context_limit : USUAL_TOKENS;
    struct trial t = {.model = model,
                      .length = options->tokens ? options->tokens : usual,
                      .batch = options->batch ? options->batch : 1,
                      .random = ir_random_start(0, "tokens")};
    bool ok = start(&t, options, err) && measure(&t, options->runs, err);
    if (ok && options->json)
        ok = bench_print_json(describe(&t), err);
    else if (ok)
        print_table(&t);
    trainer_destroy(t.trainer);
    anert_device_close(t.device);
    ir_arena_fini(&t.arena);
    return ok;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    return bench_main_on_config(command, argc, argv, bench);
}

#define AT(field) offsetof(struct bench_options, field)

static const struct cli_flag flags[] = {
    {"--seq", "N", CLI_COUNT, AT(tokens), "Tokens in a window (default 256, if they fit)."},
    {"--batch", "N", CLI_COUNT, AT(batch), "Windows in a step (default 1)."},
    {"--weights-mode", "inputs|reload|recompile", CLI_CHOICE, AT(weights_mode),
     "How each step's weights reach the device."},
    {0},
};

static const struct cli_group groups[] = {{"Options", bench_flags}, {"Workload", flags}, {0}};

const struct cli_command bench_training_command = {
    .name = "anelm bench training",
    .operands = "[MODEL]",
    .summary = "Times a training step and its parts; MODEL may be just a config.",
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
