/* The `sim` back end's device, and its "compiler": the rule check, the budgets, and a copy of the
 * weights as they are at that moment. */
#include "ir/diag/error.h"
#include "ir/eval/engine.h"
#include "ir/mil/check.h"
#include "runtime/load/compressed.h"
#include "runtime/sim/sim.h"

#include <stdlib.h>

struct sim_device {
    struct rt_device base;
    struct anert_device_options options;
    int compile_count, loaded_count;
};

static enum anert_status open_device(const struct anert_device_options *options,
                                     struct rt_device **out_device, struct ir_error *err)
{
    struct sim_device *device = calloc(1, sizeof *device);
    if (!device)
        return rt_fail_memory(err);
    device->options = *options;
    device->base.description = options->exact ? "the fp32 reference, on the CPU"
                                              : "a model of the Neural Engine, on the CPU";
    *out_device = &device->base;
    return ANERT_OK;
}

static void close_device(struct rt_device *device)
{
    free(device);
}

static int compiles_left(const struct rt_device *base)
{
    const struct sim_device *device = (const struct sim_device *)base;
    return device->options.exact ? -1 : RT_MAX_COMPILES - device->compile_count;
}

static enum anert_status over_budget(enum anert_status status, enum ir_rule rule,
                                     struct ir_error *err)
{
    const struct ir_rule_info *info = &ir_rule_table[rule];
    return rt_fail(err, status, "the engine's budget is spent [%s]. %s Fix: %s", info->name,
                   info->statement, info->fix);
}

static enum anert_status check_rules(const struct sim_device *device,
                                     const struct rt_source *source, struct ir_error *err)
{
    if (device->compile_count >= RT_MAX_COMPILES &&
        ir_target_obeys(source->target, IR_RULE_COMPILE_BUDGET))
        return over_budget(ANERT_COMPILE_BUDGET, IR_RULE_COMPILE_BUDGET, err);
    /* This comes second, or a program would be evicted that could not be compiled again. */
    if (device->loaded_count >= RT_MAX_LOADED &&
        ir_target_obeys(source->target, IR_RULE_LOAD_BUDGET))
        return over_budget(ANERT_PROGRAM_BUDGET, IR_RULE_LOAD_BUDGET, err);
    struct ir_diags diags = ir_diags_into_error(err);
    struct mil_check_options options = {source->mixed ? MIL_CHECK_VALIDITY : MIL_CHECK_LOAD,
                                        source->target, .diags = &diags};
    return mil_check_function(source->function, &options) ? ANERT_OK : ANERT_REFUSED;
}

/* The runtime binds by name, as a correct driver must. One that does not deserves a word. */
static void warn_of_port_order(const struct sim_device *device, const struct rt_source *source)
{
    if (!device->options.warn || !ir_target_obeys(source->target, IR_RULE_PORT_ORDER))
        return;
    for (size_t i = 1; i < source->input_count + source->output_count; i++) {
        const char *first = source->ports[i - 1].name, *second = source->ports[i].name;
        if (i == source->input_count || strcmp(first, second) <= 0)
            continue;
        struct ir_error warning;
        ir_error_set(&warning,
                     "function '%s' declares '%s' before '%s', but the engine binds surfaces in "
                     "sorted order, and so does this run [port-order]",
                     source->function->name, first, second);
        device->options.warn(device->options.user, warning.message);
        return;
    }
}

static bool copy_weight(struct sim_program *program, const struct rt_source *source,
                        const struct mil_weight *weight, struct ir_error *err)
{
    const struct ir_type *type = weight->op->type;
    struct ir_tensor *copy = &program->ops[weight->op->id].weight;
    const void *data;
    if (!rt_find_weight(source, weight, &data, err) ||
        !ir_tensor_create(copy, type, ir_storage_of(type->dtype), err))
        return false;
    memcpy(copy->data, data, ir_tensor_bytes(copy));
    if (program->arithmetic.engine && type->dtype == IR_F16)
        ir_engine_admit(copy->data, ir_tensor_count(copy));
    return true;
}

/* These two are worked out by way of exp, with no guard against its overflow [softplus-range]. */
static float cliff_of(const struct mil_statement *statement)
{
    if (statement->opcode == MIL_SOFTPLUS)
        return 10.4F;
    return statement->opcode == MIL_REDUCE_LOG_SUM_EXP ? 11.09F : 0;
}

static void index_ops(struct sim_program *program, const struct mil_import *import)
{
    size_t port = 0;
    ir_for_each_op (op, program->graph->sources)
        if (op->opcode == IR_INPUT)
            program->ops[op->id].port = port++;
    ir_for_each_op (op, program->graph->outputs)
        program->ops[op->id].port = port++;
    ir_for_each_op (op, import->body) {
        const struct mil_statement *statement = import->statements[op->id];
        if (!statement)
            continue;
        program->ops[op->id].statement = statement->index;
        program->ops[op->id].is_result = !op->next || import->statements[op->next->id] != statement;
        if (program->arithmetic.engine && program->ops[op->id].is_result &&
            op->type->dtype == IR_F16)
            program->ops[op->id].cliff = cliff_of(statement);
    }
}

/* The reference keeps its floats in fp32 between programs too. */
static struct rt_layout layout_of(const struct ir_type *type, bool exact)
{
    if (!exact)
        return rt_layout_of(type, type->dtype, IR_ROW_ALIGNMENT_BYTES);
    return rt_layout_of(type, type->dtype == IR_F16 ? IR_F32 : type->dtype, 1);
}

static enum anert_status build(struct sim_program *program, const struct rt_source *source,
                               struct ir_error *err)
{
    struct mil_import import;
    if (!rt_import(source, &import, err))
        return ANERT_REFUSED;

    struct ir_graph *graph = program->graph = import.graph;
    if (!rt_resolve_compressed(source, &import, NULL, err))
        return ANERT_INVALID;
    size_t port_count = source->input_count + source->output_count;
    struct rt_layout *layouts = ir_arena_array(&graph->arena, port_count, sizeof *layouts);
    program->ops = ir_arena_array(&graph->arena, graph->op_id_limit, sizeof *program->ops);
    if (!layouts || !program->ops)
        return rt_fail_memory(err);
    for (size_t i = 0; i < port_count; i++)
        layouts[i] = layout_of(&source->ports[i].type, !program->arithmetic.engine);
    program->base = (struct rt_program){layouts, .compiled = true};
    index_ops(program, &import);
    for (size_t i = 0; i < import.weight_count; i++)
        if (!copy_weight(program, source, &import.weights[i], err))
            return ANERT_INVALID;
    return ANERT_OK;
}

static void unload(struct rt_device *device, struct rt_program *base)
{
    struct sim_program *program = (struct sim_program *)base;
    for (uint32_t id = 0; program->ops && id < program->graph->op_id_limit; id++)
        ir_tensor_release(&program->ops[id].weight);
    if (program->graph)
        ir_graph_destroy(program->graph);
    free(program);
    ((struct sim_device *)device)->loaded_count--;
}

static enum anert_status load(struct rt_device *base, const struct rt_source *source,
                              struct rt_program **out_program, struct ir_error *err)
{
    struct sim_device *device = (struct sim_device *)base;
    bool strict = !device->options.exact;
    enum anert_status status = strict ? check_rules(device, source, err) : ANERT_OK;
    if (status != ANERT_OK)
        return status;
    struct sim_program *program = calloc(1, sizeof *program);
    if (!program)
        return rt_fail_memory(err);
    device->loaded_count++;
    if (strict) {
        program->arithmetic = ir_engine_arithmetic(source->target);
        program->mixed = source->mixed;
        warn_of_port_order(device, source);
    }
    status = build(program, source, err);
    if (status != ANERT_OK) {
        unload(base, &program->base);
        return status;
    }
    if (strict && ir_target_obeys(source->target, IR_RULE_COMPILE_BUDGET))
        device->compile_count++;
    *out_program = &program->base;
    return ANERT_OK;
}

const struct rt_backend rt_backend_sim = {
    .name = "sim",
    .copies_weights = true,
    .open = open_device,
    .close = close_device,
    .compiles_left = compiles_left,
    .load = load,
    .unload = unload,
    .run = sim_run,
};
