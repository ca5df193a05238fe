/* Drives the trainer alone, on batches that a test can give to PyTorch too. Prints a JSON object
 * for each step. */
#include "tools/anelm/trainer/trainer.h"
#include "tools/cli/cli.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct settings {
    struct trainer_options trainer;
    struct anert_device_options device;
    int mode;
    int64_t threads, batch;
    double learning_rate;
    bool evaluate;
    const char *mask, *values, *moments;
};

#define AT(field) offsetof(struct settings, field)

static const struct cli_flag flags[] = {
    {"--backend", "B", CLI_STRING, AT(device.backend), ""},
    {"--route", "R", CLI_STRING, AT(device.route), ""},
    {"--exact", NULL, CLI_SWITCH, AT(device.exact), ""},
    {"--mode", "inputs|reload|recompile", CLI_CHOICE, AT(mode), ""},
    {"--threads", "N", CLI_COUNT, AT(threads), ""},
    {"--scratch", NULL, CLI_SWITCH, AT(trainer.scratch), ""},
    {"--seq", "N", CLI_COUNT, AT(trainer.sequence_length), ""},
    {"--batch", "N", CLI_COUNT, AT(batch), ""},
    {"--lr", "X", CLI_REAL, AT(learning_rate), ""},
    {"--clip", "X", CLI_REAL, AT(trainer.clip_norm), ""},
    {"--scale", "X", CLI_REAL, AT(trainer.loss_scale), ""},
    {"--evaluate", NULL, CLI_SWITCH, AT(evaluate), "Evaluates each batch first."},
    {"--mask", "FILE", CLI_STRING, AT(mask), "A byte for each target."},
    {"--values", "FILE", CLI_STRING, AT(values), "Receives the tensors."},
    {"--moments", "FILE", CLI_STRING, AT(moments), "Receives their first moments."},
    {0},
};

static const struct cli_group groups[] = {{"Options", flags}, {0}};
static const struct cli_command command = {
    .name = "train-steps",
    .operands = "MODEL IDS",
    .summary = "Trains on a file of int32 sequences.",
    .min_operands = 2,
    .max_operands = 2,
    .groups = groups,
};

static bool save(const struct trainer *trainer, const char *path, bool moments,
                 struct ir_error *err)
{
    size_t count = trainer_tensor_count(trainer);
    struct ir_safetensors_item *items = calloc(count, sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        const struct trainer_tensor *tensor = trainer_tensor(trainer, i);
        const float *data = moments ? tensor->first_moment : tensor->values;
        items[i] = (struct ir_safetensors_item){
            tensor->name, ir_tensor_borrow(&tensor->type, IR_STORE_F32, data), IR_STORE_F32};
    }
    bool ok = items ? !path || ir_safetensors_write(path, items, count, err) : ir_fail_memory(err);
    free(items);
    return ok;
}

static double finite_or_negative(double number)
{
    return isfinite(number) ? number : -1;
}

static bool step(struct trainer *trainer, const struct settings *settings,
                 const struct trainer_batch *batch, struct ir_error *err)
{
    struct trainer_loss before = {0};
    struct trainer_report r;
    if ((settings->evaluate && !trainer_evaluate(trainer, batch, &before, err)) ||
        !trainer_accumulate(trainer, batch, err) ||
        !trainer_step(trainer, settings->learning_rate, &r, err))
        return false;
    printf("{\"loss\": %.17g, \"evaluated\": %.17g, \"norm\": %.17g, \"scale\": %.17g, "
           "\"skipped\": %d, \"dispatches\": %" PRIu64 ", \"compiles\": %" PRIu64
           ", \"host\": %g, \"waiting\": %g, \"restart\": %d}\n",
           finite_or_negative(r.loss), finite_or_negative(before.sum / (double)before.targets),
           finite_or_negative(r.gradient_norm), r.loss_scale, r.skipped, r.dispatches, r.compiles,
           r.seconds.host, r.seconds.waiting, trainer_needs_restart(trainer));
    return true;
}

static bool train(struct trainer *trainer, const struct settings *settings, const char *ids_path,
                  struct ir_error *err)
{
    struct ir_file ids = {0}, mask = {0};
    bool ok = ir_file_read(&ids, ids_path, err) &&
              (!settings->mask || ir_file_read(&mask, settings->mask, err));
    int64_t targets = settings->batch * settings->trainer.sequence_length;
    int64_t tokens = targets + settings->batch;
    int64_t steps = (int64_t)(ids.size_bytes / sizeof(int32_t)) / tokens;
    for (int64_t i = 0; ok && i < steps && !trainer_needs_restart(trainer); i++) {
        struct trainer_batch batch = {settings->batch, (const int32_t *)ids.bytes + i * tokens,
                                      mask.bytes ? (const bool *)mask.bytes + i * targets : NULL};
        ok = step(trainer, settings, &batch, err);
    }
    ir_file_close(&ids);
    ir_file_close(&mask);
    return ok && save(trainer, settings->values, false, err) &&
           save(trainer, settings->moments, true, err);
}

static bool run(struct settings *settings, const char *folder, const char *ids,
                struct ir_error *err)
{
    settings->trainer.weights_mode = (enum trainer_weights_mode)settings->mode;
    settings->trainer.threads = settings->device.threads = (int)settings->threads;
    struct anert_device *device;
    struct anert_error cause;
    if (anert_device_open(&settings->device, &device, &cause) != ANERT_OK)
        return ir_fail(err, "%s", cause.message);
    struct lm_model model;
    bool ok =
        (settings->trainer.scratch ? lm_model_open_config : lm_model_open)(&model, folder, err);
    struct trainer *trainer = ok ? trainer_create(&model, &settings->trainer, err) : NULL;
    ok = trainer && trainer_start(trainer, device, err) && train(trainer, settings, ids, err);
    trainer_destroy(trainer);
    lm_model_close(&model);
    anert_device_close(device);
    return ok;
}

int main(int argc, char **argv)
{
    struct settings settings = {trainer_default_options(), .batch = 1, .learning_rate = 1e-3};
    struct cli_arguments arguments;
    struct ir_error err;
    if (cli_parse(&command, argc, argv, &settings, &arguments))
        arguments.exit_code =
            run(&settings, arguments.operands.items[0], arguments.operands.items[1], &err)
                ? CLI_SUCCESS
                : cli_error(command.name, "%s", err.message);
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}
