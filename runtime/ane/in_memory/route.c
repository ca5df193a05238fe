/* The in-memory route's device, its surfaces, and the requests that run a model on them. */
#include "runtime/ane/in_memory/in_memory.h"

#include <stdio.h>
#include <stdlib.h>

#define LOCK_READ_ONLY 1U /* kIOSurfaceLockReadOnly */

struct surface_buffer {
    struct rt_buffer base;
    void *surface;
    objc_id wrapper; /* Retained. */
};

static struct ane_api *api_of(struct ane_device *device)
{
    return &((struct in_memory_device *)device)->api;
}

static void look_up(struct ane_device *device, struct ane_lookup *lookup)
{
    ane_api_look_up(api_of(device), lookup);
}

static enum anert_status open_device(struct ane_device *base, struct ir_error *err)
{
    struct in_memory_device *device = (struct in_memory_device *)base;
    const struct objc *objc = &device->api.objc;
    void *pool = objc->push_pool();
    enum anert_status status = ANERT_OK;
    const char *folder = ane_objc_text(objc, objc->temporary_folder());
    if (!ane_api_ask(&device->api, NULL, ANE_HAS_ENGINE, true))
        status = rt_fail(err, ANERT_UNAVAILABLE, "the system reports that it has no Neural Engine");
    else if (!folder ||
             snprintf(device->temporary_folder, ANE_PATH_BYTES, "%s", folder) >= ANE_PATH_BYTES)
        status = rt_fail(err, ANERT_FAILED, "NSTemporaryDirectory names no usable folder");
    else
        ane_staging_sweep(folder);
    objc->pop_pool(pool);
    return status;
}

static enum anert_status set_locked(struct ane_device *device, struct rt_buffer *buffer,
                                    enum anert_access access, bool locked, struct ir_error *err)
{
    const struct ane_api *api = api_of(device);
    int code = (locked ? api->surface_lock
                       : api->surface_unlock)(((struct surface_buffer *)buffer)->surface,
                                              access == ANERT_READ ? LOCK_READ_ONLY : 0, NULL);
    if (code == 0)
        return ANERT_OK;
    return rt_fail(err, ANERT_FAILED, "%s failed with code 0x%x",
                   locked ? "IOSurfaceLock" : "IOSurfaceUnlock", (unsigned)code);
}

static void buffer_destroy(struct ane_device *device, struct rt_buffer *base)
{
    const struct ane_api *api = api_of(device);
    struct surface_buffer *buffer = (struct surface_buffer *)base;
    void *pool = api->objc.push_pool();
    if (buffer->wrapper)
        api->objc.release(buffer->wrapper);
    if (buffer->surface)
        api->surface_release(buffer->surface);
    api->objc.pop_pool(pool);
    free(buffer);
}

static enum anert_status make_surface(struct ane_device *device, struct surface_buffer *buffer,
                                      struct ir_error *err)
{
    const struct ane_api *api = api_of(device);
    size_t size_bytes = buffer->base.size_bytes;
    buffer->surface = ane_api_create_surface(api, size_bytes);
    if (!buffer->surface || api->surface_bytes(buffer->surface) < size_bytes)
        return rt_fail(err, ANERT_NO_MEMORY, "cannot create an IOSurface of %zu bytes", size_bytes);
    objc_id wrapper = ane_api_wrap_surface(api, buffer->surface);
    if (!wrapper)
        return rt_fail(err, ANERT_FAILED, "cannot create an _ANEIOSurfaceObject");
    buffer->wrapper = api->objc.retain(wrapper);

    enum anert_status status = set_locked(device, &buffer->base, ANERT_READ_WRITE, true, err);
    if (status != ANERT_OK)
        return status;
    if ((buffer->base.data = api->surface_data(buffer->surface)))
        memset(buffer->base.data, 0, size_bytes);
    status = set_locked(device, &buffer->base, ANERT_READ_WRITE, false, err);
    return buffer->base.data ? status : rt_fail(err, ANERT_FAILED, "an IOSurface has no address");
}

static enum anert_status buffer_create(struct ane_device *device, size_t size_bytes,
                                       struct rt_buffer **out_buffer, struct ir_error *err)
{
    struct surface_buffer *buffer = calloc(1, sizeof *buffer);
    if (!buffer)
        return rt_fail_memory(err);
    buffer->base.size_bytes = size_bytes;
    void *pool = api_of(device)->objc.push_pool();
    enum anert_status status = make_surface(device, buffer, err);
    api_of(device)->objc.pop_pool(pool);
    if (status == ANERT_OK)
        *out_buffer = &buffer->base;
    else
        buffer_destroy(device, &buffer->base);
    return status;
}

/* Surfaces go in the engine's order, so that the indices are 0, 1, 2 as in every program that is
 * known to work. `scratch` has room for two objects a port. */
static struct ane_request_side request_side(const struct objc *objc,
                                            const struct ane_binding *binding, bool output,
                                            objc_id *scratch)
{
    const struct ane_program *program = binding->program;
    objc_id *surfaces = memset(scratch, 0, program->port_count * sizeof *scratch);
    objc_id *indices = scratch + program->port_count;
    size_t count = 0;
    for (size_t i = 0; i < program->port_count; i++) {
        const struct ane_port *port = &program->ports[i];
        if (port->output != output || port->dropped)
            continue;
        if ((size_t)port->index < program->port_count)
            surfaces[port->index] = ((struct surface_buffer *)binding->buffers[i])->wrapper;
        indices[count] = ane_objc_number(objc, count);
        count++;
    }
    return (struct ane_request_side){ane_objc_array(objc, surfaces, count),
                                     ane_objc_array(objc, indices, count)};
}

static enum anert_status bind(struct ane_device *device, struct ane_binding *binding,
                              struct ir_error *err)
{
    const struct ane_api *api = api_of(device);
    objc_id *scratch = calloc(2 * binding->program->port_count, sizeof *scratch);
    if (!scratch)
        return rt_fail_memory(err);
    void *pool = api->objc.push_pool();
    struct ane_request_side inputs = request_side(&api->objc, binding, false, scratch);
    struct ane_request_side outputs = request_side(&api->objc, binding, true, scratch);
    objc_id request = ane_api_create_request(api, inputs, outputs);
    if (request)
        binding->request = api->objc.retain(request);
    api->objc.pop_pool(pool);
    free(scratch);
    return request ? ANERT_OK : rt_fail(err, ANERT_FAILED, "cannot create an _ANERequest");
}

static void unbind(struct ane_device *device, struct ane_binding *binding)
{
    const struct objc *objc = &api_of(device)->objc;
    void *pool = objc->push_pool();
    if (binding->request)
        objc->release(binding->request);
    objc->pop_pool(pool);
}

static enum anert_status run(struct ane_device *device, struct ane_binding *binding,
                             struct ir_error *err)
{
    const struct ane_api *api = api_of(device);
    objc_id model = ((struct in_memory_program *)binding->program)->model;
    void *pool = api->objc.push_pool();
    enum anert_status status = ane_api_perform(api, model, ANE_EVALUATE, binding->request, err);
    api->objc.pop_pool(pool);
    return status;
}

const struct ane_route ane_route_in_memory = {
    .name = "in-memory",
    .rules = IR_ROUTE_IN_MEMORY,
    .device_bytes = sizeof(struct in_memory_device),
    .program_bytes = sizeof(struct in_memory_program),
    .uses_surfaces = true,
    .compiles_limited = true,
    .look_up = look_up,
    .open = open_device,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .set_locked = set_locked,
    .load = ane_in_memory_load,
    .unload = ane_in_memory_unload,
    .reload = ane_in_memory_reload,
    .bind = bind,
    .unbind = unbind,
    .run = run,
};
