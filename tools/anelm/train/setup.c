/* Opening a run. Whatever can be wrong with the inputs is found before anything is compiled. */
#include "tools/anelm/train/run.h"
#include "tools/cli/backends.h"

#include <inttypes.h>
#include <stdlib.h>

static struct data_options data_options(struct train_run *run)
{
    return (struct data_options){
        .format = (enum data_format)run->settings.data_format,
        .tokenizer = run->origin.tokenizer,
        .vocabulary = run->origin.model.vocabulary,
        .sequence_length = run->settings.sequence_length,
        .end_id = run->origin.end_id,
        .train_prompts = run->settings.train_prompts,
        .warn = show_warning,
        .user = &run->display,
    };
}

static bool load_data(struct train_run *run, struct data *out, const char *path,
                      struct ir_error *err)
{
    const struct train_settings *settings = &run->settings;
    if (ir_path_kind(path) == IR_PATH_SPECIAL && settings->weights_mode != TRAINER_INPUTS)
        return ir_fail(err, "%s: this --weights-mode restarts, so it needs a file, not a pipe",
                       path);
    if (data_format_of(path, (enum data_format)settings->data_format) != DATA_BIN &&
        !origin_open_tokenizer(&run->origin, err))
        return false;
    struct data_options options = data_options(run);
    return data_load(out, path, &options, err);
}

static bool open_feed(struct train_run *run, struct ir_error *err)
{
    const struct train_settings *settings = &run->settings;
    const struct feed_options options = {
        .data = &run->data,
        .held_out = settings->eval_data ? &run->eval_data : NULL,
        .holdout = settings->holdout,
        .batch = settings->batch,
        .seed = (uint64_t)settings->seed,
    };
    return load_data(run, &run->data, settings->data, err) &&
           (!settings->eval_data || load_data(run, &run->eval_data, settings->eval_data, err)) &&
           feed_init(&run->feed, &options, err);
}

/* With no prompt, a sample starts as the data does. */
static bool prepare_samples(struct train_run *run, struct ir_error *err)
{
    const char *prompt = run->settings.sample_prompt;
    if (!run->settings.sample_every)
        return true;
    if ((prompt || origin_has_tokenizer(&run->origin)) && !origin_open_tokenizer(&run->origin, err))
        return false;
    struct data_options options = data_options(run);
    if (prompt &&
        !data_encode(&options, prompt, strlen(prompt), TOKENS_FRAMED, &run->sample_prompt, err))
        return ir_fail_in(err, "--sample-prompt");
    return run->sample_prompt.count ||
           ir_vec_push(&run->sample_prompt, data_token(&run->data, 0)) || ir_fail_memory(err);
}

static bool open_inputs(struct train_run *run, struct ir_error *err)
{
    struct train_settings *settings = &run->settings;
    if (!origin_open(&run->origin, settings->model, settings->tokenizer, settings->scratch, err))
        return false;
    int64_t limit = run->origin.model.context_limit;
    settings_complete(settings, limit);
    if (settings->sequence_length > limit)
        return ir_fail(err, "%s: --seq %" PRId64 " is beyond the model's context of %" PRId64,
                       settings->model, settings->sequence_length, limit);
    return open_feed(run, err) && prepare_samples(run, err);
}

static bool open_log(struct train_run *run, struct ir_error *err)
{
    int64_t logged = run->step - (run->record != NULL), found;
    if (!log_open(&run->log, run->folder.log, logged, &found, err))
        return false;
    if (found < logged)
        show_line(&run->display, "warning: %s lacks steps %" PRId64 " to %" PRId64, run->folder.log,
                  found + 1, logged);
    return true;
}

static bool open_trainee(struct train_run *run, struct ir_error *err)
{
    const struct train_settings *settings = &run->settings;
    const struct lora_tuning_options lora = {
        .rank = settings->lora_rank,
        .alpha = settings->lora_alpha,
        .stabilized = settings->lora_stabilized,
        .targets = settings->lora_targets,
    };
    const struct trainer_options options = {
        .sequence_length = settings->sequence_length,
        .scratch = settings->scratch,
        .seed = (uint64_t)settings->seed,
        .weights_mode = (enum trainer_weights_mode)settings->weights_mode,
        .threads = (int)settings->threads,
        .beta1 = settings->beta1,
        .beta2 = settings->beta2,
        .epsilon = settings->epsilon,
        .weight_decay = settings->weight_decay,
        .clip_norm = settings->clip_norm,
        .loss_scale = settings->loss_scale,
    };
    return trainee_init(&run->trainee, &run->origin, options, &lora, err);
}

static bool open_new(struct train_run *run, struct ir_error *err)
{
    return folder_create(&run->folder, run->settings.out, err) && open_inputs(run, err) &&
           run_save(run, err) && open_trainee(run, err);
}

static bool open_saved(struct train_run *run, struct ir_error *err)
{
    struct checkpoint checkpoint = {0};
    bool ok = folder_reopen(&run->folder, run->settings.out, err) &&
              checkpoint_open(&checkpoint, run->folder.checkpoint, err) &&
              run_restore_settings(run, &checkpoint, err) && open_inputs(run, err) &&
              open_trainee(run, err) && run_restore_state(run, &checkpoint, err);
    checkpoint_close(&checkpoint);
    return ok;
}

bool run_open(struct train_run *run, struct ir_error *err)
{
    return (run->settings.resume ? open_saved(run, err) : open_new(run, err)) && open_log(run, err);
}

bool run_start(struct train_run *run, struct ir_error *err)
{
    const struct anert_device_options options = {
        .backend = cli_backend_name(run->settings.backend),
        .route = cli_route_name(run->settings.route),
        .threads = (int)run->settings.threads,
        .warn = show_warning,
        .user = &run->display,
    };
    struct anert_error failure;
    if (anert_device_open(&options, &run->device, &failure) != ANERT_OK)
        return ir_fail(err, "%s", failure.message);
    show_start(run);
    return trainer_start(run->trainee.trainer, run->device, err);
}

void run_close(struct train_run *run)
{
    json_decref(run->record);
    log_close(&run->log);
    trainee_fini(&run->trainee);
    if (run->device)
        anert_device_close(run->device);
    free(run->sample_prompt.items);
    feed_fini(&run->feed);
    data_fini(&run->eval_data);
    data_fini(&run->data);
    origin_close(&run->origin);
    folder_close(&run->folder);
    ir_arena_fini(&run->arena);
}
