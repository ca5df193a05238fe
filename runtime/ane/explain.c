#include "runtime/ane/explain.h"

#include "ir/diag/error.h"
#include "ir/mil/check.h"

#include <stdio.h>
#include <stdlib.h>

/* Apple's text can run to pages. The domain is at its start, and the nested cause at its end. */
#define KEPT_AT_EACH_END 450

static const struct meaning {
    const char *words;
    enum anert_status status;
    const char *advice;
} meanings[] = {
    {"no ANE resources", ANERT_PROGRAM_BUDGET,
     "the engine holds too many programs, counting those of other processes [load-budget]"},
    {"GetANEFModel", ANERT_PROGRAM_BUDGET, "the engine holds too many programs [load-budget]"},
    {"verifyBundleAtPath", ANERT_FAILED,
     "the compiler service could not read the staged files; this happens when TMPDIR differs from "
     "what `getconf DARWIN_USER_TEMP_DIR` prints"},
    {"InvalidMILProgram", ANERT_REFUSED, "Apple's compiler finds the text or its weights invalid"},
    {"not supported on any of the specified backends", ANERT_REFUSED,
     "an op or a shape in the program cannot run on the engine"},
    {"ANECCompile() FAILED", ANERT_REFUSED, "Apple's compiler cannot fit the program to this chip"},
    {"IOSurface smaller", ANERT_FAILED,
     "the engine wants a larger surface, or the ports in another order [row-stride, port-order]"},
    {"status=0x1d", ANERT_FAILED,
     "this is seen when surfaces are too small, unequal or out of order [surface-minimum, "
     "surface-size, port-order]"},
};

static void append(struct ir_error *err, const char *lead, const char *text)
{
    size_t length = strlen(err->message);
    snprintf(err->message + length, sizeof err->message - length, "%s%s", lead, text);
}

enum anert_status ane_explain(const char *call, const char *words, struct ir_error *err)
{
    if (!words || !*words)
        return rt_fail(err, ANERT_FAILED, "%s failed, and gave no reason", call);
    size_t length = strlen(words);
    if (length > 2 * KEPT_AT_EACH_END)
        ir_error_set(err, "%s failed: %.*s ... %s", call, KEPT_AT_EACH_END, words,
                     words + length - KEPT_AT_EACH_END);
    else
        ir_error_set(err, "%s failed: %s", call, words);
    for (size_t i = 0; i < IR_COUNT_OF(meanings); i++) {
        if (strstr(words, meanings[i].words)) {
            append(err, "\nnote: ", meanings[i].advice);
            return meanings[i].status;
        }
    }
    return ANERT_FAILED;
}

/* The source's target, with the chip that is really here if we know its rules. */
static struct ir_target target_here(const struct ane_device *device, const struct rt_source *source)
{
    static const char prefix[] = "Apple M";
    struct ir_target target = *source->target;
    target.route = device->route->rules;
    if (strncmp(device->machine.chip, prefix, strlen(prefix)) == 0) {
        long number = strtol(device->machine.chip + strlen(prefix), NULL, 10);
        if (number >= 1 && number <= IR_CHIP_M6 - IR_CHIP_M1 + 1)
            target.chip = (enum ir_chip)(IR_CHIP_M1 + number - 1);
    }
    return target;
}

static bool obeys(const struct mil_function *function, const struct ir_target *target,
                  struct ir_error *err)
{
    struct ir_diags diags = ir_diags_into_error(err);
    struct mil_check_options options = {
        .purpose = MIL_CHECK_LOAD, .target = target, .diags = &diags};
    return mil_check_function(function, &options);
}

enum anert_status ane_screen(const struct ane_device *device, const struct rt_source *source,
                             struct ir_error *err)
{
    /* iOS 16 to 18 came with macOS 13 to 15. After that the numbers agree. */
    int opset = mil_opset_number(source->function);
    int macos = opset <= 18 ? opset - 3 : opset;
    if (macos > device->machine.macos_major)
        return rt_fail(err, ANERT_REFUSED,
                       "opset %s needs macOS %d, and this is %s; compile with --opset ios16",
                       source->function->opset, macos, device->machine.system);

    if (ane_route_is_public(device->route))
        return ANERT_OK;
    if (source->mixed && !source->mil->attr_count)
        return rt_fail(err, ANERT_REFUSED,
                       "a package takes the coreml route; for this one, compile it with anec and "
                       "load the MIL");

    struct ir_target target = target_here(device, source);
    ir_target_allow_disputed(&target);
    if (!obeys(source->function, &target, err))
        return ANERT_REFUSED;

    for (size_t i = 0; i < source->input_count + source->output_count; i++) {
        if (!ir_dtype_is_float(source->ports[i].type.dtype))
            return rt_fail(
                err, ANERT_REFUSED,
                "port '%s' is neither fp16 nor fp32, which are all that the ane back end "
                "binds [port-type]",
                source->ports[i].name);
    }
    return ANERT_OK;
}

void ane_add_likely_rule(const struct ane_device *device, const struct rt_source *source,
                         struct ir_error *err)
{
    struct ir_target target = target_here(device, source);
    target.route = IR_ROUTE_PRIVATE; /* The routes share a compiler, so either's rule may be it. */
    target.lifted = (struct ir_rule_set){0};
    struct ir_error breaches;
    if (obeys(source->function, &target, &breaches)) {
        append(err, "\nnote: ",
               "the program breaks no known rule; please report it, with what "
               "`anert doctor` prints");
        return;
    }
    /* The checker offers --allow for a disputed rule, but the engine has just settled the dispute.
     */
    const char *lead = "\nlikely cause: ";
    char *rest = breaches.message;
    for (const char *line; (line = strsep(&rest, "\n")); lead = "\n") {
        if (!strstr(line, "--allow"))
            append(err, lead, line);
    }
}
