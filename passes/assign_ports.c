/* Makes every program something that a MIL function can say: each crossing value has a port, and
 * each output port has an op of its own that computes. The engine's compiler crashes on a body
 * that only hands on or reshapes a parameter, and an output that another op reads has come out as
 * NaN. */
#include "passes/common/ports.h"
#include "passes/pass.h"

static bool only_restates_an_input(const struct ir_op *value)
{
    while (value->opcode == IR_RESHAPE)
        value = ir_operand(value, 0);
    return value->opcode == IR_PORT_IN;
}

/* shared-output is about a kernel's own ops. MIL itself cannot return one value twice. */
static bool needs_copy(struct pass_context *cx, const struct ir_op *port)
{
    struct ir_op *value = ir_operand(port, 0);
    if (pass_table_get(&cx->notes, value) || only_restates_an_input(value))
        return true;
    return pass_in_kernel(port) && !ir_has_one_use(value) && pass_obeys(cx, IR_RULE_SHARED_OUTPUT);
}

static void separate_outputs(struct pass_context *cx, struct ir_region *program)
{
    struct ir_op *first_port = pass_first_port_out(program);
    for (struct ir_op *port = first_port; port; port = port->next) {
        struct ir_op *value = ir_operand(port, 0);
        if (needs_copy(cx, port)) {
            ir_build_before(cx->b, first_port);
            cx->b->loc = port->loc;
            ir_use_set(&port->operands[0], pass_copy(cx, value));
            cx->changed = true;
        }
        pass_table_set(cx, &cx->notes, value, value);
    }
}

static void run(struct pass_context *cx)
{
    pass_open_ports(cx);
    cx->notes = (struct pass_table){0};
    ir_for_each_region (region, cx->graph)
        if (pass_has_ports(region))
            separate_outputs(cx, region);
}

const struct pass pass_assign_ports = {
    "assign-ports", "Gives a port to each value that enters or leaves a program.", .required = true,
    .run = run};
