/* Chooses and opens a device's back ends, and closes them after its programs. */
#include "runtime/programs/processor.h"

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
        *out = (struct rt_processor){backend, opened, device};
    return status;
}

static enum anert_status open_best(struct anert_device *device, struct ir_error *err)
{
    device->info.reason = device->reason.message;
    enum anert_status status = open_processor(&rt_backend_ane, device, &device->engine, err);
    if (status == ANERT_OK)
        ir_error_set(&device->reason, "the engine passed its known-answer test");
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
    if (options->exact && strcmp(name, rt_backend_sim.name) != 0)
        return rt_fail(err, ANERT_INVALID, "only sim has an exact mode");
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

enum anert_status anert_device_open(const struct anert_device_options *options,
                                    struct anert_device **out_device, struct anert_error *err)
{
    struct ir_error cause;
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
    device->options.backend = device->options.route = NULL;
    device->info.backend = device->engine.backend->name;
    device->info.route = device->engine.device->route;
    device->info.description = device->engine.device->description;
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

struct anert_device_info anert_device_get_info(const struct anert_device *device)
{
    const struct rt_processor *engine = &device->engine;
    struct anert_device_info info = device->info;
    info.compiles_left =
        engine->backend->compiles_left ? engine->backend->compiles_left(engine->device) : -1;
    return info;
}

void anert_device_close(struct anert_device *device)
{
    if (!device || --device->holders > 0)
        return;
    rt_cache_clear(device);
    if (device->host.device)
        device->host.backend->close(device->host.device);
    device->engine.backend->close(device->engine.device);
    free(device);
}
