/* The run's part of a checkpoint: its settings, its place in the data, and digests of its inputs.
 */
#include "tools/anelm/templates.h"
#include "tools/anelm/train/curve.h"
#include "tools/anelm/train/run.h"
#include "tools/lm/chat/render.h"

#include <inttypes.h>

/* A resume may be started from another folder. Hub names and pipes stay as they are. */
static const char *anchor(struct ir_arena *arena, const char *path)
{
    enum ir_path_kind kind = path ? ir_path_kind(path) : IR_PATH_MISSING;
    return kind == IR_PATH_FILE || kind == IR_PATH_FOLDER ? ir_path_absolute(arena, path) : path;
}

/* Empty for a run that has no text to calibrate on. */
static struct ir_digest calibration_digest(const struct train_run *run)
{
    const struct token_list *text = &run->compression.text;
    return text->count ? ir_digest_of(text->items, text->count * sizeof *text->items)
                       : (struct ir_digest){""};
}

static json_t *describe(const struct train_run *run, const struct train_settings *settings)
{
    return json_pack("{s:i, s:I, s:I, s:O?, s:s?, s:{s:s, s:s, s:s}, s:o}", "data_rules",
                     run->is_from_first_release ? 1 : 2, "step", (json_int_t)run->step, "position",
                     (json_int_t)run->feed.position, "record", run->record, "backend", run->backend,
                     "digests", "model", run->origin.digest.hex, "data", run->data.digest.hex,
                     "calibration", calibration_digest(run).hex, "settings",
                     settings_to_json(settings));
}

static bool write_checkpoint(struct train_run *run, const struct train_settings *settings,
                             struct ir_error *err)
{
    json_t *json = describe(run, settings);
    struct trainer *trainer = run->step ? run->trainee.trainer : NULL;
    /* Even after a power cut, the log must not be behind the checkpoint. */
    bool ok = (json || ir_fail_memory(err)) &&
              (!run->log.path || folder_flush_file(run->log.fd, run->log.path, err)) &&
              checkpoint_write(run->folder.checkpoint, json, trainer, err);
    json_decref(json);
    if (ok) {
        run->has_checkpoint = true;
        run->saved_step = run->step;
    }
    return ok && folder_flush_file(run->folder.lock_fd, run->folder.path, err);
}

/* So that a chat with the result lays its turns out as training did. */
static bool export_template(const struct train_run *run, struct ir_arena *arena,
                            struct ir_error *err)
{
    const char *name = cli_template_name(run->settings.chat_template);
    if (!name)
        return true;
    const char *source = chat_choose_template(name, run->origin.conventions.chat_template);
    const char *path = ir_path_join(arena, run->folder.path, CHAT_TEMPLATE_FILE);
    return path ? ir_file_write(path, source, strlen(source), err) : ir_fail_memory(err);
}

bool run_save(struct train_run *run, struct ir_error *err)
{
    struct ir_arena arena = {0};
    struct train_settings settings = run->settings;
    settings.model = anchor(&arena, settings.model);
    settings.data = anchor(&arena, settings.data);
    settings.eval_data = anchor(&arena, settings.eval_data);
    settings.tokenizer = anchor(&arena, settings.tokenizer);
    settings.adapter = anchor(&arena, settings.adapter);
    settings.calibration = anchor(&arena, settings.calibration);
    /* Another timing could choose otherwise, which would change the bits. */
    if (run->device)
        settings.cblas = (int)anert_device_get_info(run->device).cblas;
    bool ok = settings.model && !arena.failed ? write_checkpoint(run, &settings, err)
                                              : ir_fail_memory(err);
    if (ok && run->step)
        ok = export_template(run, &arena, err) &&
             trainee_export(&run->trainee, settings.model, run->folder.path, err) &&
             curve_write(run->folder.curve, run->folder.log, run->step, err);
    ir_arena_fini(&arena);
    return ok;
}

static bool restore_place(struct train_run *run, const json_t *saved, struct ir_error *err)
{
    json_t *record = json_object_get(saved, "record");
    const char *backend = json_string_value(json_object_get(saved, "backend"));
    run->is_from_first_release = json_integer_value(json_object_get(saved, "data_rules")) < 2;
    run->record = json_is_object(record) ? json_incref(record) : NULL;
    run->backend = backend ? ir_arena_strdup(&run->arena, backend) : NULL;
    return ir_json_int(saved, "step", 0, INT64_MAX, &run->step, err);
}

/* Only the steps to come can follow the new curve, so the run is no longer one that a single
 * command would have made. */
static void note_horizon(struct train_run *run, const json_t *saved)
{
    struct train_settings before = run->settings;
    before.steps = json_integer_value(json_object_get(saved, "steps"));
    before.decay_steps = json_integer_value(json_object_get(saved, "decay-steps"));
    int64_t old = settings_horizon(&before), now = settings_horizon(&run->settings);
    if (before.schedule != TRAIN_COSINE || old == now)
        return;
    bool fell = run->step > before.warmup + 1;
    show_line(&run->display,
              "note: the cosine now ends at step %" PRId64 ", not %" PRId64 "%s; --decay-steps "
              "holds it in place",
              now, old, fell ? ", so the learning rate jumps" : "");
}

bool run_restore_settings(struct train_run *run, const struct checkpoint *checkpoint,
                          struct ir_error *err)
{
    struct train_settings *settings = &run->settings;
    const json_t *saved = json_object_get(checkpoint->run, "settings");
    bool data_given = settings->data != NULL;
    if (!restore_place(run, checkpoint->run, err))
        return ir_fail_in(err, "%s", checkpoint->path);
    if (!settings_restore(settings, saved, &run->arena, err))
        return ir_fail_in(err, "%s", run->folder.path);
    if (!data_given && ir_path_kind(settings->data) != IR_PATH_FILE &&
        ir_path_kind(settings->data) != IR_PATH_FOLDER)
        return ir_fail(err, "%s: the run's data is no longer there; give it with --data",
                       settings->data);
    return true;
}

static bool has_digest(const json_t *saved, const char *key, const struct ir_digest *digest)
{
    return strcmp(ir_json_text(json_object_get(saved, "digests"), key), digest->hex) == 0;
}

bool run_restore_state(struct train_run *run, struct checkpoint *checkpoint, struct ir_error *err)
{
    if (!has_digest(checkpoint->run, "model", &run->origin.digest))
        return ir_fail(err, "%s: this is not the model that the run in %s started from",
                       run->settings.model, run->folder.path);
    if (!has_digest(checkpoint->run, "data", &run->data.digest))
        return ir_fail(err,
                       "%s: the data%s has changed since the run started; to train on this, start "
                       "a new run",
                       run->settings.data, run->data.tokens.count ? " or its tokenizer" : "");
    struct ir_digest calibration = calibration_digest(run);
    if (!has_digest(checkpoint->run, "calibration", &calibration))
        return ir_fail(err, "%s: --calibrate gives another text than the run started with",
                       run->folder.path);
    if (run->settings.steps < run->step)
        return ir_fail(err, "%s: the run is at step %" PRId64 ", past --steps %" PRId64,
                       run->folder.path, run->step, run->settings.steps);
    note_horizon(run, json_object_get(checkpoint->run, "settings"));
    if (!ir_json_int(checkpoint->run, "position", 0, INT64_MAX / 2, &run->feed.position, err))
        return ir_fail_in(err, "%s", checkpoint->path);
    run->has_checkpoint = checkpoint_restore(checkpoint, run->trainee.trainer, err);
    run->saved_step = run->step;
    return run->has_checkpoint;
}
