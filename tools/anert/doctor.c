/* anert doctor: what this machine has, and on a Mac which of the disputed rules it really keeps. */
#include "tools/anert/doctor.h"

#include "runtime/anert_ane.h"
#include "tools/anert/commands.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

struct doctor_options {
    bool json;
    const char *route, *step;
    struct cli_list probes;
    double limit_seconds;
};

static const struct cli_flag flags[] = {
    {"--json", NULL, CLI_SWITCH, offsetof(struct doctor_options, json), "Print one JSON object."},
    {"--route", "ROUTE", CLI_STRING, offsetof(struct doctor_options, route),
     "Examine only e5rt, in-memory or coreml."},
    {"--probes", "PROBE,...", CLI_NAMES, offsetof(struct doctor_options, probes),
     "Probe only these rules; --probes= probes none."},
    {"--timeout", "SECONDS", CLI_REAL, offsetof(struct doctor_options, limit_seconds),
     "Give up on a step after this long (default 60)."},
    {"--step", "STEP", CLI_STRING, offsetof(struct doctor_options, step),
     "Take one step on --route in this process, as for a debugger: symbols, open or a rule."},
    {0},
};

static const struct cli_group groups[] = {{"Options", flags}, {0}};

static bool wants_probe(const struct doctor_options *options, const char *rule)
{
    for (size_t i = 0; i < options->probes.count; i++) {
        if (strcmp(options->probes.items[i], rule) == 0)
            return true;
    }
    return !options->probes.items;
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

static json_t *run_probe(const struct doctor_options *options, const char *route, const char *rule)
{
    json_t *result = ask(options, route, rule);
    json_t *error = json_object_get(result, "error");
    json_t *probe = json_pack("{ss ss sO*}", "rule", rule, "verdict", "failed", "detail", error);
    if (!error)
        json_object_update(probe, result);
    json_decref(result);
    return probe;
}

static json_t *examine_route(const struct doctor_options *options, const char *name)
{
    json_t *route = json_pack("{ss}", "name", name);
    json_object_update_new(route, ask(options, name, DOCTOR_STEP_SYMBOLS));
    json_object_update_new(route, ask(options, name, DOCTOR_STEP_OPEN));
    bool works = json_object_get(route, "device") != NULL;
    json_t *probes = json_array();
    /* Core ML would leave so small a program to the CPU, which has none of the rules. */
    bool probed = works && strcmp(name, "coreml") != 0;
    for (size_t i = 0; probed && anert_probe_name(i); i++) {
        if (wants_probe(options, anert_probe_name(i)))
            json_array_append_new(probes, run_probe(options, name, anert_probe_name(i)));
    }
    json_object_update_new(route, json_pack("{sb so}", "works", works, "probes", probes));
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
    char choices[512] = "";
    for (size_t i = 0, length = 0; choice(i); i++) {
        if (strcmp(choice(i), name) == 0)
            return true;
        length += (size_t)snprintf(choices + length, sizeof choices - length, "%s%s", i ? ", " : "",
                                   choice(i));
    }
    cli_usage_error(command, "there is no %s '%s'; choose from %s", what, name, choices);
    return false;
}

static const char *step_name(size_t index)
{
    static const char *const first[] = {DOCTOR_STEP_SYMBOLS, DOCTOR_STEP_OPEN};
    return index < IR_COUNT_OF(first) ? first[index] : anert_probe_name(index - IR_COUNT_OF(first));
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
    for (size_t i = 0; i < options->probes.count; i++) {
        if (!check_name(command, "probe", options->probes.items[i], anert_probe_name))
            return CLI_USAGE;
    }
    return CLI_SUCCESS;
}

static int diagnose(const char *command, const struct doctor_options *options)
{
    int exit_code = check_usage(command, options);
    if (exit_code != CLI_SUCCESS)
        return exit_code;
    if (options->step) {
        doctor_take_step(options->route, options->step);
        return CLI_SUCCESS;
    }
    json_t *report = examine(options);
    if (!report)
        return cli_error(command, "out of memory");
    if (options->json) {
        json_dumpf(report, stdout, JSON_INDENT(2));
        putchar('\n');
    } else {
        doctor_print(report);
    }
    json_decref(report);
    return CLI_SUCCESS;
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

static const struct cli_words words[] = {
    {"ROUTE", anert_route_name}, {"PROBE", anert_probe_name}, {"STEP", step_name}, {0}};

const struct cli_command doctor_command = {
    .name = "anert doctor",
    .operands = "",
    .summary = "Report this machine's back ends, and on a Mac probe the engine's disputed rules.",
    .groups = groups,
    .words = words,
    .run = run,
};
