/* anert compare: `sim` against fp32 for every value, and each back end against it for the outputs.
 */
#include "ir/format/npy.h"
#include "ir/manifest/manifest.h"
#include "ir/support/file.h"
#include "tools/anert/commands.h"
#include "tools/anert/trace.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct compare_options {
    struct session_options session;
    struct cli_list expects, dumps;
    const char *dump_dir;
    double tolerance;
    bool brief;
};

#define FIELD(name) offsetof(struct compare_options, name)

static const struct cli_flag compare_flags[] = {
    {"--expect", "[NAME=]FILE.npy", CLI_LIST, FIELD(expects),
     "What an output should be, such as PyTorch's result."},
    {"--tolerance", "X", CLI_REAL, FIELD(tolerance),
     "The relative error above which an output fails; 0.02 by default."},
    {"--dump", "VALUE|all", CLI_NAMES, FIELD(dumps),
     "Save a value as VALUE.npy from sim, and as VALUE.fp32.npy."},
    {"--dump-dir", "DIR", CLI_STRING, FIELD(dump_dir), "Where those go; here by default."},
    {"--brief", NULL, CLI_SWITCH, FIELD(brief), "Leave out the table of values."},
    {0},
};

static const struct cli_group groups[] = {
    {"Inputs", session_input_flags},
    {"Comparison", compare_flags},
    {"Model", session_model_flags},
    {"A back end to run besides sim", session_device_flags},
    {0},
};

enum { REFERENCE, SIM, OTHER, SESSION_COUNT };

struct comparison {
    const char *command;
    const struct compare_options *options;
    struct session_options sim_options, other_options;
    struct session sessions[SESSION_COUNT];
    struct trace trace;
    struct ir_tensor *expected; /* For each output; empty where none is given. */
    size_t output_count;
    int name_width;
    struct ir_error failure; /* The first output that is too far off. */
};

static const struct anert_tensor *output_at(const struct comparison *c, size_t index)
{
    return anert_model_tensor(c->sessions[REFERENCE].model, ANERT_OUTPUT, index);
}

/* A file's name may stand alone where the model has one output. */
static bool read_expected(struct comparison *c, const char *argument, struct ir_error *err)
{
    const char *path = c->output_count == 1 ? argument : NULL;
    size_t index = 0;
    for (size_t i = 0; i < c->output_count; i++) {
        size_t length = strlen(output_at(c, i)->name);
        if (strncmp(argument, output_at(c, i)->name, length) == 0 && argument[length] == '=') {
            index = i;
            path = argument + length + 1;
        }
    }
    if (!path)
        return ir_fail(
            err, "--expect '%s' names none of the model's %zu outputs; write, say, '%s=FILE.npy'",
            argument, c->output_count, output_at(c, 0)->name);
    const struct anert_tensor *output = output_at(c, index);
    if (c->expected[index].data)
        return ir_fail(err, "output '%s' has --expect twice", output->name);
    struct ir_type type = session_type(output);
    return ir_npy_read_as(path, &type, &c->expected[index], err) ||
           ir_fail_in(err, "expected output '%s'", output->name);
}

static bool gather_expected(struct comparison *c)
{
    struct ir_error err;
    size_t count = anert_model_count(c->sessions[REFERENCE].model, ANERT_OUTPUT);
    c->expected = calloc(count + 1, sizeof *c->expected);
    c->output_count = c->expected ? count : 0;
    bool ok = c->expected || ir_fail_memory(&err);
    for (size_t i = 0; ok && i < c->options->expects.count; i++)
        ok = read_expected(c, c->options->expects.items[i], &err);
    if (!ok)
        cli_error(c->command, "%s", err.message);
    return ok;
}

static bool is_dumped(const struct comparison *c, const char *output)
{
    const struct cli_list *dumps = &c->options->dumps;
    for (size_t i = 0; i < dumps->count; i++)
        if (strcmp(dumps->items[i], output) == 0 || strcmp(dumps->items[i], "all") == 0)
            return true;
    return false;
}

/* An output's name means the output, which is saved when it is compared. */
static bool choose_dumps(struct comparison *c)
{
    for (size_t i = 0; i < c->options->dumps.count; i++) {
        const char *name = c->options->dumps.items[i];
        bool is_output = false;
        for (size_t k = 0; k < c->output_count; k++)
            is_output |= strcmp(name, output_at(c, k)->name) == 0;
        if (!is_output && !trace_dump(&c->trace, name))
            return false;
    }
    return true;
}

static bool run_session(struct comparison *c, int which, anert_observer *observer)
{
    const struct session *session = &c->sessions[which];
    anert_model_observe(session->model, observer, &c->trace);
    return session_write_inputs(session, c->sessions[REFERENCE].inputs) && session_run(session) &&
           !c->trace.failed;
}

static bool load_session(struct comparison *c, int which, const char *path)
{
    return session_open(&c->sessions[which]) && session_load(&c->sessions[which], path);
}

/* Unasked, the engine joins in wherever there is one. */
static bool wants_other(struct comparison *c)
{
    if (c->other_options.backend != CLI_AUTO)
        return c->other_options.backend != CLI_SIM;
    struct anert_device *device;
    struct anert_error err;
    if (anert_device_open(&(struct anert_device_options){.backend = "ane"}, &device, &err) !=
        ANERT_OK) {
        fprintf(stderr, "%s: %s\n", c->command, err.message);
        return false;
    }
    anert_device_close(device);
    c->other_options.backend = CLI_ANE;
    return true;
}

static void print_pair(struct comparison *c, const char *output, const char *source,
                       const struct ir_tensor *value, const char *standard,
                       const struct ir_tensor *reference)
{
    struct error_stats stats = error_stats_between(value, reference);
    bool fails = stats.undefined || !(stats.relative_error <= c->options->tolerance);
    printf("  %-*s %-4s %-8s", c->name_width, output, source, standard);
    error_stats_print(&stats);
    printf(" %9.6f%s\n", isfinite(stats.cosine) ? stats.cosine : 0, fails ? "  FAILS" : "");
    if (!fails || *c->failure.message)
        return;
    if (stats.undefined)
        ir_error_set(&c->failure, "output '%s' holds NaN in %s, and not in %s", output, standard,
                     source);
    else
        ir_error_set(&c->failure, "output '%s' of %s differs from %s by %.3g; the tolerance is %g",
                     output, source, standard, stats.relative_error, c->options->tolerance);
}

static bool compare_output(struct comparison *c, size_t index)
{
    const char *output = output_at(c, index)->name;
    struct ir_tensor values[SESSION_COUNT] = {0};
    bool ok = true;
    for (int i = 0; ok && i < SESSION_COUNT && c->sessions[i].model; i++) {
        const char *source = i == REFERENCE ? "fp32" : session_label(&c->sessions[i]);
        ok = session_read_output(&c->sessions[i], index, &values[i]);
        if (ok && is_dumped(c, output))
            ok = trace_save(&c->trace, output, i == SIM ? NULL : source, values[i]);
        if (ok && i != REFERENCE)
            print_pair(c, output, source, &values[i], "fp32", &values[REFERENCE]);
        if (ok && c->expected[index].data)
            print_pair(c, output, source, &values[i], "expected", &c->expected[index]);
    }
    for (int i = 0; i < SESSION_COUNT; i++)
        ir_tensor_release(&values[i]);
    return ok;
}

static bool compare_outputs(struct comparison *c)
{
    c->name_width = (int)strlen("name");
    for (size_t i = 0; i < c->output_count; i++)
        if (strlen(output_at(c, i)->name) > (size_t)c->name_width)
            c->name_width = (int)strlen(output_at(c, i)->name);
    printf("outputs\n  %-*s %-4s %-8s", c->name_width, "name", "of", "against");
    error_stats_print_headings();
    printf(" %9s\n", "cosine");
    for (size_t i = 0; i < c->output_count; i++)
        if (!compare_output(c, i))
            return false;
    putchar('\n');
    return true;
}

/* The reference runs the same compressed weights, so what they have lost comes from the manifest.
 */
static void print_compressed(const struct comparison *c, const char *path)
{
    struct ir_arena arena = {0};
    struct ir_manifest *sizes = NULL;
    size_t count = 0;
    if (ir_path_kind(path) == IR_PATH_FOLDER)
        path = ir_arena_printf(&arena, "%s/model.mil", path);
    path = path ? ir_manifest_path(&arena, path) : NULL;
    if (path && anert_model_get_info(c->sessions[SIM].model).has_manifest &&
        ir_manifest_read_sizes(&sizes, &count, path, &(struct ir_error){0}) &&
        sizes->compressed_count) {
        struct ir_text text = {0};
        for (size_t i = 0; c->sim_options.weights && i < sizes->compressed_count; i++)
            sizes->compressed[i].error = NAN;
        ir_print_compressed(sizes->compressed, sizes->compressed_count, &text);
        puts(ir_text_string(&text));
        ir_text_fini(&text);
    }
    ir_manifests_destroy(sizes, count);
    ir_arena_fini(&arena);
}

static bool compare(struct comparison *c, const char *path)
{
    if (!load_session(c, REFERENCE, path) || !session_gather_inputs(&c->sessions[REFERENCE]) ||
        !gather_expected(c) || !load_session(c, SIM, path))
        return false;
    if (!run_session(c, REFERENCE, trace_record) || !choose_dumps(c) ||
        !run_session(c, SIM, trace_compare))
        return false;
    /* What `sim` has to say matters most when the engine refuses the model. */
    bool other_ok =
        !wants_other(c) || (load_session(c, OTHER, path) && run_session(c, OTHER, NULL));
    if (!other_ok)
        session_fini(&c->sessions[OTHER]);
    if (!c->options->brief)
        trace_print_rows(&c->trace);
    print_compressed(c, path);
    if (!compare_outputs(c))
        return false;
    trace_print_findings(&c->trace, c->options->tolerance);
    fflush(stdout);
    if (*c->failure.message)
        cli_error(c->command, "%s", c->failure.message);
    return other_ok && !*c->failure.message;
}

static int compare_model(const char *command, const char *path,
                         const struct compare_options *options)
{
    struct comparison c = {command, options, options->session, .other_options = options->session};
    c.sim_options.backend = CLI_SIM;
    c.sim_options.route = 0;
    c.sessions[REFERENCE] = (struct session){command, &c.sim_options, .exact = true};
    c.sessions[SIM] = (struct session){command, .options = &c.sim_options};
    c.sessions[OTHER] = (struct session){command, .options = &c.other_options};
    c.trace = (struct trace){&c.sessions[SIM], .dump_folder = options->dump_dir};
    int exit_code = session_check_usage(&c.sessions[OTHER]);
    if (exit_code != CLI_SUCCESS)
        return exit_code;
    if (options->tolerance < 0)
        return cli_usage_error(command, "--tolerance cannot be negative");
    if (!*options->dump_dir)
        return cli_usage_error(command, "--dump-dir needs the name of a folder");

    bool ok = compare(&c, path);
    for (size_t i = 0; i < c.output_count; i++)
        ir_tensor_release(&c.expected[i]);
    free(c.expected);
    trace_fini(&c.trace);
    for (int i = 0; i < SESSION_COUNT; i++)
        session_fini(&c.sessions[i]);
    return ok ? CLI_SUCCESS : CLI_FAILURE;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct compare_options options = {.dump_dir = ".", .tolerance = 0.02};
    struct cli_arguments arguments;
    if (cli_parse(command, argc, argv, &options, &arguments))
        arguments.exit_code = compare_model(command->name, arguments.operands.items[0], &options);
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

const struct cli_command compare_command = {
    .name = "anert compare",
    .operands = "MODEL",
    .summary = "Find the op at which the engine's arithmetic parts from fp32.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
