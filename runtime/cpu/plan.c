#include "runtime/cpu/plan.h"

#include "runtime/cpu/attention.h"
#include "runtime/cpu/expand.h"
#include "runtime/cpu/lookup.h"
#include "runtime/cpu/lower.h"
#include "runtime/cpu/prefetch.h"
#include "runtime/cpu/recurrent.h"
#include "runtime/cpu/steps.h"
#include "runtime/cpu/whole_op.h"

#include <stdlib.h>

static struct cpu_view bind_port(struct cpu_node *node, const struct cpu_binding *binding)
{
    node->port = binding->port;
    node->dtype = binding->dtype;
    return cpu_view_of(node);
}

/* A node that does not fuse can lie in an fp32 port. Otherwise the output is a copy, which
 * is made next to what computes the value so that the two fuse. */
static void bind_output(struct cpu_builder *b, struct cpu_view value,
                        const struct cpu_binding *binding)
{
    struct cpu_node *node = value.node;
    struct cpu_view whole = value;
    bool in_place = binding->dtype == IR_F32 && node->port == CPU_NONE &&
                    (node->kind == CPU_NODE_CONCAT || node->kind == CPU_NODE_SCATTER) &&
                    cpu_shape_count(&value.dims) == cpu_shape_count(&node->dims) &&
                    cpu_view_reshape(&whole, node->dims) && cpu_view_is_plain(&whole);
    bind_port(in_place ? node : cpu_unary(b, CPU_COPY, value).node, binding);
}

static bool lower_op(struct cpu_builder *b, const struct ir_op *op,
                     const struct cpu_binding *bindings, struct ir_error *err)
{
    struct cpu_view *value = &b->values[op->id];
    if (bindings[op->id].compressed)
        *value = cpu_lower_compressed(b, cpu_shape_of(op), bindings[op->id].compressed);
    else if (op->opcode == IR_INPUT)
        *value = bind_port(cpu_node_create(b, CPU_NODE_SOURCE, cpu_shape_of(op), NULL, 0),
                           &bindings[op->id]);
    else if (op->opcode == IR_WEIGHT)
        *value = cpu_lower_data(b, op->type, bindings[op->id].data, true);
    else
        *value = cpu_lower(b, op);
    if (!value->node)
        return ir_fail(err, "the cpu back end cannot run '%s'", ir_op_table[op->opcode].name);

    ir_for_each_use (use, op)
        if (use->user->opcode == IR_OUTPUT)
            bind_output(b, *value, &bindings[use->user->id]);
    return true;
}

static bool lower_graph(struct cpu_builder *b, const struct ir_graph *graph,
                        const struct cpu_binding *bindings, struct ir_error *err)
{
    ir_for_each_region (region, graph)
        ir_for_each_op (op, region)
            if (op->opcode != IR_OUTPUT && !lower_op(b, op, bindings, err))
                return false;
    return true;
}

static bool reserve(struct cpu_plan *plan, struct cpu_machine *machine)
{
    for (const struct cpu_step *step = plan->steps; step; step = step->next) {
        if (step->loop && !cpu_fused_loop_reserve(machine, step->loop))
            return false;
        if (step->node && step->node->kind == CPU_NODE_RECURRENT &&
            !cpu_recurrent_reserve(machine, step->node))
            return false;
        if (step->node && step->node->kind == CPU_NODE_ATTENTION &&
            !cpu_attention_reserve(machine, step->node))
            return false;
    }
    return cpu_reserve(machine, CPU_AREA_VALUES, cpu_place(&plan->arena, plan->steps));
}

bool cpu_plan_init(struct cpu_plan *plan, struct cpu_machine *machine, const struct ir_graph *graph,
                   const struct cpu_binding *bindings, struct ir_error *err)
{
    *plan = (struct cpu_plan){0};
    struct ir_arena *arena = &plan->arena;
    struct cpu_builder b = {.arena = arena,
                            .stand_in = ir_arena_alloc(arena, sizeof *b.stand_in),
                            .values = calloc(graph->op_id_limit, sizeof *b.values)};
    arena->failed |= !b.values;
    bool lowered = !arena->failed && lower_graph(&b, graph, bindings, err);
    free(b.values);
    if (lowered)
        cpu_route_compressed(&b);
    if (lowered && !arena->failed)
        plan->steps = cpu_fuse(arena, b.last);
    if (lowered && !arena->failed && !reserve(plan, machine))
        arena->failed = true;
    if (!arena->failed)
        cpu_prefetch_plan(arena, plan->steps);
    return arena->failed ? ir_fail_memory(err) : lowered;
}

void cpu_plan_fini(struct cpu_plan *plan)
{
    ir_arena_fini(&plan->arena);
    plan->steps = NULL;
}

bool cpu_plan_run(const struct cpu_plan *plan, struct cpu_machine *machine, void *const *ports,
                  struct ir_error *err)
{
    struct cpu_frame frame = {machine, ports};
    for (const struct cpu_step *step = plan->steps; step; step = step->next) {
        cpu_prefetch_for(step, machine);
        if (step->loop)
            cpu_fused_loop_run(step->loop, &frame);
        else if (step->node->kind == CPU_NODE_ATTENTION)
            cpu_attention_run(step->node, &frame);
        else if (step->node->kind == CPU_NODE_RECURRENT)
            cpu_recurrent_run(step->node, &frame);
        else if (step->node->kind == CPU_NODE_EXPAND)
            cpu_expand_run(step->node, &frame);
        else if (step->node->kind == CPU_NODE_OP ? !cpu_whole_op_run(step->node, &frame, err)
                                                 : !cpu_lookup_run(step->node, &frame, err))
            return false;
    }
    return true;
}
