/* Cuts a kernel that would have too many ports into several, which run in turn [port-count].
 *
 * Ops keep their order. A run of them ends before the op that would give it one input too many, or
 * once it holds as many values for later readers as there may be outputs. */
#include "passes/common/ports.h"
#include "passes/pass.h"

struct tally {
    uint32_t readers_left;            /* Of a value of the kernel. */
    const struct ir_region *input_of; /* The last part that was seen to read it from outside. */
};

static bool needs_port(struct pass_context *cx, const struct ir_op *value,
                       const struct ir_region *part, const struct tally *tallies)
{
    return value->region != part && tallies[value->id].input_of != part &&
           (!ir_is_static(value) || pass_is_weight_input(cx, value));
}

static int new_inputs(struct pass_context *cx, const struct ir_op *op, const struct ir_region *part,
                      const struct tally *tallies)
{
    int count = 0;
    for (int i = 0; i < op->operand_count; i++)
        count += needs_port(cx, ir_operand(op, i), part, tallies);
    return count;
}

static bool has_too_many_ports(struct pass_context *cx, struct ir_region *kernel,
                               struct tally *tallies)
{
    int inputs = 0, outputs = 0;
    ir_for_each_op (op, kernel) {
        for (int i = 0; i < op->operand_count; i++) {
            inputs += needs_port(cx, ir_operand(op, i), kernel, tallies);
            tallies[ir_operand(op, i)->id].input_of = kernel;
        }
        bool leaves = false;
        ir_for_each_use (use, op) {
            leaves |= use->user->region != kernel;
            tallies[op->id].readers_left++;
        }
        outputs += leaves;
    }
    return inputs > IR_MAX_PORTS || outputs > IR_MAX_PORTS;
}

static void admit_bools(struct pass_context *cx, struct ir_op *op)
{
    ir_build_before(cx->b, op);
    for (int i = 0; i < op->operand_count && op->opcode != IR_CAST; i++)
        if (ir_operand(op, i)->type->dtype == IR_BOOL)
            ir_use_set(&op->operands[i], ir_admit_bool(cx->b, ir_operand(op, i)));
}

/* Empties the kernel into new ones ahead of it. */
static void split(struct pass_context *cx, struct ir_region *kernel, struct tally *tallies)
{
    struct ir_region *part = NULL;
    int inputs = 0, live = 0, part_count = 0;
    ir_for_each_op (op, kernel) {
        if (!part || live == IR_MAX_PORTS ||
            inputs + new_inputs(cx, op, part, tallies) > IR_MAX_PORTS) {
            part = ir_region_create(cx->graph, IR_REGION_KERNEL, kernel->name, kernel);
            if (!part)
                return;
            part->loc = kernel->loc;
            inputs = live = 0;
            part_count++;
        }
        for (int i = 0; i < op->operand_count; i++) {
            const struct ir_op *value = ir_operand(op, i);
            inputs += needs_port(cx, value, part, tallies);
            tallies[value->id].input_of = part;
            live -= value->region == part && --tallies[value->id].readers_left == 0;
        }
        ir_op_move(op, part, NULL);
        admit_bools(cx, op);
        live += op->uses != NULL;
    }
    pass_remark(cx, kernel->loc, "the kernel has too many ports, and is cut in %d [port-count]",
                part_count);
    cx->changed = true;
}

/* The ports of a lone program are those of the graph, which are quick to count. */
static bool may_need_many_ports(const struct pass_context *cx)
{
    const struct ir_graph *graph = cx->graph;
    if (graph->derived->next->next != graph->outputs || cx->options->weight_input_count)
        return graph->op_id_limit > IR_MAX_PORTS;
    int count = 0;
    ir_for_each_op (op, graph->sources)
        count += op->opcode == IR_INPUT;
    ir_for_each_op (op, graph->outputs)
        count++;
    return count > IR_MAX_PORTS;
}

static void run(struct pass_context *cx)
{
    if (!pass_obeys(cx, IR_RULE_PORT_COUNT) || !may_need_many_ports(cx))
        return;
    struct tally *tallies = pass_alloc(cx, cx->graph->op_id_limit, sizeof *tallies);
    ir_for_each_region (region, cx->graph)
        if (tallies && region->kind == IR_REGION_KERNEL && !pass_has_ports(region) &&
            has_too_many_ports(cx, region, tallies))
            split(cx, region, tallies);
}

const struct pass pass_split_kernels = {
    "split-kernels", "Cuts a kernel that would have too many ports.", .required = true, .run = run};
