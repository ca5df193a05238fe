/* Both ends of the talk between anert doctor and its children. */
#include "tools/anert/doctor.h"

#include "runtime/anert_ane.h"
#include "tools/anert/builtin.h"
#include "tools/anert/child.h"

#include <stdio.h>

/* Apple's frameworks write to the same pipe, so the result is flagged. */
#define RESULT_FLAG "\nresult: "
#define QUOTED_BYTES 600

json_t *doctor_string(const char *text)
{
    json_t *string = json_string(text);
    if (string)
        return string;
    struct ir_text ascii = {0};
    for (; *text; text++)
        ir_text_putc(&ascii, *text & 0x80 ? '?' : *text);
    string = json_string(ir_text_string(&ascii));
    ir_text_fini(&ascii);
    return string;
}

const char *doctor_reason(const char *message, const char *route)
{
    char lead[64] = " is not available: ";
    if (route)
        snprintf(lead, sizeof lead, "\nroute %s: ", route);
    const char *found = strstr(message, lead);
    return found ? found + strlen(lead) : message;
}

json_t *doctor_failure(const char *message)
{
    return json_pack("{so}", "error", doctor_string(message));
}

static json_t *split_names(const char *list)
{
    json_t *names = json_array();
    while (*list) {
        size_t length = strcspn(list, ",");
        json_array_append_new(names, json_stringn(list, length));
        list += length + strspn(list + length, ", ");
    }
    return names;
}

static json_t *look_up(const char *route)
{
    struct anert_missing missing;
    struct anert_error err;
    if (anert_route_missing(route, &missing, &err) != ANERT_OK)
        return doctor_failure(err.message);
    return json_pack("{soso}", "missing", split_names(missing.required), "missing_optional",
                     split_names(missing.optional));
}

static json_t *try_route(const char *route)
{
    struct anert_device_options options = {.backend = "ane", .route = route, .no_reuse = true};
    struct anert_device *device;
    struct anert_error err;
    if (anert_device_open(&options, &device, &err) != ANERT_OK)
        return doctor_failure(doctor_reason(err.message, route));
    struct anert_device_info info = anert_device_get_info(device);
    json_t *result =
        json_pack("{sosb}", "device", doctor_string(info.description), "engine", info.has_engine);
    anert_device_close(device);
    return result;
}

static json_t *probe(const char *route, const char *rule)
{
    static const char *const verdicts[] = {[ANERT_RULE_HOLDS] = "holds",
                                           [ANERT_RULE_ABSENT] = "absent",
                                           [ANERT_RULE_UNCLEAR] = "unclear"};
    struct anert_finding finding;
    struct anert_error err;
    if (anert_probe(route, rule, &finding, &err) != ANERT_OK)
        return doctor_failure(err.message);
    return json_pack("{ssso}", "verdict", verdicts[finding.verdict], "detail",
                     doctor_string(finding.detail));
}

static json_t *result_of(const char *route, const char *step, const char *scratch)
{
    if (strcmp(step, DOCTOR_STEP_SYMBOLS) == 0)
        return look_up(route);
    if (strcmp(step, DOCTOR_STEP_OPEN) == 0)
        return try_route(route);
    for (size_t i = 0; anert_probe_name(i); i++) {
        if (strcmp(step, anert_probe_name(i)) == 0)
            return probe(route, step);
    }
    return doctor_run_workload(route, step, scratch);
}

void doctor_take_step(const char *route, const char *step, const char *scratch)
{
    json_t *result = result_of(route, step, scratch);
    fputs(RESULT_FLAG, stdout);
    json_dumpf(result, stdout, JSON_COMPACT);
    putchar('\n');
    fflush(stdout);
    json_decref(result);
    anert_await_compiler();
}

json_t *doctor_ask(const char *route, const char *step, double limit_seconds)
{
    struct builtin scratch = {0}; /* Ours, since a child that crashes removes nothing. */
    struct ir_text output = {0};
    struct ir_error ending;
    bool finished = builtin_make_folder(&scratch, &ending);
    const char *argv[] = {"anert", "doctor",    "--route",      route, "--step",
                          step,    "--scratch", scratch.folder, NULL};
    finished = finished && child_run(argv, limit_seconds, &output, &ending);
    builtin_fini(&scratch);
    while (output.length && output.bytes[output.length - 1] == '\n')
        output.length--;
    const char *words = ir_text_string(&output);
    const char *flag = strstr(words, RESULT_FLAG);
    json_t *result = finished && flag
                         ? json_loads(flag + strlen(RESULT_FLAG), JSON_DISABLE_EOF_CHECK, NULL)
                         : NULL;
    if (!result) {
        /* An uncaught exception names itself first, and a stack trace follows. */
        struct ir_error whole;
        ir_error_set(&whole, "%s%s%.*s", finished ? "gave no result" : ending.message,
                     *words ? ": " : "", QUOTED_BYTES, words);
        result = doctor_failure(whole.message);
    }
    ir_text_fini(&output);
    return result;
}
