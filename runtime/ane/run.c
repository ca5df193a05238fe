/* Buffers, and running a program on them. */
#include "runtime/ane/program.h"

#include "runtime/ane/guard.h"

#include <stdlib.h>

enum anert_status ane_buffer_create(struct rt_device *base, size_t size_bytes,
                                    struct rt_buffer **out_buffer, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    return device->route->buffer_create(device, size_bytes, out_buffer, err);
}

void ane_buffer_destroy(struct rt_device *base, struct rt_buffer *buffer)
{
    struct ane_device *device = (struct ane_device *)base;
    device->route->buffer_destroy(device, buffer);
}

static enum anert_status set_locked(struct rt_device *base, struct rt_buffer *buffer,
                                    enum anert_access access, bool locked, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    if (!device->route->set_locked)
        return ANERT_OK;
    return device->route->set_locked(device, buffer, access, locked, err);
}

enum anert_status ane_lock(struct rt_device *base, struct rt_buffer *buffer,
                           enum anert_access access, struct ir_error *err)
{
    return set_locked(base, buffer, access, true, err);
}

enum anert_status ane_unlock(struct rt_device *base, struct rt_buffer *buffer,
                             enum anert_access access, struct ir_error *err)
{
    return set_locked(base, buffer, access, false, err);
}

enum anert_status ane_bind(struct rt_device *base, struct rt_call *call, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    struct ane_program *program = (struct ane_program *)call->program;
    struct ane_binding *binding =
        calloc(1, sizeof *binding + program->port_count * sizeof *binding->buffers);
    if (!binding)
        return rt_fail_memory(err);
    binding->program = program;
    for (size_t i = 0; i < program->port_count; i++)
        binding->buffers[i] = program->ports[i].relay ? program->ports[i].relay : call->buffers[i];
    call->binding = binding;
    enum anert_status status =
        device->route->bind ? device->route->bind(device, binding, err) : ANERT_OK;
    if (status != ANERT_OK)
        ane_unbind(base, call);
    return status;
}

void ane_unbind(struct rt_device *base, struct rt_call *call)
{
    struct ane_device *device = (struct ane_device *)base;
    device->route->unbind(device, call->binding);
    free(call->binding);
    call->binding = NULL;
}

/* Copies an input into its relay, or an output out of it. */
static enum anert_status relay(struct rt_device *device, const struct ane_port *port,
                               struct rt_buffer *buffer, struct ir_error *err)
{
    struct rt_buffer *from = port->output ? port->relay : buffer;
    struct rt_buffer *to = port->output ? buffer : port->relay;
    enum anert_status status = ane_lock(device, from, ANERT_READ, err);
    if (status != ANERT_OK)
        return status;
    status = ane_lock(device, to, ANERT_READ_WRITE, err);
    if (status == ANERT_OK) {
        if (port->output)
            ane_geometry_gather(&port->geometry, to->data, from->data);
        else
            ane_geometry_scatter(&port->geometry, to->data, from->data);
        status = ane_unlock(device, to, ANERT_READ_WRITE, err);
    }
    enum anert_status unlocked = ane_unlock(device, from, ANERT_READ, err);
    return status == ANERT_OK ? unlocked : status;
}

static enum anert_status relay_side(struct rt_device *device, const struct rt_call *call,
                                    bool output, struct ir_error *err)
{
    const struct ane_program *program = (const struct ane_program *)call->program;
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < program->port_count; i++) {
        if (program->ports[i].relay && program->ports[i].output == output)
            status = relay(device, &program->ports[i], call->buffers[i], err);
    }
    return status;
}

enum anert_status ane_run(struct rt_device *base, const struct rt_call *call,
                          const struct rt_listener *listener, struct ir_error *err)
{
    (void)listener; /* The engine shows nothing of its work. */
    struct ane_device *device = (struct ane_device *)base;
    enum anert_status status = relay_side(base, call, false, err);
    if (status == ANERT_OK) {
        ane_guard_begin();
        status = ane_guard_end(device->route->run(device, call->binding, err));
    }
    return status == ANERT_OK ? relay_side(base, call, true, err) : status;
}
