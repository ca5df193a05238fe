/* anert doctor: what this machine has, and on a Mac which of the disputed rules it really keeps,
 * and whether what anec writes runs there. */
#include "tools/anert/doctor.h"

#include "ir/support/file.h"
#include "ir/support/text.h"
#include "runtime/anert_ane.h"
#include "tools/anert/commands.h"
#include "tools/anert/workloads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DEFAULT_OUTPUT "anert-doctor.json"
#define JSON_FORMAT (JSON_INDENT(2) | JSON_REAL_PRECISION(4))

struct doctor_options {
    bool json;
    const char *route, *step, *scratch, *output;
    struct cli_list probes, workloads;
    double limit_seconds;
};

static const struct cli_flag flags[] = {
    {"--json", NULL, CLI_SWITCH, offsetof(struct doctor_options, json), "Print one JSON object."},
    {"--route", "ROUTE", CLI_STRING, offsetof(struct doctor_options, route),
     "Examine only e5rt, in-memory or coreml."},
    {"--probes", "PROBE,...", CLI_NAMES, offsetof(struct doctor_options, probes),
     "Probe only these rules; --probes= probes none."},
    {"--workloads", "WORKLOAD,...", CLI_NAMES, offsetof(struct doctor_options, workloads),
     "Run only these layers and forms; --workloads= runs none."},
    {"--output", "FILE", CLI_STRING, offsetof(struct doctor_options, output),
     "Write the report as JSON; on a Mac to " DEFAULT_OUTPUT " by default, and --output= nowhere."},
    {"--timeout", "SECONDS", CLI_REAL, offsetof(struct doctor_options, limit_seconds),
     "Give up on a step after this long (default 60)."},
    {"--step", "STEP", CLI_STRING, offsetof(struct doctor_options, step),
     "Take one step on --route in this process, as for a debugger: symbols, open, a probe or a "
     "workload."},
    {"--scratch", "DIR", CLI_STRING, offsetof(struct doctor_options, scratch),
     "Where that step compiles its workload; the temporary folder by default."},
    {0},
};

static const struct cli_group groups[] = {{"Options", flags}, {0}};

/* A list whose flag was not given stands for all. */
static bool is_chosen(const struct cli_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->items[i], name) == 0)
            return true;
    }
    return !list->items;
}

/* A step takes up to a quarter of a minute, so someone who is watching is told of each. */
static json_t *ask(const struct doctor_options *options, const char *route, const char *step)
{
    bool watched = isatty(STDERR_FILENO);
    if (watched)
        fprintf(stderr, "%s: %s ...", route, step);
    json_t *result = doctor_ask(route, step, options->limit_seconds);
    if (watched)
        fputs("\r\033[K", stderr);
    return result;
}

/* Takes the chosen steps of those that `step_at` lists. Each result has its name under `key`. */
static json_t *ask_each(const struct doctor_options *options, const char *route, const char *key,
                        const char *(*step_at)(size_t index), const struct cli_list *chosen)
{
    json_t *results = json_array();
    const char *step;
    for (size_t i = 0; (step = step_at(i)); i++) {
        if (!is_chosen(chosen, step))
            continue;
        json_t *answer = ask(options, route, step), *error = json_object_get(answer, "error");
        json_t *result = json_pack("{ss ss sO*}", key, step, "verdict", "failed", "detail", error);
        if (!error)
            json_object_update(result, answer);
        json_decref(answer);
        json_array_append_new(results, result);
    }
    return results;
}

static json_t *examine_route(const struct doctor_options *options, const char *name)
{
    json_t *route = json_pack("{ss}", "name", name);
    json_object_update_new(route, ask(options, name, DOCTOR_STEP_SYMBOLS));
    json_object_update_new(route, ask(options, name, DOCTOR_STEP_OPEN));
    bool works = json_object_get(route, "device") != NULL;
    /* Core ML would leave so small a program to the CPU, which has none of the rules. */
    bool probed = works && strcmp(name, "coreml") != 0;
    json_t *probes =
        probed ? ask_each(options, name, "rule", anert_probe_name, &options->probes) : json_array();
    json_t *workloads =
        works ? ask_each(options, name, "name", workload_name, &options->workloads) : json_array();
    json_object_update_new(
        route, json_pack("{sb so so}", "works", works, "probes", probes, "workloads", workloads));
    return route;
}

static json_t *backend_entry(const char *name, bool available, const char *detail)
{
    return json_pack("{ss sb so}", "name", name, "available", available, "detail",
                     doctor_string(detail));
}

static json_t *examine_backend(const char *name)
{
    struct anert_device *device;
    struct anert_error err;
    if (anert_device_open(&(struct anert_device_options){.backend = name}, &device, &err) !=
        ANERT_OK)
        return backend_entry(name, false, doctor_reason(err.message, NULL));
    json_t *entry = backend_entry(name, true, anert_device_get_info(device).description);
    anert_device_close(device);
    return entry;
}

static json_t *summarize_routes(const json_t *routes)
{
    for (size_t i = 0; i < json_array_size(routes); i++) {
        const json_t *route = json_array_get(routes, i);
        const char *device = json_string_value(json_object_get(route, "device"));
        if (!device || !json_is_true(json_object_get(route, "engine")))
            continue;
        char detail[512];
        snprintf(detail, sizeof detail, "%s, by the %s route", device,
                 json_string_value(json_object_get(route, "name")));
        return backend_entry("ane", true, detail);
    }
    return backend_entry("ane", false, "no route that was tried works on an engine; see below");
}

static json_t *examine(const struct doctor_options *options)
{
    struct anert_machine machine;
    anert_machine_describe(&machine);
    /* Anywhere else `ane` fails before it loads a framework, and so needs no child. */
    bool has_routes = machine.macos_major && machine.apple_silicon && !machine.translated;
    json_t *routes = json_array();
    for (size_t i = 0; has_routes && anert_route_name(i); i++) {
        if (!options->route || strcmp(options->route, anert_route_name(i)) == 0)
            json_array_append_new(routes, examine_route(options, anert_route_name(i)));
    }
    json_t *ane = has_routes ? summarize_routes(routes) : examine_backend("ane");
    const char *automatic = json_is_true(json_object_get(ane, "available")) ? "ane" : "cpu";
    if (has_routes && options->route && strcmp(automatic, "cpu") == 0)
        automatic = NULL; /* It depends on the other route. */
    json_t *host = json_pack("{so so so sb sb}", "chip", doctor_string(machine.chip), "system",
                             doctor_string(machine.system), "build", doctor_string(machine.build),
                             "rosetta", machine.translated, "virtual", machine.virtual_machine);
    return json_pack("{ss sb so s[ooo] ss? so}", "version", anert_version(), "standin",
                     machine.standin, "machine", host, "backends", ane, examine_backend("sim"),
                     examine_backend("cpu"), "auto", automatic, "routes", routes);
}

/* `choice` lists the names, by index. */
static bool check_name(const char *command, const char *what, const char *name,
                       const char *(*choice)(size_t index))
{
    struct ir_text choices = {0};
    size_t i = 0;
    for (; choice(i) && strcmp(choice(i), name) != 0; i++)
        ir_text_printf(&choices, "%s%s", i ? ", " : "", choice(i));
    if (!choice(i))
        cli_usage_error(command, "there is no %s '%s'; choose from %s", what, name,
                        ir_text_string(&choices));
    ir_text_fini(&choices);
    return choice(i) != NULL;
}

static bool check_names(const char *command, const char *what, const struct cli_list *names,
                        const char *(*choice)(size_t index))
{
    bool ok = true;
    for (size_t i = 0; ok && i < names->count; i++)
        ok = check_name(command, what, names->items[i], choice);
    return ok;
}

static const char *step_name(size_t index)
{
    static const char *const first[] = {DOCTOR_STEP_SYMBOLS, DOCTOR_STEP_OPEN};
    if (index < IR_COUNT_OF(first))
        return first[index];
    index -= IR_COUNT_OF(first);
    size_t probe_count = 0;
    while (anert_probe_name(probe_count))
        probe_count++;
    return index < probe_count ? anert_probe_name(index) : workload_name(index - probe_count);
}

static int check_usage(const char *command, const struct doctor_options *options)
{
    if (options->limit_seconds <= 0)
        return cli_usage_error(command, "--timeout must be above 0");
    if (options->step && !options->route)
        return cli_usage_error(command, "--step needs --route");
    if (options->step && !check_name(command, "step", options->step, step_name))
        return CLI_USAGE;
    if (options->route && !check_name(command, "route", options->route, anert_route_name))
        return CLI_USAGE;
    if (!check_names(command, "probe", &options->probes, anert_probe_name) ||
        !check_names(command, "workload", &options->workloads, workload_name))
        return CLI_USAGE;
    return CLI_SUCCESS;
}

/* A file that nobody asked for may fail to be written, as in a folder that is not the user's. */
static int save(const char *command, const json_t *report, const char *given)
{
    bool has_evidence = json_array_size(json_object_get(report, "routes")) > 0;
    const char *path = given ? given : has_evidence ? DEFAULT_OUTPUT : "";
    if (!*path)
        return CLI_SUCCESS;
    struct ir_error err;
    char *text = json_dumps(report, JSON_FORMAT);
    bool ok = text ? ir_file_write(path, text, strlen(text), &err) : ir_fail_memory(&err);
    free(text);
    fflush(stdout);
    if (ok)
        fprintf(stderr, "%s: wrote %s, to attach to a report\n", command, path);
    else if (given)
        return cli_error(command, "%s", err.message);
    else
        fprintf(stderr, "%s: warning: %s; --output names another file\n", command, err.message);
    return CLI_SUCCESS;
}

static int diagnose(const char *command, const struct doctor_options *options)
{
    int exit_code = check_usage(command, options);
    if (exit_code != CLI_SUCCESS)
        return exit_code;
    if (options->step) {
        doctor_take_step(options->route, options->step, options->scratch);
        return CLI_SUCCESS;
    }
    json_t *report = examine(options);
    if (!report)
        return cli_error(command, "out of memory");
    if (options->json) {
        json_dumpf(report, stdout, JSON_FORMAT);
        putchar('\n');
    } else {
        doctor_print(report);
    }
    exit_code = save(command, report, options->output);
    json_decref(report);
    return exit_code;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct doctor_options options = {.limit_seconds = 60};
    struct cli_arguments arguments;
    if (cli_parse(command, argc, argv, &options, &arguments))
        arguments.exit_code = diagnose(command->name, &options);
    ir_arena_fini(&arguments.arena);
    return arguments.exit_code;
}

static const struct cli_words words[] = {{"ROUTE", anert_route_name},
                                         {"PROBE", anert_probe_name},
                                         {"WORKLOAD", workload_name},
                                         {"STEP", step_name},
                                         {0}};

const struct cli_command doctor_command = {
    .name = "anert doctor",
    .operands = "",
    .summary =
        "Report this machine's back ends, and on a Mac test and time each route to the engine.",
    .groups = groups,
    .words = words,
    .run = run,
};
