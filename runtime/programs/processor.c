/* Chooses and opens a device's back ends, and closes them after its programs. */
#include "runtime/programs/processor.h"

#include "runtime/anert_ane.h"
#include "runtime/programs/cache.h"

#include <stdlib.h>

static const struct rt_backend *const backends[] = {&rt_backend_ane, &rt_backend_sim,
                                                    &rt_backend_cpu};

static enum anert_status open_processor(const struct rt_backend *backend,
                                        struct anert_device *device, struct rt_processor *out,
                                        struct ir_error *err)
{
    struct rt_device *opened;
    enum anert_status status = backend->open(&device->options, &opened, err);
    if (status == ANERT_OK)
        *out = (struct rt_processor){backend, opened};
    return status;
}

static enum anert_status open_best(struct anert_device *device, struct ir_error *err)
{
    device->falls_back = true;
    device->info.reason = device->reason.message;
    enum anert_status status = open_processor(&rt_backend_ane, device, &device->engine, err);
    if (status == ANERT_OK)
        ir_error_set(&device->reason, "%s passed its known-answer test",
                     strcmp(device->engine.device->route, "coreml") == 0 ? "Core ML"
                                                                         : "the engine");
    if (status == ANERT_OK || status == ANERT_INVALID)
        return status;
    ir_error_set(&device->reason, "ane is not available: %s", err->message);
    return open_processor(&rt_backend_cpu, device, &device->engine, err);
}

static enum anert_status open_engine(struct anert_device *device, struct ir_error *err)
{
    const struct anert_device_options *options = &device->options;
    const char *name = options->backend ? options->backend : "auto";
    if (!rt_check_reserved(options->reserved, IR_COUNT_OF(options->reserved), err))
        return ANERT_INVALID;
    if (options->threads < 0 || options->max_programs < 0)
        return rt_fail(err, ANERT_INVALID,
                       "the numbers of threads and programs cannot be negative");
    if ((unsigned)options->cblas > ANERT_CBLAS_OFF)
        return rt_fail(err, ANERT_INVALID, "%d is not a choice of cblas", (int)options->cblas);
    if (options->exact && strcmp(name, rt_backend_sim.name) != 0)
        return rt_fail(err, ANERT_INVALID, "only sim has an exact mode");
    const char *usual_route = getenv("ANERT_ROUTE");
    if (!options->route && usual_route && *usual_route)
        device->options.route = usual_route;
    if (strcmp(name, "auto") == 0)
        return open_best(device, err);
    for (size_t i = 0; i < IR_COUNT_OF(backends); i++) {
        if (strcmp(name, backends[i]->name) != 0)
            continue;
        enum anert_status status = open_processor(backends[i], device, &device->engine, err);
        if (status == ANERT_UNAVAILABLE)
            ir_error_prefix(err, "%s is not available", name);
        return status;
    }
    return rt_fail(err, ANERT_INVALID, "unknown back end '%s'; choose auto, ane, sim or cpu", name);
}

static void describe(struct anert_device *device, const struct rt_processor *processor)
{
    device->info.backend = processor->backend->name;
    device->info.route = processor->device->route;
    device->info.has_engine = processor->device->has_engine;
    device->info.description = processor->device->description;
}

enum anert_status anert_device_open(const struct anert_device_options *options,
                                    struct anert_device **out_device, struct anert_error *err)
{
    struct ir_error cause;
    if (!rt_check_given(out_device, "the place for the device", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    *out_device = NULL;
    struct anert_device *device = calloc(1, sizeof *device);
    if (!device)
        return rt_report(rt_fail_memory(&cause), &cause, err);
    if (options)
        device->options = *options;
    enum anert_status status = open_engine(device, &cause);
    if (status != ANERT_OK) {
        free(device);
        return rt_report(status, &cause, err);
    }
    device->route_is_fixed = device->options.route != NULL;
    device->options.backend = device->options.route = NULL;
    describe(device, &device->engine);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_settype(&attributes, PTHREAD_MUTEX_RECURSIVE);
    pthread_mutex_init(&device->turn, &attributes);
    pthread_mutexattr_destroy(&attributes);
    *out_device = rt_device_hold(device);
    return ANERT_OK;
}

enum anert_status rt_device_host(struct anert_device *device, struct rt_processor **out_processor,
                                 struct ir_error *err)
{
    bool engine_will_do = device->engine.backend == &rt_backend_cpu || device->options.exact;
    *out_processor = engine_will_do ? &device->engine : &device->host;
    if ((*out_processor)->device)
        return ANERT_OK;
    return open_processor(&rt_backend_cpu, device, &device->host, err);
}

enum anert_status rt_device_route(struct anert_device *device, size_t index,
                                  struct rt_processor **out_processor, struct ir_error *err)
{
    bool is_engine = index == rt_route_index(device->engine.device->route);
    struct rt_processor *processor = *out_processor =
        is_engine ? &device->engine : &device->routes[index];
    if (processor->device)
        return ANERT_OK;
    /* A route that does not open is not asked twice, since each try may cost a compile. */
    if (processor->backend)
        return rt_fail(err, ANERT_UNAVAILABLE, "the %s route does not work here",
                       anert_route_name(index));
    processor->backend = &rt_backend_ane;
    return rt_ane_open_route(index, &device->options, &processor->device, err);
}

size_t rt_route_index(const char *route)
{
    size_t index = 0;
    while (anert_route_name(index) && !(route && strcmp(anert_route_name(index), route) == 0))
        index++;
    return index;
}

void rt_device_note_use(struct anert_device *device, const struct rt_processor *processor,
                        const char *reason)
{
    if (rt_route_index(processor->device->route) <= rt_route_index(device->info.route))
        return;
    describe(device, processor);
    ir_error_set(&device->reason, "%s", reason);
}

/* The routes that have a limit share one, which is the process's. */
static int compiles_left(const struct anert_device *device)
{
    int left = -1;
    for (size_t i = 0; left < 0 && i <= RT_MAX_ROUTES; i++) {
        const struct rt_processor *processor = i ? &device->routes[i - 1] : &device->engine;
        if (processor->device && processor->backend->compiles_left)
            left = processor->backend->compiles_left(processor->device);
    }
    return left;
}

struct anert_device_info anert_device_get_info(const struct anert_device *device)
{
    if (!device)
        return (struct anert_device_info){0};
    rt_device_enter(device);
    struct anert_device_info info = device->info;
    info.compiles_left = compiles_left(device);
    const struct rt_processor *cpu =
        device->engine.backend == &rt_backend_cpu ? &device->engine : &device->host;
    info.cblas = cpu->device ? cpu->device->cblas : device->options.cblas;
    rt_device_leave(device);
    return info;
}

static void close_processor(const struct rt_processor *processor)
{
    if (processor->device)
        processor->backend->close(processor->device);
}

void anert_device_close(struct anert_device *device)
{
    if (!device || --device->holders > 0)
        return;
    rt_cache_clear(device);
    close_processor(&device->host);
    for (size_t i = 0; i < RT_MAX_ROUTES; i++)
        close_processor(&device->routes[i]);
    close_processor(&device->engine);
    pthread_mutex_destroy(&device->turn);
    free(device);
}
