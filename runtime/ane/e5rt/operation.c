/* Running a compiled function.
 *
 * An op is bound to its buffers and encoded into a stream, which then runs any number of times.
 * Each op counts as a loaded program, so all the bindings of a program take turns with one.
 * Reports differ on when a stream may be reset and an op prepared again. We do both only to one
 * that has run, and if either fails we start over with a new op, which is known to work. */
#include "runtime/ane/e5rt/e5rt.h"

#include <stdlib.h>

void ane_e5rt_close_operation(const struct e5rt_api *api, struct e5rt_program *program)
{
    struct e5rt_operation *operation = &program->operation;
    ane_e5rt_release(api->stream_release, &operation->stream);
    for (size_t i = 0; operation->ports && i < program->base.port_count; i++)
        ane_e5rt_release(api->port_release, &operation->ports[i]);
    ane_e5rt_release(api->event_release, &operation->event);
    ane_e5rt_release(api->op_release, &operation->op);
    ane_e5rt_release(api->op_options_release, &operation->options);
    free(operation->ports);
    *operation = (struct e5rt_operation){0};
}

static enum anert_status create_op(const struct e5rt_api *api, struct e5rt_program *program,
                                   struct ir_error *err)
{
    struct e5rt_operation *operation = &program->operation;
    enum anert_status status =
        E5RT_CALL(api, err, op_options_create, &operation->options, program->function);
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

static enum anert_status retain_ports(const struct e5rt_api *api, struct e5rt_program *program,
                                      struct ir_error *err)
{
    struct e5rt_operation *operation = &program->operation;
    operation->ports = calloc(program->base.port_count, sizeof *operation->ports);
    if (!operation->ports)
        return rt_fail_memory(err);
    for (size_t i = 0; i < program->base.port_count; i++) {
        struct ane_port *port = &program->base.ports[i];
        void **handle = &operation->ports[i];
        enum anert_status status =
            port->output ? E5RT_CALL(api, err, op_output, operation->op, port->name, handle)
                         : E5RT_CALL(api, err, op_input, operation->op, port->name, handle);
        port->dropped = status != ANERT_OK;
        if (port->dropped && !port->unread) {
            ir_error_prefix(err, "port '%s'", port->name);
            return status;
        }
    }
    return ANERT_OK;
}

enum anert_status ane_e5rt_open_operation(const struct e5rt_api *api, struct e5rt_program *program,
                                          struct ir_error *err)
{
    struct e5rt_operation *operation = &program->operation;
    enum anert_status status = create_op(api, program, err);
    if (status == ANERT_OK)
        status = retain_ports(api, program, err);
    /* The one program that is known to run an encoded op many times binds an event, if it can. */
    if (status == ANERT_OK && api->event_create && api->event_release && api->op_bind_event &&
        api->event_create(&operation->event, "anert", 0) == 0)
        api->op_bind_event(operation->op, operation->event);
    E5RT_THEN(status, api, err, stream_create, &operation->stream);
    if (status != ANERT_OK)
        ane_e5rt_close_operation(api, program);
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

void ane_e5rt_read_strides(const struct e5rt_api *api, struct e5rt_program *program)
{
    if (!api->port_tensor || !api->tensor_strides || !api->tensor_release)
        return;
    for (size_t i = 0; i < program->base.port_count; i++) {
        struct ane_port *port = &program->base.ports[i];
        void *tensor = NULL;
        if (!port->dropped && api->port_tensor(program->operation.ports[i], &tensor) == 0 && tensor)
            read_port_strides(api, tensor, port);
        ane_e5rt_release(api->tensor_release, &tensor);
    }
}

/* Takes the op out of its stream, or else closes it. */
static void withdraw(const struct e5rt_api *api, struct e5rt_program *program)
{
    struct e5rt_operation *operation = &program->operation;
    operation->current = NULL;
    operation->state = E5RT_RESET;
    if (!api->stream_reset || api->stream_reset(operation->stream) != 0)
        ane_e5rt_close_operation(api, program);
}

static enum anert_status encode(const struct e5rt_api *api, struct e5rt_program *program,
                                const struct ane_binding *binding, struct ir_error *err)
{
    struct e5rt_operation *operation = &program->operation;
    if (operation->state == E5RT_ENCODED)
        withdraw(api, program);
    if (operation->state == E5RT_RESET && (!api->op_prepare || api->op_prepare(operation->op) != 0))
        ane_e5rt_close_operation(api, program);

    enum anert_status status =
        operation->op ? ANERT_OK : ane_e5rt_open_operation(api, program, err);
    for (size_t i = 0; i < program->base.port_count; i++) {
        const struct e5rt_buffer *buffer = (const struct e5rt_buffer *)binding->buffers[i];
        if (!program->base.ports[i].dropped)
            E5RT_THEN(status, api, err, port_bind, operation->ports[i], buffer->handle);
    }
    E5RT_THEN(status, api, err, stream_encode, operation->stream, operation->op);
    operation->state = E5RT_ENCODED;
    operation->current = binding;
    return status;
}

enum anert_status ane_e5rt_run(struct ane_device *device, struct ane_binding *binding,
                               struct ir_error *err)
{
    const struct e5rt_api *api = &((struct e5rt_device *)device)->api;
    struct e5rt_program *program = (struct e5rt_program *)binding->program;
    enum anert_status status =
        program->operation.current == binding ? ANERT_OK : encode(api, program, binding, err);
    E5RT_THEN(status, api, err, stream_execute, program->operation.stream);
    if (status != ANERT_OK)
        ane_e5rt_close_operation(api, program);
    return status;
}

void ane_e5rt_unbind(struct ane_device *device, struct ane_binding *binding)
{
    struct e5rt_program *program = (struct e5rt_program *)binding->program;
    if (program->operation.current == binding)
        withdraw(&((struct e5rt_device *)device)->api, program);
}
