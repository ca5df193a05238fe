/* anert run: one run of a model, with a line about each output. */
#include "tools/anert/commands.h"
#include "tools/anert/session.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

enum { SHOWN_ELEMENTS = 8 };

struct run_options {
    struct session_options session;
    const char *output_dir;
    int64_t runs;
};

static const struct cli_flag output_flags[] = {
    {"--output-dir", "DIR", CLI_STRING, offsetof(struct run_options, output_dir),
     "Write each output to DIR/NAME.npy."},
    {"--runs", "N", CLI_COUNT, offsetof(struct run_options, runs),
     "Show the outputs of the Nth run; states go from each run to the next."},
    {0},
};

static const struct cli_group groups[] = {
    {"Inputs", session_input_flags},
    {"Outputs", output_flags},
    {"Model", session_model_flags},
    {"Back end", session_device_flags},
    {0},
};

static void print_element(const struct ir_tensor *tensor, double value)
{
    if (isnan(value))
        fputs("nan", stdout);
    else
        printf("%.*g", ir_dtype_is_float(tensor->type.dtype) ? 6 : 10, value);
}

static void print_range(const struct ir_tensor *tensor)
{
    double min = INFINITY, max = -INFINITY, sum = 0;
    int64_t count = ir_tensor_count(tensor), finite = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = ir_tensor_get(tensor, i);
        if (!isfinite(value))
            continue;
        min = fmin(min, value);
        max = fmax(max, value);
        sum += value;
        finite++;
    }
    if (finite) {
        fputs("  min ", stdout);
        print_element(tensor, min);
        fputs("  max ", stdout);
        print_element(tensor, max);
        printf("  mean %.6g", sum / (double)finite);
    }
    if (finite < count)
        printf("  %" PRId64 " of %" PRId64 " not finite", count - finite, count);
}

static void print_summary(const char *name, const struct ir_tensor *tensor)
{
    int64_t count = ir_tensor_count(tensor);
    printf("%s: %s = [", name, ir_spell_type(&tensor->type).text);
    int64_t shown = count <= SHOWN_ELEMENTS ? count : SHOWN_ELEMENTS / 2;
    for (int64_t i = 0; i < shown; i++) {
        fputs(i ? ", " : "", stdout);
        print_element(tensor, ir_tensor_get(tensor, i));
    }
    fputs(shown < count ? ", ...]" : "]", stdout);
    if (shown < count)
        print_range(tensor);
    putchar('\n');
}

static bool report_outputs(const struct session *session, const char *folder)
{
    bool ok = true;
    for (size_t i = 0; ok && i < anert_model_count(session->model, ANERT_OUTPUT); i++) {
        const char *name = anert_model_tensor(session->model, ANERT_OUTPUT, i)->name;
        struct ir_tensor tensor;
        if (!session_read_output(session, i, &tensor))
            return false;
        ok = !folder || session_save_output(session, folder, i, &tensor);
        if (ok)
            print_summary(name, &tensor);
        ir_tensor_release(&tensor);
    }
    return ok;
}

static int run_model(const char *command, const char *path, const struct run_options *options)
{
    struct session session = {.command = command, .options = &options->session};
    int exit_code = session_check_usage(&session);
    if (exit_code != CLI_SUCCESS)
        return exit_code;
    if (options->output_dir && !*options->output_dir)
        return cli_usage_error(command, "--output-dir needs the name of a folder");
    if (options->runs < 1)
        return cli_usage_error(command, "--runs must be at least 1");
    bool ok = session_open(&session) && session_load(&session, path) &&
              session_gather_inputs(&session) && session_write_inputs(&session, session.inputs);
    for (int64_t i = 0; ok && i < options->runs; i++)
        ok = session_run(&session);
    ok = ok && report_outputs(&session, options->output_dir);
    session_fini(&session);
    return ok ? CLI_SUCCESS : CLI_FAILURE;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct run_options options = {.runs = 1};
    struct cli_arguments arguments;
    if (cli_parse(command, argc, argv, &options, &arguments))
        arguments.exit_code = run_model(command->name, arguments.operands.items[0], &options);
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

const struct cli_command run_command = {
    .name = "anert run",
    .operands = "MODEL",
    .summary = "Run a model once, and show or save its outputs.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
