#include "ir/support/clock.h"
#include "runtime/anert_ane.h"
#include "tools/anelm/train/run.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define ERASE_LINE "\r\033[K"
#define TERMINAL_SECONDS 0.1 /* Between progress lines. */
#define FILE_SECONDS 5.0

void show_line(struct display *display, const char *format, ...)
{
    if (display->line_is_open)
        fputs(ERASE_LINE, stderr);
    display->line_is_open = false;
    va_list args;
    va_start(args, format);
    vfprintf(stderr, format, args);
    va_end(args);
    fputc('\n', stderr);
}

void show_warning(void *display, const char *message)
{
    show_line(display, "warning: %s", message);
}

void show_format(void *display, const char *format)
{
    show_line(display, "format: %s", format);
}

void show_end(struct display *display)
{
    if (display->line_is_open)
        fputc('\n', stderr);
    display->line_is_open = false;
}

static void show_plan(struct train_run *run)
{
    const struct train_settings *s = &run->settings;
    int64_t windows = s->batch * s->accumulate;
    show_line(&run->display, "model: %s, %" PRId64 " parameters to train%s",
              run->origin.model.family->name, trainer_parameter_count(run->trainee.trainer),
              s->lora_rank ? " in an adapter"
              : s->scratch ? " from scratch"
                           : "");
    show_line(&run->display,
              "data: %zu tokens; windows of %" PRId64 ": %zu to train on, %zu held out",
              run->data.token_count, s->sequence_length, run->feed.training_count,
              run->feed.held_out_count);
    show_line(&run->display, "plan: %" PRId64 " steps of %" PRId64 " window%s, %.3g epochs",
              s->steps, windows, windows == 1 ? "" : "s",
              (double)s->steps * (double)windows / (double)run->feed.training_count);
}

void show_start(struct train_run *run)
{
    struct anert_device_info info = anert_device_get_info(run->device);
    if (run->settings.resume)
        show_line(&run->display, "resuming after step %" PRId64, run->step);
    else
        show_plan(run);
    show_line(&run->display, "back end: %s (%s)%s%s", anert_device_label(&info), info.description,
              info.reason ? ", because " : "", info.reason ? info.reason : "");
    if (run->backend && strcmp(run->backend, anert_device_label(&info)) != 0)
        show_line(&run->display, "note: the steps so far ran on %s, which rounds differently",
                  run->backend);
}

void show_evaluation(struct display *display, int64_t step, double loss)
{
    show_line(display, "step %" PRId64 ": held-out loss %.4f, perplexity %.5g", step, loss,
              exp(loss));
}

/* 0 unless stderr is a terminal that can redraw a line. */
static int terminal_columns(void)
{
    const char *kind = getenv("TERM");
    struct winsize size;
    if (!isatty(STDERR_FILENO) || (kind && strcmp(kind, "dumb") == 0))
        return 0;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : 80;
}

/* By the wall clock once there are two steps, so that saves and evaluations count. */
static double seconds_left(const struct train_run *run, double now)
{
    const struct display *display = &run->display;
    double pace = display->steps > 1 ? (now - display->first_at) / (double)(display->steps - 1)
                                     : display->seconds;
    return round(pace * (double)(run->settings.steps - run->step));
}

static void show_progress(struct train_run *run, const json_t *record, double now, int columns)
{
    struct display *display = &run->display;
    double left = seconds_left(run, now);
    char line[256];
    (void)snprintf(line, sizeof line,
                   "step %" PRId64 "/%" PRId64 "  loss %.4f  norm %.3g  scale %.7g  %.0f tokens/s  "
                   "%.0f:%02.0f:%02.0f left",
                   run->step, run->settings.steps, log_real(record, "loss"),
                   log_real(record, "grad_norm"), log_real(record, "loss_scale"),
                   display->tokens / display->seconds, floor(left / 3600),
                   fmod(floor(left / 60), 60), fmod(left, 60));
    if (columns)
        fprintf(stderr, ERASE_LINE "%.*s", columns - 1, line);
    else
        fprintf(stderr, "%s\n", line);
    display->line_is_open = columns > 0;
    display->shown_at = now;
    display->tokens = display->seconds = 0;
}

/* A sample is shown as a JSON string, so that no byte of it can act on the terminal. */
static void show_events(struct train_run *run, const json_t *record)
{
    if (json_is_true(json_object_get(record, "skipped")))
        show_line(&run->display,
                  "step %" PRId64 ": overflowed at loss scale %.7g; skipped (%" PRId64 " so far)",
                  run->step, log_real(record, "loss_scale"),
                  trainer_state(run->trainee.trainer)->skipped);
    if (json_object_get(record, "eval_loss"))
        show_evaluation(&run->display, run->step, log_real(record, "eval_loss"));
    struct ir_text sample = {0};
    ir_json_append_borrowed(&sample, json_object_get(record, "sample"), 0);
    if (!sample.failed)
        show_line(&run->display, "step %" PRId64 ": sample %s", run->step, ir_text_string(&sample));
    ir_text_fini(&sample);
}

void show_step(struct train_run *run, const json_t *record)
{
    struct display *display = &run->display;
    double now = ir_seconds();
    if (!display->steps++)
        display->first_at = now;
    display->tokens += log_real(record, "tokens");
    display->seconds += log_real(record, "ms") / 1000;
    show_events(run, record);
    int columns = terminal_columns();
    bool is_due = now - display->shown_at >= (columns ? TERMINAL_SECONDS : FILE_SECONDS);
    if (is_due || display->steps == 1 || run->step == run->settings.steps)
        show_progress(run, record, now, columns);
}

/* Each run is a JSON string, so that its white space shows. */
bool show_example(const struct train_run *run, struct ir_error *err)
{
    const struct data *data = &run->data;
    const struct data_window *window = &data->windows.items[0];
    struct token_decoder decoder = {.tokenizer = run->origin.tokenizer};
    struct ir_text lines = {0}, text = {0};
    for (int64_t i = 0, first = 0; i < window->length; i++) {
        int32_t token = data_token(data, window->start + (size_t)i);
        bool counts = data_counts(data, window, i);
        if (decoder.tokenizer)
            token_decoder_put(&decoder, token, &text);
        else
            ir_text_printf(&text, "%s%d", text.length ? " " : "", token);
        if (i + 1 < window->length && data_counts(data, window, i + 1) == counts)
            continue;
        ir_text_printf(&lines, "%-7s %4" PRId64 "  ", counts ? "trained" : "masked", i + 1 - first);
        ir_json_append(&lines, json_stringn(ir_text_string(&text), text.length));
        ir_text_putc(&lines, '\n');
        text.length = 0;
        first = i + 1;
    }
    bool ok = (!lines.failed && !text.failed) || ir_fail_memory(err);
    if (ok)
        fputs(ir_text_string(&lines), stdout);
    ir_text_fini(&lines);
    ir_text_fini(&text);
    return ok;
}
