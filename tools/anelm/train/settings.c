/* The flags, their limits and their defaults. */
#include "tools/anelm/train/settings.h"

#include "tools/anelm/compress.h"
#include "tools/anelm/templates.h"
#include "tools/anelm/train/flags.h"
#include "tools/cli/backends.h"
#include "tools/lm/training/trainer.h"

#include <math.h>

#define FIELD(name) offsetof(struct train_settings, name)

enum { DEFAULT_SEQUENCE = 256, MAX_BATCH = 1 << 16, MAX_THREADS = 1024, MAX_SAMPLE = 1 << 16 };

static const struct cli_flag run_flags[] = {
    {"-o, --out", "DIR", CLI_STRING, FIELD(out), "A new or empty folder for the run."},
    {"--resume", NULL, CLI_SWITCH, FIELD(resume), "Go on with the run in DIR, as it was set up."},
    {"--epochs", "X", CLI_REAL, FIELD(epochs),
     "End after so many passes over the data, in place of --steps."},
    {"--show-example", NULL, CLI_SWITCH, FIELD(show_example),
     "Print the first window, with what the loss counts, and train nothing."},
    {0},
};

static const struct cli_flag file_flags[] = {
    {"--data", "FILE", CLI_STRING, FIELD(data),
     "Text, .jsonl records, uint16 ids in a .bin, or a folder with train.jsonl."},
    {"--eval-data", "FILE", CLI_STRING, FIELD(eval_data), "Held-out data, in place of a split."},
    {"--tokenizer", "MODEL", CLI_STRING, FIELD(tokenizer), "Take the tokenizer from elsewhere."},
    {"--adapter", "DIR", CLI_STRING, FIELD(adapter),
     "Go on from this adapter, with its rank and targets."},
    CALIBRATE_FLAG(FIELD(calibration)),
    {0},
};

static const struct cli_flag data_flags[] = {
    {"--data-format", "auto|text|jsonl|bin", CLI_CHOICE, FIELD(data_format),
     "By default, what the file's suffix says."},
    {"--seq", "N", CLI_COUNT, FIELD(sequence_length),
     "Tokens in a window (256; up to 2048 if conversations need them)."},
    {"--batch", "N", CLI_COUNT, FIELD(batch), "Windows in a batch (1)."},
    {"--accumulate", "N", CLI_COUNT, FIELD(accumulate), "Batches in a step (1)."},
    {"--holdout", "X", CLI_REAL, FIELD(holdout), "The share of windows kept to evaluate (0.05)."},
    {"--train-prompts", NULL, CLI_SWITCH, FIELD(train_prompts), "Count prompts in the loss too."},
    {"--no-special", NULL, CLI_SWITCH, FIELD(no_special), "Add no start token to texts."},
    {"--chat", NULL, CLI_SWITCH, FIELD(chat),
     "Put prompts and completions in the chat template too."},
    {"--template", CLI_TEMPLATES, CLI_CHOICE, FIELD(chat_template),
     "How turns are laid out; auto follows the model's template."},
    {"--template-vars", "JSON", CLI_STRING, FIELD(variables), "Variables for the template."},
    {"--seed", "N", CLI_COUNT, FIELD(seed), "For shuffling, new weights and samples (0)."},
    {0},
};

static const struct cli_flag weight_flags[] = {
    {"--scratch", NULL, CLI_SWITCH, FIELD(scratch), "Random weights; MODEL may be just a config."},
    {"--lora", "RANK", CLI_COUNT, FIELD(lora_rank), "Train an adapter, and leave the model be."},
    {"--alpha", "X", CLI_REAL, FIELD(lora_alpha), "The adapter's scale times its rank (2 RANK)."},
    {"--rslora", NULL, CLI_SWITCH, FIELD(lora_stabilized), "Divide alpha by the rank's root."},
    {"--targets", "A,B", CLI_STRING, FIELD(lora_targets),
     "Projections to adapt, or attention, ffn or all-linear (as peft would)."},
    COMPRESS_FLAG(FIELD(compress)),
    {0},
};

static const struct cli_flag optimizer_flags[] = {
    {"--lr", "X", CLI_REAL, FIELD(learning_rate),
     "The peak learning rate (5e-5; 2e-4 with --lora, 5e-4 with --scratch)."},
    {"--warmup", "N", CLI_COUNT, FIELD(warmup), "Steps over which it rises (10)."},
    {"--schedule", "cosine|constant", CLI_CHOICE, FIELD(schedule), "What it does then (cosine)."},
    {"--decay-to", "X", CLI_REAL, FIELD(final_fraction), "The cosine's floor over --lr (0.1)."},
    {"--weight-decay", "X", CLI_REAL, FIELD(weight_decay), "Of matrices (0.1)."},
    {"--clip", "X", CLI_REAL, FIELD(clip_norm), "The largest gradient norm (1); 0 for no limit."},
    {"--beta1", "X", CLI_REAL, FIELD(beta1), "AdamW's decay of the mean gradient (0.9)."},
    {"--beta2", "X", CLI_REAL, FIELD(beta2), "AdamW's decay of the mean square (0.95)."},
    {"--epsilon", "X", CLI_REAL, FIELD(epsilon), "AdamW's guard against division by zero (1e-8)."},
    {"--loss-scale", "X", CLI_REAL, FIELD(loss_scale), "The loss scale to start with (256)."},
    {0},
};

static const struct cli_flag timing_flags[] = {
    {"--steps", "N", CLI_COUNT, FIELD(steps), "The step to end at (1000)."},
    {"--decay-steps", "N", CLI_COUNT, FIELD(decay_steps), "Where the cosine ends (at --steps)."},
    {"--save-every", "N", CLI_COUNT, FIELD(save_every), "Steps between checkpoints (100)."},
    {"--eval-every", "N", CLI_COUNT, FIELD(eval_every), "Steps between evaluations (100)."},
    {"--eval-windows", "N", CLI_COUNT, FIELD(eval_windows), "The most that one scores (8)."},
    {"--sample-every", "N", CLI_COUNT, FIELD(sample_every),
     "Steps between samples (none; 100 with --sample-prompt)."},
    {"--sample-prompt", "TEXT", CLI_STRING, FIELD(sample_prompt), "What a sample starts with."},
    {"--sample-tokens", "N", CLI_COUNT, FIELD(sample_tokens), "The length of a sample (32)."},
    {0},
};

static const struct cli_flag device_flags[] = {
    {"--backend", CLI_BACKENDS, CLI_CHOICE, FIELD(backend),
     "Where kernels run; auto is the engine if it works, else cpu."},
    {"--route", CLI_ROUTES, CLI_CHOICE, FIELD(route), "How ane reaches the engine."},
    {"--weights-mode", "inputs|reload|recompile", CLI_CHOICE, FIELD(weights_mode),
     "How each step's weights reach the device (inputs)."},
    {"--threads", "N", CLI_COUNT, FIELD(threads), "Threads for the CPU; by default one a core."},
    {"--cblas", "auto|on|off", CLI_CHOICE, FIELD(cblas),
     "Whether large products on the CPU go to a CBLAS; auto times it, once for the run."},
    {0},
};

const struct cli_group settings_groups[] = {
    {"Run", run_flags},
    {"Files", file_flags},
    {"Data", data_flags},
    {"What is trained", weight_flags},
    {"Optimizer", optimizer_flags},
    {"Length and reports", timing_flags},
    {"Back end", device_flags},
    {0},
};

static const struct {
    const struct cli_flag *flags;
    bool fixed;
} saved_groups[] = {
    {file_flags, false},     {data_flags, true},    {weight_flags, true},
    {optimizer_flags, true}, {timing_flags, false}, {device_flags, false},
};

struct train_settings settings_unset(void)
{
    struct train_settings settings = {.epochs = NAN};
    for (size_t i = 0; i < IR_COUNT_OF(saved_groups); i++)
        flags_unset(saved_groups[i].flags, &settings);
    return settings;
}

/* A count that was not given is -1 and a real is NaN, so neither trips a test here. */
static bool check_ranges(const struct train_settings *s, struct ir_error *err)
{
    const struct {
        bool broken;
        const char *rule;
    } rules[] = {
        {s->steps == 0, "--steps must be 1 or more"},
        {s->epochs <= 0, "--epochs must be above 0"},
        {s->sequence_length == 0, "--seq must be 1 or more"},
        {s->batch == 0 || s->batch > MAX_BATCH, "--batch must be from 1 to 65536"},
        {s->accumulate == 0 || s->accumulate > MAX_BATCH, "--accumulate must be from 1 to 65536"},
        {s->holdout < 0 || s->holdout >= 1, "--holdout must be 0 or more, and below 1"},
        {s->lora_rank == 0 && !s->resume, "--lora must be 1 or more"},
        {s->lora_alpha <= 0 && (s->lora_rank > 0 || s->adapter), "--alpha must be above 0"},
        {s->lora_targets && !*s->lora_targets, "--targets needs a name"},
        {s->learning_rate < 0, "--lr must be 0 or more"},
        {s->final_fraction < 0 || s->final_fraction > 1, "--decay-to must be from 0 to 1"},
        {s->weight_decay < 0, "--weight-decay must be 0 or more"},
        {s->clip_norm < 0, "--clip must be 0 or more"},
        {s->beta1 < 0 || s->beta1 >= 1, "--beta1 must be 0 or more, and below 1"},
        {s->beta2 < 0 || s->beta2 >= 1, "--beta2 must be 0 or more, and below 1"},
        {s->epsilon <= 0, "--epsilon must be above 0"},
        {s->loss_scale <= 0, "--loss-scale must be above 0"},
        {s->eval_windows == 0, "--eval-windows must be 1 or more; --eval-every 0 scores none"},
        {s->sample_tokens > MAX_SAMPLE, "--sample-tokens must be 65536 at most"},
        {s->threads > MAX_THREADS, "--threads must be 1024 at most"},
    };
    for (size_t i = 0; i < IR_COUNT_OF(rules); i++) {
        if (rules[i].broken)
            return ir_fail(err, "%s", rules[i].rule);
    }
    return true;
}

static bool check_new_run(const struct train_settings *s, struct ir_error *err)
{
    if (!s->model)
        return ir_fail(err, "expected MODEL");
    if (!s->data)
        return ir_fail(err, "expected --data FILE");
    bool adapts = s->lora_rank > 0 || s->adapter;
    if (adapts && s->scratch)
        return ir_fail(err, "--lora adapts a trained model, so it cannot go with --scratch");
    if (!adapts && (!isnan(s->lora_alpha) || s->lora_stabilized || s->lora_targets))
        return ir_fail(err, "--alpha, --rslora and --targets need --lora RANK");
    if (!adapts && s->compress.count)
        return ir_fail(err, "--compress needs --lora RANK, since compressed weights do not train");
    if (adapts && s->weights_mode > TRAINER_INPUTS)
        return ir_fail(err, "with --lora no weight changes, so --weights-mode must be inputs");
    if (s->schedule == TRAIN_CONSTANT && (s->decay_steps > 0 || !isnan(s->final_fraction)))
        return ir_fail(err, "--decay-steps and --decay-to need --schedule cosine");
    if (s->eval_data && s->holdout > 0)
        return ir_fail(err, "--eval-data takes the place of --holdout; give one of them");
    return true;
}

bool settings_check(const struct train_settings *settings, struct ir_error *err)
{
    if (settings->show_example && settings->resume)
        return ir_fail(err, "--show-example cannot go with --resume");
    if (!settings->show_example && (!settings->out || !*settings->out))
        return ir_fail(err, "expected --out DIR");
    if (settings->steps > 0 && !isnan(settings->epochs))
        return ir_fail(err, "--epochs takes the place of --steps; give one of them");
    return check_ranges(settings, err) && (settings->resume || check_new_run(settings, err));
}

bool settings_restore(struct train_settings *settings, const json_t *saved, struct ir_arena *arena,
                      struct ir_error *err)
{
    for (size_t i = 0; i < IR_COUNT_OF(saved_groups); i++) {
        const struct cli_flag *flags = saved_groups[i].flags;
        if (saved_groups[i].fixed && !flags_agree(flags, settings, saved, err))
            return false;
        flags_restore(flags, settings, saved, arena);
    }
    const char *model = json_string_value(json_object_get(saved, "model"));
    if (!settings->model && model)
        settings->model = ir_arena_strdup(arena, model);
    if (arena->failed)
        return ir_fail_memory(err);
    if (!settings->model || !settings->data)
        return ir_fail(err, "the checkpoint names no model or no data");
    return check_ranges(settings, err);
}

void settings_complete(struct train_settings *settings, int64_t context_limit)
{
    struct trainer_options trainer = trainer_default_options();
    bool adapts = settings->lora_rank > 0;
    const struct train_settings defaults = {
        .sequence_length = context_limit < DEFAULT_SEQUENCE ? context_limit : DEFAULT_SEQUENCE,
        .batch = 1,
        .accumulate = 1,
        .holdout = settings->eval_data ? 0 : 0.05,
        .lora_alpha = adapts ? 2 * (double)settings->lora_rank : 0,
        .learning_rate = adapts              ? 2e-4
                         : settings->scratch ? 5e-4
                                             : 5e-5,
        /* No share of --steps, so that a short run is the beginning of a longer one. */
        .warmup = 10,
        .final_fraction = 0.1,
        .weight_decay = trainer.weight_decay,
        .clip_norm = trainer.clip_norm,
        .beta1 = trainer.beta1,
        .beta2 = trainer.beta2,
        .epsilon = trainer.epsilon,
        .loss_scale = trainer.loss_scale,
        .steps = 1000,
        .save_every = 100,
        .eval_every = 100,
        .eval_windows = 8,
        .sample_every = settings->sample_prompt ? 100 : 0,
        .sample_tokens = 32,
    };
    for (size_t i = 0; i < IR_COUNT_OF(saved_groups); i++)
        flags_default(saved_groups[i].flags, settings, &defaults);
}

json_t *settings_to_json(const struct train_settings *settings)
{
    json_t *json = ir_json_with(json_object(), "model", ir_json_from_label(settings->model));
    for (size_t i = 0; i < IR_COUNT_OF(saved_groups); i++)
        json = flags_save(saved_groups[i].flags, settings, json);
    return json;
}

int64_t settings_horizon(const struct train_settings *settings)
{
    return settings->decay_steps > 0 ? settings->decay_steps : settings->steps;
}

/* The step after the warm-up is still at the peak, wherever the horizon is. */
double settings_learning_rate(const struct train_settings *settings, int64_t step)
{
    double peak = settings->learning_rate;
    if (step <= settings->warmup)
        return peak * (double)step / (double)settings->warmup;
    int64_t done = step - 1 - settings->warmup;
    int64_t span = settings_horizon(settings) - settings->warmup;
    if (settings->schedule == TRAIN_CONSTANT || done == 0)
        return peak;
    double fallen = done < span ? (1 - cos(M_PI * (double)done / (double)span)) / 2 : 1;
    return peak * (1 - (1 - settings->final_fraction) * fallen);
}
