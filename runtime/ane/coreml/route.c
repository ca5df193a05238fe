/* The coreml route's device, its buffers, and predictions. Core ML is given the runtime's own
 * memory for inputs, and is offered it for outputs. */
#include "runtime/ane/coreml/coreml.h"

#include <stdio.h>
#include <stdlib.h>

#define PAGE_BYTES 16384 /* Core ML asks for backings that start on a page. */

/* All of these are retained. */
struct prediction {
    objc_id inputs, options;
    objc_id arrays[]; /* For each port. */
};

static struct coreml_api *api_of(struct ane_device *device)
{
    return &((struct coreml_device *)device)->api;
}

static void look_up(struct ane_device *device, struct ane_lookup *lookup)
{
    ane_coreml_look_up(api_of(device), lookup);
}

static void describe(struct ane_device *device, bool has_engine)
{
    const char *what =
        device->machine.standin ? "a stand-in for Core ML, computing with sim" : "Core ML";
    snprintf(device->description, sizeof device->description,
             has_engine ? "%s, which chooses between the engine and the CPU of this %s"
                        : "%s, on the CPU alone of this %s",
             what, device->machine.chip);
}

static enum anert_status open_device(struct ane_device *base, struct ir_error *err)
{
    struct coreml_device *device = (struct coreml_device *)base;
    const struct anert_machine *machine = &base->machine;
    void *pool = device->api.objc.push_pool();
    base->base.has_engine = ane_coreml_has_engine(
        &device->api, machine->apple_silicon && !machine->translated && !machine->virtual_machine);
    device->configuration = ane_coreml_configuration(&device->api, base->base.has_engine);
    device->api.objc.pop_pool(pool);
    if (!base->base.has_engine && !base->by_name)
        return rt_fail(err, ANERT_UNAVAILABLE,
                       "Core ML has no Neural Engine here; --route coreml takes it on the CPU");
    if (!device->configuration)
        return rt_fail(err, ANERT_FAILED, "cannot create an MLModelConfiguration");
    describe(base, base->base.has_engine);
    ane_coreml_sweep_cache();
    return ane_staging_init_temporary(&device->staging, err) ? ANERT_OK : ANERT_FAILED;
}

static void close_device(struct ane_device *base)
{
    struct coreml_device *device = (struct coreml_device *)base;
    ane_staging_release(&device->staging);
    if (!device->configuration)
        return;
    void *pool = device->api.objc.push_pool();
    device->api.objc.release(device->configuration);
    device->api.objc.pop_pool(pool);
}

static enum anert_status buffer_create(struct ane_device *device, size_t size_bytes,
                                       struct rt_buffer **out_buffer, struct ir_error *err)
{
    (void)device;
    struct rt_buffer *buffer = malloc(sizeof *buffer);
    size_t whole_bytes = (size_bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
    if (!buffer || posix_memalign(&buffer->data, PAGE_BYTES, whole_bytes) != 0) {
        free(buffer);
        return rt_fail(err, ANERT_NO_MEMORY, "no memory for a buffer of %zu bytes", size_bytes);
    }
    memset(buffer->data, 0, buffer->size_bytes = size_bytes);
    *out_buffer = buffer;
    return ANERT_OK;
}

static void buffer_destroy(struct ane_device *device, struct rt_buffer *buffer)
{
    (void)device;
    free(buffer->data);
    free(buffer);
}

/* `scratch` has room for two objects a port. */
static enum anert_status prepare(const struct coreml_api *api, const struct ane_binding *binding,
                                 objc_id *scratch, struct ir_error *err)
{
    const struct ane_program *program = binding->program;
    struct prediction *prediction = binding->request;
    objc_id *names = scratch, *arrays = scratch + program->port_count;
    for (size_t i = 0; i < program->port_count; i++) {
        const struct ane_port *port = &program->ports[i];
        enum anert_status status = ane_coreml_wrap(api, binding->buffers[i]->data, &port->type,
                                                   &prediction->arrays[i], err);
        if (status != ANERT_OK)
            return status;
        names[i] = ane_objc_string(&api->objc, port->name);
        arrays[i] = prediction->arrays[i];
    }
    size_t count = program->input_count;
    enum anert_status status =
        ane_coreml_inputs(api, names, arrays, count, &prediction->inputs, err);
    if (status != ANERT_OK)
        return status;
    return ane_coreml_options(api, names + count, arrays + count, program->port_count - count,
                              &prediction->options, err);
}

static enum anert_status bind(struct ane_device *device, struct ane_binding *binding,
                              struct ir_error *err)
{
    const struct coreml_api *api = api_of(device);
    size_t count = binding->program->port_count;
    binding->request = calloc(1, sizeof(struct prediction) + count * sizeof(objc_id));
    objc_id *scratch = calloc(2 * count, sizeof(objc_id));
    void *pool = api->objc.push_pool();
    enum anert_status status =
        binding->request && scratch ? prepare(api, binding, scratch, err) : rt_fail_memory(err);
    api->objc.pop_pool(pool);
    free(scratch);
    return status;
}

static void unbind(struct ane_device *device, struct ane_binding *binding)
{
    const struct coreml_api *api = api_of(device);
    struct prediction *prediction = binding->request;
    if (!prediction)
        return;
    void *pool = api->objc.push_pool();
    ane_coreml_release(api, prediction->inputs);
    ane_coreml_release(api, prediction->options);
    for (size_t i = 0; i < binding->program->port_count; i++)
        ane_coreml_release(api, prediction->arrays[i]);
    api->objc.pop_pool(pool);
    free(prediction);
}

/* A backing is only a proposal, so an output may have come back in another array. */
static bool collect(const struct coreml_api *api, const struct ane_binding *binding,
                    objc_id results, struct ir_error *err)
{
    const struct ane_program *program = binding->program;
    const struct prediction *prediction = binding->request;
    for (size_t i = program->input_count; i < program->port_count; i++) {
        const struct ane_port *port = &program->ports[i];
        objc_id array = ane_coreml_result(api, results, port->name);
        if (!array)
            return ir_fail(err, "the prediction has no MLMultiArray for '%s'", port->name);
        if (array != prediction->arrays[i] &&
            !ane_coreml_read_array(api, array, &port->type, binding->buffers[i]->data, err))
            return ir_fail_in(err, "output '%s'", port->name);
    }
    return true;
}

static enum anert_status run(struct ane_device *device, struct ane_binding *binding,
                             struct ir_error *err)
{
    const struct coreml_api *api = api_of(device);
    const struct prediction *prediction = binding->request;
    objc_id model = ((struct coreml_program *)binding->program)->model, results;
    void *pool = api->objc.push_pool();
    enum anert_status status =
        ane_coreml_predict(api, model, prediction->inputs, prediction->options, &results, err);
    if (status == ANERT_OK && !collect(api, binding, results, err))
        status = ANERT_FAILED;
    api->objc.pop_pool(pool);
    return status;
}

const struct ane_route ane_route_coreml = {
    .name = "coreml",
    .rules = IR_ROUTE_COREML,
    .device_bytes = sizeof(struct coreml_device),
    .program_bytes = sizeof(struct coreml_program),
    .look_up = look_up,
    .open = open_device,
    .close = close_device,
    .buffer_create = buffer_create,
    .buffer_destroy = buffer_destroy,
    .load = ane_coreml_load_program,
    .unload = ane_coreml_unload_program,
    .bind = bind,
    .unbind = unbind,
    .run = run,
};
