/* anelm train: trains a model or an adapter, and leaves it in a folder. */
#include "tools/anelm/commands.h"
#include "tools/anelm/train/process.h"
#include "tools/anelm/train/run.h"

#include <inttypes.h>
#include <sys/stat.h>

#define NAME "anelm train"

static bool is_same_file(const char *a, const char *b)
{
    struct stat first, second;
    return stat(a, &first) == 0 && stat(b, &second) == 0 && first.st_dev == second.st_dev &&
           first.st_ino == second.st_ino;
}

/* A resume may name the run's own folder in the model's place. An adapter stands for its base
 * model, and is what the run goes on from. */
static void place_operand(struct train_settings *settings, const char *operand,
                          struct ir_arena *arena)
{
    if (settings->resume && (!settings->out || is_same_file(operand, settings->out))) {
        settings->out = settings->out ? settings->out : operand;
        return;
    }
    const char *base = settings->adapter ? NULL : lora_base_of(arena, operand);
    settings->model = base ? base : operand;
    settings->adapter = base ? operand : settings->adapter;
}

/* The last of several would count, as for any flag, and the rest of the data be lost in silence. */
static bool repeats_data(int argc, char **argv)
{
    int count = 0;
    for (int i = 1; i < argc; i++)
        count +=
            strcmp(argv[i], "--data") == 0 || strncmp(argv[i], "--data=", strlen("--data=")) == 0;
    return count > 1;
}

static void print_result(const struct train_run *run)
{
    int64_t skipped = trainer_state(run->trainee.trainer)->skipped;
    printf("%s: %s after %" PRId64 " step%s", run->folder.path,
           run->settings.lora_rank ? "adapter" : "model", run->step, run->step == 1 ? "" : "s");
    if (skipped)
        printf(", %" PRId64 " of them skipped", skipped);
    putchar('\n');
}

static void report(struct train_run *run, enum run_end end, const struct ir_error *err)
{
    struct display *display = &run->display;
    show_end(display);
    if (end == RUN_FINISHED)
        print_result(run);
    else if (end == RUN_NEEDS_RESTART)
        show_line(display, "the compile budget is low: saved step %" PRId64 ", restarting",
                  run->step);
    else if (end == RUN_FAILED)
        cli_error(NAME, "%s", err->message);
    if (end == RUN_FAILED && !run->step)
        folder_abandon(&run->folder);
    else if (run->has_checkpoint && (end == RUN_FAILED || end == RUN_INTERRUPTED))
        show_line(display, "%s has the checkpoint of step %" PRId64 "; --resume goes on from there",
                  run->folder.path, run->saved_step);
}

static int train(const struct train_settings *settings, int argc, char **argv)
{
    struct ir_error err;
    if (!settings_check(settings, &err))
        return cli_usage_error(NAME, "%s", err.message);
    if (repeats_data(argc, argv))
        return cli_usage_error(NAME, "--data takes one file; join several with cat");

    struct train_run run = {.settings = *settings};
    if (settings->show_example) {
        bool ok = run_open_inputs(&run, &err) && show_example(&run, &err);
        run_close(&run);
        return ok ? CLI_SUCCESS : cli_error(NAME, "%s", err.message);
    }
    enum run_end end = RUN_FAILED;
    process_survive_writes();
    if (run_open(&run, &err)) {
        process_catch_interrupts();
        end = run_train(&run, &err);
    }
    report(&run, end, &err);
    run_close(&run);

    if (end == RUN_FINISHED || end == RUN_FAILED)
        return end == RUN_FINISHED ? CLI_SUCCESS : CLI_FAILURE;
    if (end == RUN_NEEDS_RESTART && !process_restart(argc, argv, &err))
        return cli_error(NAME, "%s", err.message);
    return 128 + process_interrupt();
}

static int run_command(const struct cli_command *command, int argc, char **argv)
{
    struct train_settings settings = settings_unset();
    struct cli_arguments arguments;
    if (cli_parse(command, argc, argv, &settings, &arguments)) {
        if (arguments.operands.count)
            place_operand(&settings, arguments.operands.items[0], &arguments.arena);
        arguments.exit_code = train(&settings, argc, argv);
    }
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

const struct cli_command train_command = {
    .name = NAME,
    .operands = "MODEL",
    .summary = "Trains a model, or a LoRA adapter for it, on text, conversations or tokens.",
    .max_operands = 1,
    .groups = settings_groups,
    .run = run_command,
};
