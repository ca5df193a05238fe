/* anert doctor's report as text. */
#include "ir/format/json.h"
#include "ir/support/text.h"
#include "tools/anert/doctor.h"
#include "tools/anert/workloads.h"

#include <stdio.h>
#include <string.h>

enum { LABEL_WIDTH = 20 };

static int flag_of(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Later lines of the text line up under its first. */
static void print_row(const char *label, const char *lead, const char *text)
{
    printf("  %-*s %s", LABEL_WIDTH - 1, label, lead);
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

static double number_of(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_verdict(const json_t *result, const char *label, const char *detail)
{
    char lead[32];
    snprintf(lead, sizeof lead, "%s: ", ir_json_text(result, "verdict"));
    print_row(label, lead, detail);
}

static void print_workload(const json_t *workload)
{
    struct ir_text detail = {0};
    const json_t *error = json_object_get(workload, "relative_error");
    const json_t *placement = json_object_get(workload, "placement");
    ir_text_printf(&detail, "%s", ir_json_text(workload, "detail"));
    if (json_is_null(error))
        ir_text_printf(&detail, "'%s' is not finite", ir_json_text(workload, "output"));
    else if (error)
        ir_text_printf(&detail, "%.2g%% from sim", 100 * json_number_value(error));
    if (error)
        ir_text_printf(&detail, "; compile %.0f ms, run %.3f ms", number_of(workload, "compile_ms"),
                       number_of(workload, "run_ms"));
    if (placement)
        ir_text_printf(&detail, "\nops: %.0f on the engine, %.0f on the CPU, %.0f unknown",
                       number_of(placement, "engine"), number_of(placement, "cpu"),
                       number_of(placement, "unknown"));
    print_verdict(workload, ir_json_text(workload, "name"), ir_text_string(&detail));
    ir_text_fini(&detail);
}

/* The forms that agree are only counted. */
static void print_workloads(const json_t *workloads)
{
    size_t forms = 0, agreeing = 0, off_engine = 0;
    for (size_t i = 0; i < json_array_size(workloads); i++) {
        const json_t *workload = json_array_get(workloads, i);
        const json_t *placement = json_object_get(workload, "placement");
        bool is_form = ir_has_prefix(ir_json_text(workload, "name"), WORKLOAD_FORM_PREFIX);
        forms += is_form;
        if (!is_form || strcmp(ir_json_text(workload, "verdict"), "agrees") != 0) {
            print_workload(workload);
            continue;
        }
        agreeing++;
        off_engine += number_of(placement, "cpu") + number_of(placement, "unknown") > 0;
    }
    if (!forms)
        return;
    printf("  %-*s%zu of %zu agree with sim", LABEL_WIDTH, "forms", agreeing, forms);
    if (off_engine)
        printf(", %zu of them with ops that Core ML does not put on the engine", off_engine);
    putchar('\n');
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
        print_verdict(probe, ir_json_text(probe, "rule"), ir_json_text(probe, "detail"));
    }
    print_workloads(json_object_get(route, "workloads"));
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
