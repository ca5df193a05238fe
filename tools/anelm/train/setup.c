/* Opening a run. Whatever can be wrong with the inputs is found before anything is compiled. */
#include "ir/support/integers.h"
#include "tools/anelm/train/run.h"
#include "tools/cli/backends.h"

#include <inttypes.h>
#include <stdlib.h>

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

/* NULL when memory runs out. */
static const bool *list_lengths(struct train_run *run)
{
    const struct train_settings *settings = &run->settings;
    bool *used = ir_arena_array(&run->arena, (size_t)settings->sequence_length + 1, sizeof *used);
    if (used)
        feed_mark_lengths(&run->feed, used);
    int64_t sampled = (int64_t)run->sample_prompt.count + settings->sample_tokens;
    if (used && settings->sample_every)
        used[ir_min(sampled, settings->sequence_length)] = true;
    return used;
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
        .used_lengths = list_lengths(run),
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
        .compression = &run->compression,
        .progress = progress_show,
        .user = &run->progress,
    };
    run->progress.command = "anelm train";
    if (!options.used_lengths)
        return ir_fail_memory(err);
    return trainee_init(&run->trainee, &run->origin, options, &lora, err) &&
           (!run->adapter.model ||
            lora_tuning_start_from(run->trainee.tuning, run->trainee.trainer, &run->adapter, err) ||
            ir_fail_in(err, "%s", settings->adapter));
}

static bool open_new(struct train_run *run, struct ir_error *err)
{
    return folder_create(&run->folder, run->settings.out, err) && run_open_inputs(run, err) &&
           run_save(run, err) && open_trainee(run, err);
}

static bool open_saved(struct train_run *run, struct ir_error *err)
{
    struct checkpoint checkpoint = {0};
    bool ok = folder_reopen(&run->folder, run->settings.out, err) &&
              checkpoint_open(&checkpoint, run->folder.checkpoint, err) &&
              run_restore_settings(run, &checkpoint, err) && run_open_inputs(run, err) &&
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
        .cblas = (enum anert_cblas)run->settings.cblas,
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
    json_decref(run->variables);
    lora_adapter_fini(&run->adapter);
    log_close(&run->log);
    trainee_fini(&run->trainee);
    if (run->device)
        anert_device_close(run->device);
    free(run->sample_prompt.items);
    feed_fini(&run->feed);
    data_fini(&run->eval_data);
    data_fini(&run->data);
    lm_compression_fini(&run->compression);
    origin_close(&run->origin);
    folder_close(&run->folder);
    ir_arena_fini(&run->arena);
}
