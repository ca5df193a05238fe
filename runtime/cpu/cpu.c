/* The cpu back end: imports a MIL function, and plans it over the blob as that is mapped. */
#include "runtime/cpu/plan.h"
#include "runtime/load/compressed.h"

#include <stdio.h>
#include <stdlib.h>

struct device {
    struct rt_device base;
    struct cpu_machine machine;
    char description[64];
};

struct program {
    struct rt_program base;
    struct cpu_plan plan;
    struct ir_arena arena;
    size_t port_count;
    void **ports; /* Filled in by each run. */
};

static void cpu_close(struct rt_device *device)
{
    cpu_machine_fini(&((struct device *)device)->machine);
    free(device);
}

static enum anert_status cpu_open(const struct anert_device_options *options,
                                  struct rt_device **out_device, struct ir_error *err)
{
    struct device *device = calloc(1, sizeof *device);
    if (!device)
        return rt_fail_memory(err);
    if (!cpu_machine_init(&device->machine, options->threads, err)) {
        free(device);
        return ANERT_INVALID;
    }
    if (!cpu_cblas_init(&device->machine.cblas, options->cblas, err)) {
        cpu_close(&device->base);
        return ANERT_INVALID;
    }
    device->base.cblas = device->machine.cblas.use;
    int threads = device->machine.thread_count;
    snprintf(device->description, sizeof device->description, "the CPU, with %s kernels on %d %s",
             device->machine.kernels->name, threads, threads == 1 ? "thread" : "threads");
    device->base.description = device->description;
    *out_device = &device->base;
    return ANERT_OK;
}

static void bind_ports(struct cpu_binding *bindings, struct rt_layout *layouts,
                       const struct ir_graph *graph, const struct rt_source *source)
{
    int port = 0;
    ir_for_each_region (region, graph) {
        ir_for_each_op (op, region) {
            if (op->opcode != IR_INPUT && op->opcode != IR_OUTPUT)
                continue;
            enum ir_dtype dtype = op->type->dtype;
            if (dtype == IR_F16 && source->ports[port].prefers_f32)
                dtype = IR_F32;
            layouts[port] = rt_layout_of(op->type, dtype, 1);
            bindings[op->id] = (struct cpu_binding){.port = port++, .dtype = dtype};
        }
    }
}

static enum anert_status plan_program(struct program *program, struct cpu_machine *machine,
                                      struct mil_import *import, const struct rt_source *source,
                                      struct ir_error *err)
{
    struct ir_graph *graph = import->graph;
    const struct rt_compressed **compressed;
    if (!rt_resolve_compressed(source, import, &compressed, err))
        return ANERT_INVALID;
    program->port_count = source->input_count + source->output_count;
    program->ports = ir_arena_array(&program->arena, program->port_count, sizeof *program->ports);
    struct rt_layout *layouts =
        ir_arena_array(&program->arena, program->port_count, sizeof *layouts);
    struct cpu_binding *bindings =
        ir_arena_array(&graph->arena, graph->op_id_limit, sizeof *bindings);
    if (program->arena.failed || !bindings)
        return rt_fail_memory(err);

    program->base.layouts = layouts;
    bind_ports(bindings, layouts, graph, source);
    ir_for_each_region (region, graph)
        ir_for_each_op (op, region)
            bindings[op->id].compressed = op->opcode == IR_WEIGHT ? compressed[op->id] : NULL;
    for (size_t i = 0; i < import->weight_count; i++) {
        const struct mil_weight *weight = &import->weights[i];
        if (!rt_find_weight(source, weight, &bindings[weight->op->id].data, err))
            return ANERT_INVALID;
    }
    if (!cpu_plan_init(&program->plan, machine, graph, bindings, err))
        return program->plan.arena.failed ? ANERT_NO_MEMORY : ANERT_REFUSED;
    return ANERT_OK;
}

static void cpu_unload(struct rt_device *device, struct rt_program *base)
{
    (void)device;
    struct program *program = (struct program *)base;
    cpu_plan_fini(&program->plan);
    ir_arena_fini(&program->arena);
    free(program);
}

static enum anert_status cpu_load(struct rt_device *device, const struct rt_source *source,
                                  struct rt_program **out_program, struct ir_error *err)
{
    struct mil_import import;
    if (!rt_import(source, &import, err))
        return ANERT_REFUSED;

    struct program *program = calloc(1, sizeof *program);
    enum anert_status status =
        program ? plan_program(program, &((struct device *)device)->machine, &import, source, err)
                : rt_fail_memory(err);
    ir_graph_destroy(import.graph);
    device->cblas = ((struct device *)device)->machine.cblas.use;
    if (status == ANERT_OK) {
        program->base.compiled = true;
        *out_program = &program->base;
    } else if (program) {
        cpu_unload(device, &program->base);
    }
    return status;
}

static enum anert_status cpu_run(struct rt_device *device, const struct rt_call *call,
                                 const struct rt_listener *listener, struct ir_error *err)
{
    (void)listener; /* Fused values never exist whole, so there is nothing to observe. */
    struct program *program = (struct program *)call->program;
    for (size_t i = 0; i < program->port_count; i++)
        program->ports[i] = call->buffers[i]->data;
    struct cpu_machine *machine = &((struct device *)device)->machine;
    return cpu_plan_run(&program->plan, machine, program->ports, err) ? ANERT_OK : ANERT_INVALID;
}

const struct rt_backend rt_backend_cpu = {
    .name = "cpu",
    .open = cpu_open,
    .close = cpu_close,
    .load = cpu_load,
    .unload = cpu_unload,
    .run = cpu_run,
};
