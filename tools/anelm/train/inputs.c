/* What a run reads: its model, perhaps an adapter to go on from, and its data. */
#include "ir/support/integers.h"
#include "tools/anelm/templates.h"
#include "tools/anelm/train/run.h"
#include "tools/lm/hub/hub.h"

#include <inttypes.h>
#include <math.h>

enum { LONGEST_DEFAULT_SEQUENCE = 2048 };

static struct data_options data_options(struct train_run *run)
{
    const struct train_settings *settings = &run->settings;
    return (struct data_options){
        .format = (enum data_format)settings->data_format,
        .takes_any_text = run->is_from_first_release,
        .tokenizer = run->origin.tokenizer,
        .conventions = &run->origin.conventions,
        .framing = settings->no_special ? TOKENS_BARE : TOKENS_FRAMED,
        .vocabulary = run->origin.model.vocabulary,
        .sequence_length = settings->sequence_length,
        .end_id = run->origin.end_id,
        .train_prompts = settings->train_prompts,
        .chat = settings->chat || settings->chat_template,
        .chat_template = cli_template_name(settings->chat_template),
        .variables = run->variables,
        .warn = show_warning,
        .user = &run->display,
    };
}

static bool open_tokenizer(struct train_run *run, struct ir_error *err)
{
    return origin_open_tokenizer(&run->origin, run->is_from_first_release, err);
}

/* `longest_length` is as in data_options. */
static bool load_data(struct train_run *run, struct data *out, const char *path,
                      int64_t longest_length, struct ir_error *err)
{
    const struct train_settings *settings = &run->settings;
    if (ir_path_kind(path) == IR_PATH_SPECIAL && settings->weights_mode != TRAINER_INPUTS)
        return ir_fail(err, "%s: this --weights-mode restarts, so it needs a file, not a pipe",
                       path);
    if (data_format_of(path, (enum data_format)settings->data_format) != DATA_BIN &&
        !open_tokenizer(run, err))
        return false;
    struct data_options options = data_options(run);
    options.longest_length = longest_length;
    options.announce = out == &run->data && !settings->resume ? show_format : NULL;
    return data_load(out, path, &options, err);
}

/* NULL if the folder has no such file. */
static const char *find_in(struct train_run *run, const char *folder, const char *name)
{
    const char *path = ir_path_join(&run->arena, folder, name);
    return path && ir_path_kind(path) != IR_PATH_MISSING ? path : NULL;
}

static bool open_feed(struct train_run *run, int64_t longest_length, struct ir_error *err)
{
    struct train_settings *settings = &run->settings;
    const char *training = settings->data, *held_out = settings->eval_data;
    if (ir_path_kind(settings->data) == IR_PATH_FOLDER) {
        if (!(training = find_in(run, settings->data, "train.jsonl")))
            return ir_fail(err, "%s: this folder has no train.jsonl", settings->data);
        held_out = held_out ? held_out : find_in(run, settings->data, "valid.jsonl");
    }
    if (!load_data(run, &run->data, training, longest_length, err))
        return false;
    settings->sequence_length = run->data.sequence_length;
    if (settings->chat && !run->data.has_conversations)
        return ir_fail(err,
                       "%s: --chat needs records of prompts and completions, or of conversations",
                       training);
    const struct feed_options options = {
        .data = &run->data,
        .held_out = held_out ? &run->eval_data : NULL,
        .holdout = settings->holdout,
        .batch = settings->batch,
        .seed = (uint64_t)settings->seed,
    };
    return (!held_out || load_data(run, &run->eval_data, held_out, 0, err)) &&
           feed_init(&run->feed, &options, err);
}

/* With no prompt, a sample starts as the data does. */
static bool prepare_samples(struct train_run *run, struct ir_error *err)
{
    const char *prompt = run->settings.sample_prompt;
    if (!run->settings.sample_every)
        return true;
    if ((prompt || origin_has_tokenizer(&run->origin)) && !open_tokenizer(run, err))
        return false;
    struct data_options options = data_options(run);
    if (prompt &&
        !data_encode(&options, prompt, strlen(prompt), options.framing, &run->sample_prompt, err))
        return ir_fail_in(err, "--sample-prompt");
    return run->sample_prompt.count ||
           ir_vec_push(&run->sample_prompt, data_token(&run->data, 0)) || ir_fail_memory(err);
}

/* Once a step has been taken, the checkpoint has all that the adapter gave. */
static bool open_adapter(struct train_run *run, struct ir_error *err)
{
    struct train_settings *settings = &run->settings;
    if (!settings->adapter || run->step)
        return true;
    const char *folder = hub_resolve(&run->arena, settings->adapter, HUB_ADAPTER, err);
    if (!folder || !lora_adapter_read(&run->adapter, &run->origin.model, folder, err))
        return false;
    struct lora_tuning_options own = lora_tuning_options_of(&run->adapter, &run->arena);
    settings->lora_rank = settings->lora_rank > 0 ? settings->lora_rank : own.rank;
    settings->lora_targets = settings->lora_targets ? settings->lora_targets : own.targets;
    if (isnan(settings->lora_alpha) && own.alpha > 0)
        settings->lora_alpha = lora_scale(own.alpha, own.rank, false) /
                               lora_scale(1, settings->lora_rank, settings->lora_stabilized);
    return own.targets || ir_fail_memory(err);
}

static bool open_compression(struct train_run *run, struct ir_error *err)
{
    const struct train_settings *settings = &run->settings;
    const struct lm_compression_options options = {settings->compress.items,
                                                   settings->compress.count, settings->calibration,
                                                   show_warning, &run->display};
    return lm_compression_init(&run->compression, &run->origin.model, &options, err);
}

static bool read_variables(struct train_run *run, struct ir_error *err)
{
    const char *text = run->settings.variables;
    run->variables = text ? json_loads(text, 0, NULL) : NULL;
    return !text || json_is_object(run->variables) ||
           ir_fail(err, "--template-vars must be a JSON object");
}

static void count_steps(struct train_run *run)
{
    struct train_settings *settings = &run->settings;
    double windows = settings->epochs * (double)run->feed.training_count;
    double steps = ceil(windows / (double)(settings->batch * settings->accumulate) - 1e-9);
    if (!isnan(settings->epochs))
        settings->steps = (int64_t)fmin(fmax(steps, 1), 1e15);
}

bool run_open_inputs(struct train_run *run, struct ir_error *err)
{
    struct train_settings *settings = &run->settings;
    if (!origin_open(&run->origin, settings->model, settings->tokenizer, settings->scratch, err) ||
        !open_adapter(run, err) || !read_variables(run, err) || !open_compression(run, err))
        return false;
    int64_t limit = run->origin.model.context_limit;
    int64_t longest = settings->sequence_length < 0 ? ir_min(limit, LONGEST_DEFAULT_SEQUENCE) : 0;
    settings_complete(settings, limit);
    if (settings->sequence_length > limit)
        return ir_fail(err, "%s: --seq %" PRId64 " is beyond the model's context of %" PRId64,
                       settings->model, settings->sequence_length, limit);
    if (!open_feed(run, longest, err))
        return false;
    count_steps(run);
    return prepare_samples(run, err);
}
