/* The training loop. A step is taken, then assessed, then logged. A checkpoint can be written
 * between any two of those, since it holds the record of a step that is not logged yet. */
#include "ir/support/clock.h"
#include "runtime/anert_ane.h"
#include "tools/anelm/train/process.h"
#include "tools/anelm/train/run.h"

#include <inttypes.h>
#include <math.h>

static json_t *make_record(const struct train_run *run, const struct trainer_report *report,
                           double learning_rate, double seconds)
{
    double epoch = (double)run->feed.position / (double)run->feed.training_count;
    json_t *record = json_pack("{s:I, s:o, s:f}", "step", (json_int_t)run->step, "loss",
                               log_from_real(report->loss), "ms", round(seconds * 1e6) / 1e3);
    record = ir_json_with(record, "lr", log_from_real(learning_rate));
    record = ir_json_with(record, "grad_norm", log_from_real(report->gradient_norm));
    record = ir_json_with(record, "loss_scale", log_from_real(report->loss_scale));
    record = ir_json_with(record, "skipped", json_boolean(report->skipped));
    record = ir_json_with(record, "tokens", json_integer(report->targets));
    record = ir_json_with(record, "epoch", json_real(round(epoch * 1e4) / 1e4));
    record = ir_json_with(record, "dispatches", json_integer((json_int_t)report->dispatches));
    return ir_json_with(record, "compiles", json_integer((json_int_t)report->compiles));
}

static bool take_step(struct train_run *run, struct ir_error *err)
{
    double start = ir_seconds(), rate = settings_learning_rate(&run->settings, run->step + 1);
    struct trainer_report report;
    bool ok = true;
    for (int64_t i = 0; ok && i < run->settings.accumulate; i++) {
        struct trainer_batch batch = feed_next(&run->feed);
        ok = trainer_accumulate(run->trainee.trainer, &batch, err);
    }
    if (!ok || !trainer_step(run->trainee.trainer, rate, &report, err))
        return ir_fail_in(err, "step %" PRId64, run->step + 1);
    run->step++;
    struct anert_device_info device = anert_device_get_info(run->device);
    run->backend = anert_device_label(&device);
    run->record = make_record(run, &report, rate, ir_seconds() - start);
    return run->record || ir_fail_memory(err);
}

static bool falls_on(const struct train_run *run, int64_t every)
{
    return every > 0 && (run->step % every == 0 || run->step == run->settings.steps);
}

static bool wants_evaluation(const struct train_run *run)
{
    return run->feed.held_out_count && falls_on(run, run->settings.eval_every);
}

static bool wants_assessment(const struct train_run *run)
{
    return wants_evaluation(run) || falls_on(run, run->settings.sample_every);
}

static bool assess(struct train_run *run, struct ir_error *err)
{
    if (wants_evaluation(run)) {
        double loss;
        if (!run_evaluate(run, &loss, err))
            return false;
        run->record = ir_json_with(run->record, "eval_loss", log_from_real(loss));
    }
    if (falls_on(run, run->settings.sample_every)) {
        struct ir_text text = {0};
        bool ok = run_sample(run, &text, err);
        run->record =
            ir_json_with(run->record, "sample", json_stringn(ir_text_string(&text), text.length));
        ir_text_fini(&text);
        if (!ok)
            return false;
    }
    return run->record || ir_fail_memory(err);
}

/* Leaves the record in place if its assessment has to wait for another process. */
static bool conclude_step(struct train_run *run, struct ir_error *err)
{
    if (wants_assessment(run)) {
        if (trainer_needs_restart(run->trainee.trainer))
            return true;
        if (!assess(run, err))
            return false;
        if (process_interrupt())
            return true;
    }
    if (!log_append(&run->log, run->record, err))
        return false;
    show_step(run, run->record);
    json_decref(run->record);
    run->record = NULL;
    return true;
}

/* Something to set the later figures against, in a run that is long enough to pay for it. */
static bool evaluate_start(struct train_run *run, struct ir_error *err)
{
    const struct train_settings *settings = &run->settings;
    if (run->step || settings->scratch || settings->steps < settings->eval_every ||
        !wants_evaluation(run))
        return true;
    double loss;
    if (!run_evaluate(run, &loss, err))
        return false;
    if (!process_interrupt())
        show_evaluation(&run->display, 0, loss);
    return true;
}

static bool is_finished(const struct train_run *run)
{
    return run->step == run->settings.steps && !run->record;
}

static bool can_go_on(const struct train_run *run)
{
    return !is_finished(run) && !process_interrupt() &&
           !trainer_needs_restart(run->trainee.trainer);
}

/* The steps so far are sound, and worth saving, even if the data for the next has gone. */
static bool check_data(struct train_run *run, struct ir_error *err)
{
    if (data_check_intact(&run->data, err) && data_check_intact(&run->eval_data, err))
        return true;
    run_save(run, &(struct ir_error){0});
    return false;
}

static bool take_steps(struct train_run *run, struct ir_error *err)
{
    if (!run_start(run, err) || !evaluate_start(run, err))
        return false;
    while (can_go_on(run)) {
        if (!check_data(run, err) || (!run->record && !take_step(run, err)) ||
            !check_data(run, err) || !conclude_step(run, err))
            return false;
        if (can_go_on(run) && falls_on(run, run->settings.save_every) && !run_save(run, err))
            return false;
    }
    return true;
}

/* A finished run is saved again, in case it was killed between its checkpoint and its export. */
enum run_end run_train(struct train_run *run, struct ir_error *err)
{
    if ((!is_finished(run) && !take_steps(run, err)) || !run_save(run, err))
        return RUN_FAILED;
    if (is_finished(run))
        return RUN_FINISHED;
    return process_interrupt() ? RUN_INTERRUPTED : RUN_NEEDS_RESTART;
}
