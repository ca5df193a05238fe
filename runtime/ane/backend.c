/* The `ane` back end. A device takes the first route that has all its symbols and passes the
 * known-answer test. */
#include "runtime/ane/budget.h"
#include "runtime/ane/guard.h"
#include "runtime/ane/known_answer.h"
#include "runtime/ane/program.h"

#include <stdio.h>
#include <stdlib.h>

#define FIRST_MACOS 13 /* The first with opset ios16. */

#ifdef ANERT_PUBLIC_ONLY
static const struct ane_route *const routes[] = {&ane_route_coreml};
#define ROUTE_NAMES "this build has coreml alone"
#else
static const struct ane_route *const routes[] = {&ane_route_e5rt, &ane_route_in_memory,
                                                 &ane_route_coreml};
#define ROUTE_NAMES "the routes are e5rt, in-memory and coreml"
#endif

static struct ane_findings findings[IR_COUNT_OF(routes)];

const char *anert_route_name(size_t index)
{
    return index < IR_COUNT_OF(routes) ? routes[index]->name : NULL;
}

void anert_machine_describe(struct anert_machine *out_machine)
{
    ane_system()->describe(out_machine);
}

const char *anert_opset(void)
{
    struct anert_machine machine;
    anert_machine_describe(&machine);
    return ir_opset_name(ir_opset_for_macos(machine.macos_major));
}

static bool find_route(const char *name, size_t *out_index, struct ir_error *err)
{
    for (*out_index = 0; name && *out_index < IR_COUNT_OF(routes); ++*out_index) {
        if (strcmp(routes[*out_index]->name, name) == 0)
            return true;
    }
    return ir_fail(err, "there is no route '%s'; " ROUTE_NAMES, name ? name : "");
}

enum anert_status anert_route_missing(const char *route, struct anert_missing *out_missing,
                                      struct anert_error *err)
{
    struct ir_error why;
    size_t index;
    if (!find_route(route, &index, &why))
        return rt_report(ANERT_INVALID, &why, err);
    struct ane_device *device = calloc(1, routes[index]->device_bytes);
    if (!device)
        return rt_report(rt_fail_memory(&why), &why, err);
    struct ane_lookup lookup = {0};
    routes[index]->look_up(device, &lookup);
    snprintf(out_missing->required, sizeof out_missing->required, "%s",
             ir_text_string(&lookup.missing[ANE_REQUIRED]));
    snprintf(out_missing->optional, sizeof out_missing->optional, "%s",
             ir_text_string(&lookup.missing[ANE_OPTIONAL]));
    ane_lookup_fini(&lookup);
    free(device);
    return ANERT_OK;
}

static bool check_machine(const struct anert_machine *machine, bool needs_engine,
                          struct ir_error *err)
{
    if (!machine->macos_major)
        return ir_fail(err, "the Neural Engine needs macOS on Apple silicon, and this is %s on %s",
                       machine->system, machine->chip);
    if (needs_engine && machine->translated)
        return ir_fail(err, "this program runs under Rosetta; build it again from an arm64 shell "
                            "(`arch -arm64 zsh`) to reach the Neural Engine");
    if (needs_engine && !machine->apple_silicon)
        return ir_fail(err, "this Mac (%s) has no Neural Engine", machine->chip);
    if (machine->macos_major < FIRST_MACOS)
        return ir_fail(err, "the ane back end needs macOS %d or later, and this is %s", FIRST_MACOS,
                       machine->system);
    return true;
}

static void close_device(struct rt_device *base)
{
    struct ane_device *device = (struct ane_device *)base;
    if (device->route->close)
        device->route->close(device);
    free(device);
}

static bool start(struct ane_device *device, struct ir_error *err)
{
    struct ane_lookup lookup = {0};
    device->route->look_up(device, &lookup);
    bool complete = ane_lookup_complete(&lookup);
    if (!complete)
        ir_error_set(err, "this system lacks %s", ir_text_string(&lookup.missing[ANE_REQUIRED]));
    ane_lookup_fini(&lookup);
    if (!complete || device->route->open(device, err) != ANERT_OK)
        return false;
    atomic_bool *tested = &device->findings->answers_right;
    if (!atomic_load(tested) && !ane_check_known_answer(&device->base, err))
        return ir_fail_in(err, "the known-answer test failed");
    atomic_store(tested, true);
    return true;
}

static struct rt_device *open_route(size_t index, const struct anert_machine *machine,
                                    const struct anert_device_options *options,
                                    struct ir_error *err)
{
    const struct ane_route *route = routes[index];
    struct ane_device *device = calloc(1, route->device_bytes);
    if (!device) {
        ir_error_set(err, "out of memory");
        return NULL;
    }
    *device = (struct ane_device){
        .base = {.route = route->name, .description = device->description, .has_engine = true},
        .route = route,
        .findings = &findings[index],
        .machine = *machine,
        .by_name = options->route != NULL,
        .reuse = !options->no_reuse,
        .warn = options->warn,
        .user = options->user};
    if (machine->standin)
        strcpy(device->description, "a stand-in for Apple's frameworks, computing with sim");
    else
        snprintf(device->description, sizeof device->description, "the Neural Engine of this %s",
                 machine->chip);
    ane_guard_begin();
    bool started = start(device, err);
    ane_guard_end(ANERT_OK);
    if (started)
        return &device->base;
    close_device(&device->base);
    return NULL;
}

static enum anert_status open_device(const struct anert_device_options *options,
                                     struct rt_device **out_device, struct ir_error *err)
{
    size_t first = 0;
    if (options->route && !find_route(options->route, &first, err))
        return ANERT_INVALID;
    size_t end = options->route ? first + 1 : IR_COUNT_OF(routes);
    struct anert_machine machine;
    anert_machine_describe(&machine);
    if (!check_machine(&machine, !options->route || !ane_route_is_public(routes[first]), err))
        return ANERT_UNAVAILABLE;

    struct ir_text failures = {0};
    struct rt_device *device = NULL;
    for (size_t i = first; !device && i < end; i++) {
        if ((device = open_route(i, &machine, options, err)))
            break;
        /* Each route gets its share of the one message. */
        int room = (int)((sizeof err->message - 200) / (end - first));
        ir_text_printf(&failures, "\nroute %s: %.*s", routes[i]->name, room, err->message);
    }
    if (!device) {
        ir_error_set(err, "cannot reach the Neural Engine%s:%s",
                     machine.virtual_machine ? " from this virtual machine" : "",
                     ir_text_string(&failures));
    } else if (failures.length && options->warn) {
        ir_error_set(err, "taking the %s route, since another failed:%s", device->route,
                     ir_text_string(&failures));
        options->warn(options->user, err->message);
    }
    ir_text_fini(&failures);
    *out_device = device;
    return device ? ANERT_OK : ANERT_UNAVAILABLE;
}

enum anert_status rt_ane_open_route(size_t index, const struct anert_device_options *options,
                                    struct rt_device **out_device, struct ir_error *err)
{
    struct anert_machine machine;
    anert_machine_describe(&machine);
    *out_device = open_route(index, &machine, options, err);
    return *out_device ? ANERT_OK : ANERT_UNAVAILABLE;
}

static int compiles_left(const struct rt_device *base)
{
    return ((const struct ane_device *)base)->route->compiles_limited ? ane_compiles_left() : -1;
}

const struct rt_backend rt_backend_ane = {
    .name = "ane",
    .copies_weights = true,
    .open = open_device,
    .close = close_device,
    .compiles_left = compiles_left,
    .buffer_create = ane_buffer_create,
    .buffer_destroy = ane_buffer_destroy,
    .lock = ane_lock,
    .unlock = ane_unlock,
    .load = ane_load,
    .unload = ane_unload,
    .can_reload = ane_can_reload,
    .reload = ane_reload,
    .bind = ane_bind,
    .unbind = ane_unbind,
    .run = ane_run,
};
