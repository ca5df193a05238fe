/* Running a compiled function.
 *
 * An op is bound to its buffers and encoded into a stream, which then runs any number of times.
 * We never encode one twice. Reports differ on when an op may be prepared for that, and on macOS 26
 * a wrong guess returns success and then ends the process with an exception (tmc/apple).
 *
 * So each binding gets an op, and each op counts as a loaded program. A program's slot covers one.
 * Its further ops are spares, which take what slots are free and give them up on demand. Bindings
 * that get no spare take turns with the program's own slot, creating an op each time. */
#include "runtime/ane/e5rt/e5rt.h"

#include "runtime/ane/budget.h"

#include <stdlib.h>

struct e5rt_operation {
    struct e5rt_program *program;
    struct ane_binding *binding; /* NULL until it is encoded. */
    struct e5rt_operation *next_spare;
    void *options, *op, *event, *stream;
    void *ports[];
};

static void release_operation(const struct e5rt_api *api, struct e5rt_operation *operation)
{
    ane_e5rt_release(api->stream_release, &operation->stream);
    for (size_t i = 0; i < operation->program->base.port_count; i++)
        ane_e5rt_release(api->port_release, &operation->ports[i]);
    ane_e5rt_release(api->event_release, &operation->event);
    ane_e5rt_release(api->op_release, &operation->op);
    ane_e5rt_release(api->op_options_release, &operation->options);
    free(operation);
}

void ane_e5rt_close_operation(struct e5rt_device *device, struct e5rt_operation *operation)
{
    if (!operation)
        return;
    if (operation->binding)
        operation->binding->request = NULL;
    if (operation == operation->program->own) {
        operation->program->own = NULL;
    } else {
        struct e5rt_operation **link = &device->spares;
        while (*link != operation)
            link = &(*link)->next_spare;
        *link = operation->next_spare;
        ane_return_slot();
    }
    release_operation(&device->api, operation);
}

bool ane_e5rt_free_slot(struct ane_device *base)
{
    struct e5rt_device *device = (struct e5rt_device *)base;
    if (!device->spares)
        return false;
    ane_e5rt_close_operation(device, device->spares);
    return true;
}

static enum anert_status create_op(const struct e5rt_api *api, struct e5rt_operation *operation,
                                   struct ir_error *err)
{
    enum anert_status status =
        E5RT_CALL(api, err, op_options_create, &operation->options, operation->program->function);
    if (status != ANERT_OK)
        return status;
    if (api->op_options_set_name)
        api->op_options_set_name(operation->options, "main");
    if (api->op_options_set_buffers)
        api->op_options_set_buffers(operation->options, 1);

    /* This is the load, and the engine can be short of resources for a moment. */
    if (api->op_create(&operation->op, operation->options) == 0)
        return ANERT_OK;
    ane_system()->sleep(ANE_LOAD_RETRY_SECONDS);
    return E5RT_CALL(api, err, op_create, &operation->op, operation->options);
}

static enum anert_status retain_ports(const struct e5rt_api *api, struct e5rt_operation *operation,
                                      struct ir_error *err)
{
    const struct ane_program *program = &operation->program->base;
    for (size_t i = 0; i < program->port_count; i++) {
        const struct ane_port *port = &program->ports[i];
        void **handle = &operation->ports[i];
        enum anert_status status =
            port->output ? E5RT_CALL(api, err, op_output, operation->op, port->name, handle)
                         : E5RT_CALL(api, err, op_input, operation->op, port->name, handle);
        if (status != ANERT_OK && !port->unread) {
            ir_error_prefix(err, "port '%s'", port->name);
            return status;
        }
    }
    return ANERT_OK;
}

static enum anert_status open_operation(const struct e5rt_api *api, struct e5rt_program *program,
                                        struct e5rt_operation **out_operation, struct ir_error *err)
{
    struct e5rt_operation *operation =
        calloc(1, sizeof *operation + program->base.port_count * sizeof *operation->ports);
    if (!operation)
        return rt_fail_memory(err);
    operation->program = program;
    enum anert_status status = create_op(api, operation, err);
    if (status == ANERT_OK)
        status = retain_ports(api, operation, err);
    /* ANEForge, which runs an encoded op many times as we do, binds an event if it can. */
    if (status == ANERT_OK && api->event_create && api->event_release && api->op_bind_event &&
        api->event_create(&operation->event, "anert", 0) == 0)
        api->op_bind_event(operation->op, operation->event);
    E5RT_THEN(status, api, err, stream_create, &operation->stream);
    if (status == ANERT_OK)
        *out_operation = operation;
    else
        release_operation(api, operation);
    return status;
}

/* The types in this query are inferred, so the answer counts only if all of it makes sense. */
static void read_port_strides(const struct e5rt_api *api, void *tensor, struct ane_port *port)
{
    const struct ir_type *type = &port->type;
    size_t rank = 0;
    const size_t *strides = NULL;
    if (api->tensor_strides(tensor, &rank, &strides) != 0 || rank != (size_t)type->rank ||
        rank < 2 || rank > ANE_OUTER_AXES + 1 || !strides ||
        strides[rank - 1] != ir_dtype_bytes(type->dtype))
        return;
    struct ane_geometry geometry = {.counts = {1, 1, 1, 1}, .row_bytes = port->geometry.row_bytes};
    for (size_t axis = 0; axis + 1 < rank; axis++) {
        geometry.counts[axis] = type->dims[axis];
        geometry.stride_bytes[axis] = (int64_t)strides[axis];
    }
    if (ane_geometry_fits(&geometry, type))
        port->geometry = geometry;
}

enum anert_status ane_e5rt_open_first(const struct e5rt_api *api, struct e5rt_program *program,
                                      struct ir_error *err)
{
    enum anert_status status = open_operation(api, program, &program->own, err);
    if (status != ANERT_OK || !api->port_tensor || !api->tensor_strides || !api->tensor_release)
        return status;
    for (size_t i = 0; i < program->base.port_count; i++) {
        void *port = program->own->ports[i], *tensor = NULL;
        if (port && api->port_tensor(port, &tensor) == 0 && tensor)
            read_port_strides(api, tensor, &program->base.ports[i]);
        ane_e5rt_release(api->tensor_release, &tensor);
    }
    return ANERT_OK;
}

/* NULL where there is no room. A refusal takes a retry's time, so a program asks only until one. */
static struct e5rt_operation *open_spare(struct e5rt_device *device, struct e5rt_program *program)
{
    struct ir_error ignored;
    struct e5rt_operation *spare;
    if (program->spare_refused || ane_take_slot(&ignored) != ANERT_OK)
        return NULL;
    if (open_operation(&device->api, program, &spare, &ignored) != ANERT_OK) {
        program->spare_refused = true;
        ane_return_slot();
        return NULL;
    }
    spare->next_spare = device->spares;
    return device->spares = spare;
}

/* Gives the binding an op that has never been encoded. */
static enum anert_status assign(struct e5rt_device *device, struct ane_binding *binding,
                                struct ir_error *err)
{
    struct e5rt_program *program = (struct e5rt_program *)binding->program;
    struct e5rt_operation *operation = program->own;
    if (operation && operation->binding)
        operation = open_spare(device, program);
    if (!operation) {
        ane_e5rt_close_operation(device, program->own);
        enum anert_status status = open_operation(&device->api, program, &program->own, err);
        if (status != ANERT_OK)
            return status;
        operation = program->own;
    }
    operation->binding = binding;
    binding->request = operation;
    return ANERT_OK;
}

static enum anert_status encode(const struct e5rt_api *api, struct e5rt_operation *operation,
                                struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; i < operation->program->base.port_count; i++) {
        const struct e5rt_buffer *buffer = (struct e5rt_buffer *)operation->binding->buffers[i];
        if (operation->ports[i])
            E5RT_THEN(status, api, err, port_bind, operation->ports[i], buffer->handle);
    }
    E5RT_THEN(status, api, err, stream_encode, operation->stream, operation->op);
    return status;
}

enum anert_status ane_e5rt_run(struct ane_device *base, struct ane_binding *binding,
                               struct ir_error *err)
{
    struct e5rt_device *device = (struct e5rt_device *)base;
    bool encoded = binding->request != NULL;
    enum anert_status status = encoded ? ANERT_OK : assign(device, binding, err);
    if (status != ANERT_OK)
        return status;
    struct e5rt_operation *operation = binding->request;
    if (!encoded)
        status = encode(&device->api, operation, err);
    E5RT_THEN(status, &device->api, err, stream_execute, operation->stream);
    if (status != ANERT_OK)
        ane_e5rt_close_operation(device, operation);
    return status;
}

void ane_e5rt_unbind(struct ane_device *device, struct ane_binding *binding)
{
    ane_e5rt_close_operation((struct e5rt_device *)device, binding->request);
}
