/* Loading and reloading a program, and laying out its ports as the engine reports them. */
#include "runtime/ane/program.h"

#include "ir/mil/tree.h"
#include "ir/target/target.h"
#include "runtime/ane/budget.h"
#include "runtime/ane/explain.h"
#include "runtime/ane/guard.h"

#include <stdlib.h>

#define PAGE_BYTES 16384

static size_t larger(size_t a, size_t b)
{
    return a > b ? a : b;
}

static size_t round_up(size_t size, size_t multiple)
{
    return (size + multiple - 1) / multiple * multiple;
}

/* Surfaces go by position, and the engine sorts the names (port-order). */
static int sorted_index(const struct rt_port *side, size_t count, const char *name)
{
    int index = 0;
    for (size_t i = 0; i < count; i++)
        index += strcmp(side[i].name, name) < 0;
    return index;
}

static bool describe_ports(struct ane_program *program, const struct ane_route *route,
                           const struct rt_source *source)
{
    size_t port_count = source->input_count + source->output_count;
    program->ports = ir_arena_array(&program->arena, port_count, sizeof *program->ports);
    if (!program->ports)
        return false;
    program->input_count = source->input_count;
    program->port_count = port_count;
    for (size_t i = 0; i < port_count; i++) {
        const struct rt_port *port = &source->ports[i];
        bool output = i >= source->input_count;
        const struct rt_port *side = source->ports + (output ? source->input_count : 0);
        size_t side_count = output ? source->output_count : source->input_count;
        program->ports[i] = (struct ane_port){
            .name = ir_arena_strdup(&program->arena, port->name),
            .type = port->type,
            .output = output,
            .unread = !output && !source->function->body.inputs[i].var->use_count,
            .index = route->uses_surfaces ? sorted_index(side, side_count, port->name)
                                          : (int)(port - side),
            .geometry =
                ane_geometry_of(&port->type, route->uses_surfaces ? IR_ROW_ALIGNMENT_BYTES : 1)};
    }
    return !program->arena.failed;
}

/* What one port needs, before the rule that makes them all equal. */
static size_t least_bytes(const struct ane_route *route, const struct rt_source *source,
                          const struct ane_port *port, size_t surface_bytes)
{
    size_t size_bytes = larger(ane_geometry_bytes(&port->geometry), ir_type_bytes(&port->type));
    size_bytes = round_up(size_bytes, IR_ROW_ALIGNMENT_BYTES);
    if (!route->uses_surfaces)
        return size_bytes;
    size_bytes = larger(size_bytes, surface_bytes);
    if (ir_target_obeys(source->target, IR_RULE_SURFACE_MINIMUM))
        size_bytes = round_up(larger(size_bytes, IR_MIN_SURFACE_BYTES), PAGE_BYTES);
    return size_bytes;
}

static enum anert_status lay_out(struct ane_device *device, struct ane_program *program,
                                 const struct rt_source *source, struct ir_error *err)
{
    const struct ane_route *route = device->route;
    struct rt_layout *layouts =
        ir_arena_array(&program->arena, program->port_count, sizeof *layouts);
    if (!layouts)
        return rt_fail_memory(err);
    program->base.layouts = layouts;

    size_t largest = 0;
    for (size_t i = 0; i < program->port_count; i++) {
        const struct ane_port *port = &program->ports[i];
        layouts[i] = rt_layout_of(&port->type, port->type.dtype, 1);
        layouts[i].size_bytes = least_bytes(route, source, port, source->ports[i].surface_bytes);
        largest = larger(largest, layouts[i].size_bytes);
    }
    bool uniform = route->uses_surfaces && ir_target_obeys(source->target, IR_RULE_SURFACE_SIZE);
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < program->port_count; i++) {
        struct ane_port *port = &program->ports[i];
        if (uniform)
            layouts[i].size_bytes = largest;
        size_t stride = ane_geometry_row_stride(&port->geometry, &port->type);
        if (stride)
            layouts[i].row_stride_bytes = stride;
        else
            status = route->buffer_create(device, layouts[i].size_bytes, &port->relay, err);
    }
    return status;
}

static enum anert_status load_bundle(struct ane_device *device, struct ane_program *program,
                                     const struct rt_source *source, struct ir_error *err)
{
    struct ane_bundle bundle;
    enum anert_status status = ane_bundle_init(&bundle, source, err);
    if (status == ANERT_OK) {
        ane_guard_begin();
        status = ane_guard_end(device->route->load(device, program, &bundle, err));
    }
    if (status == ANERT_REFUSED && !ane_route_is_public(device->route))
        ane_add_likely_rule(device, source, err);
    ane_bundle_fini(&bundle);
    return status;
}

static enum anert_status take_slot(struct ane_device *device, struct ir_error *err)
{
    enum anert_status status = ane_route_is_public(device->route) ? ANERT_OK : ane_take_slot(err);
    while (status != ANERT_OK && device->route->free_slot && device->route->free_slot(device))
        status = ane_take_slot(err);
    return status;
}

static void return_slot(const struct ane_device *device)
{
    if (!ane_route_is_public(device->route))
        ane_return_slot();
}

static enum anert_status load_once(struct ane_device *device, const struct rt_source *source,
                                   struct rt_program **out_program, struct ir_error *err)
{
    enum anert_status status = take_slot(device, err);
    if (status != ANERT_OK)
        return status;
    struct ane_program *program = calloc(1, device->route->program_bytes);
    if (!program) {
        return_slot(device);
        return rt_fail_memory(err);
    }
    status = describe_ports(program, device->route, source)
                 ? load_bundle(device, program, source, err)
                 : rt_fail_memory(err);
    if (status == ANERT_OK)
        status = lay_out(device, program, source, err);
    if (status == ANERT_OK)
        *out_program = &program->base;
    else
        ane_unload(&device->base, &program->base);
    return status;
}

static bool free_all_slots(struct ane_device *device)
{
    bool freed = false;
    while (device->route->free_slot && device->route->free_slot(device))
        freed = true;
    return freed;
}

enum anert_status ane_load(struct rt_device *base, const struct rt_source *source,
                           struct rt_program **out_program, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    enum anert_status status = ane_screen(device, source, err);
    if (status == ANERT_OK)
        status = load_once(device, source, out_program, err);
    /* Other processes can fill the engine before we reach our own limit. Each try costs a compile,
     * so there is one more, with all the room that we can make. */
    if (status == ANERT_PROGRAM_BUDGET && free_all_slots(device))
        status = load_once(device, source, out_program, err);
    return status;
}

void ane_unload(struct rt_device *base, struct rt_program *loaded)
{
    struct ane_device *device = (struct ane_device *)base;
    struct ane_program *program = (struct ane_program *)loaded;
    ane_guard_begin();
    device->route->unload(device, program);
    ane_guard_end(ANERT_OK);
    for (size_t i = 0; i < program->port_count; i++) {
        if (program->ports[i].relay)
            device->route->buffer_destroy(device, program->ports[i].relay);
    }
    ir_arena_fini(&program->arena);
    free(program);
    return_slot(device);
}

enum anert_status ane_reload(struct rt_device *base, struct rt_program *loaded,
                             const struct rt_source *source, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    if (!device->route->reload)
        return rt_fail(err, ANERT_UNAVAILABLE, "the %s route cannot reload a program",
                       device->route->name);
    struct ane_bundle bundle;
    enum anert_status status = ane_bundle_init(&bundle, source, err);
    if (status == ANERT_OK) {
        ane_guard_begin();
        status = ane_guard_end(
            device->route->reload(device, (struct ane_program *)loaded, &bundle, err));
    }
    ane_bundle_fini(&bundle);
    return status;
}
