/* Makes every program something that a MIL function can say: each crossing value has a port, and
 * each output port has an op of its own that computes. The engine's compiler crashes on a body
 * that only hands on or reshapes a parameter. */
#include "passes/common/ports.h"
#include "passes/pass.h"

static bool only_restates_an_input(const struct ir_op *value)
{
    while (value->opcode == IR_RESHAPE)
        value = ir_operand(value, 0);
    return value->opcode == IR_PORT_IN;
}

/* Ports that share a value get a chain of copies, as equal copies would be merged again. */
static void separate_outputs(struct pass_context *cx, struct ir_region *program)
{
    struct ir_op *first_port = program->last;
    while (first_port->prev && first_port->prev->opcode == IR_PORT_OUT)
        first_port = first_port->prev;
    for (struct ir_op *port = first_port; port; port = port->next) {
        struct ir_op *value = ir_operand(port, 0), *latest = pass_table_get(&cx->notes, value);
        if (latest || only_restates_an_input(value)) {
            ir_build_before(cx->b, first_port);
            cx->b->loc = port->loc;
            ir_use_set(&port->operands[0], pass_copy(cx, latest ? latest : value));
            cx->changed = true;
        }
        pass_table_set(cx, &cx->notes, value, ir_operand(port, 0));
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
