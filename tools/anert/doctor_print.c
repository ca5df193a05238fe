/* anert doctor's report as text. */
#include "ir/format/json.h"
#include "tools/anert/doctor.h"

#include <stdio.h>

enum { LABEL_WIDTH = 20 };

static int flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Later lines of the text line up under its first. */
static void print_row(const char *label, const char *lead, const char *text)
{
    printf("  %-*s%s", LABEL_WIDTH, label, lead);
    for (; *text; text++) {
        putchar(*text);
        if (*text == '\n')
            printf("  %*s", LABEL_WIDTH, "");
    }
    putchar('\n');
}

static void print_names(const char *label, const json_t *names)
{
    if (names && !json_array_size(names))
        print_row(label, "", "none");
    for (size_t i = 0; i < json_array_size(names); i++)
        print_row(i ? "" : label, "", json_string_value(json_array_get(names, i)));
}

static void print_route(const json_t *route)
{
    printf("Route %s\n", ir_json_text(route, "name"));
    print_names("missing", json_object_get(route, "missing"));
    print_names("missing, optional", json_object_get(route, "missing_optional"));
    print_row("known-answer test",
              flag_of(route, "works") ? "passed" : "not passed: ", ir_json_text(route, "error"));
    const json_t *probes = json_object_get(route, "probes");
    for (size_t i = 0; i < json_array_size(probes); i++) {
        const json_t *probe = json_array_get(probes, i);
        char lead[32];
        snprintf(lead, sizeof lead, "%s: ", ir_json_text(probe, "verdict"));
        print_row(ir_json_text(probe, "rule"), lead, ir_json_text(probe, "detail"));
    }
}

void doctor_print(const json_t *report)
{
    printf("```\nanert doctor %s\n", ir_json_text(report, "version"));
    if (flag_of(report, "standin"))
        puts("This is a test build with a stand-in for Apple's frameworks. No engine took part.");

    const json_t *machine = json_object_get(report, "machine");
    puts("Machine");
    print_row("chip", "", ir_json_text(machine, "chip"));
    print_row("system", "", ir_json_text(machine, "system"));
    print_row("build", "", ir_json_text(machine, "build"));
    if (flag_of(machine, "rosetta"))
        print_row("process", "", "under Rosetta");
    if (flag_of(machine, "virtual"))
        print_row("host", "", "a virtual machine");

    puts("Back ends");
    const json_t *backends = json_object_get(report, "backends");
    for (size_t i = 0; i < json_array_size(backends); i++) {
        const json_t *backend = json_array_get(backends, i);
        print_row(ir_json_text(backend, "name"),
                  flag_of(backend, "available") ? "" : "not available: ",
                  ir_json_text(backend, "detail"));
    }
    if (*ir_json_text(report, "auto"))
        print_row("auto", "takes ", ir_json_text(report, "auto"));

    const json_t *routes = json_object_get(report, "routes");
    for (size_t i = 0; i < json_array_size(routes); i++)
        print_route(json_array_get(routes, i));
    puts("```");
}
