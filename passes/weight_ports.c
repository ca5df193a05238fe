/* Makes the weights that --weight-inputs names reach kernels through ports instead of blobs.
 *
 * The engine fixes a blob's values when it compiles, but a port is a buffer: new weights are then
 * a copy, and kernels that differ only in these weights become one program. What enters is the
 * value that the kernel reads, so transposing and folding still happen when weights are bound. */
#include "passes/common/ports.h"
#include "passes/pass.h"

#include <fnmatch.h>

static void require_a_match(struct pass_context *cx, const char *pattern)
{
    ir_for_each_op (op, cx->graph->sources)
        if (op->opcode == IR_WEIGHT && fnmatch(pattern, op->attrs->weight.name, 0) == 0)
            return;
    ir_report(cx->options->diags, IR_ERROR, cx->graph->loc,
              "no weight that this graph uses matches '%s', which was given for weight inputs",
              pattern);
}

static void run(struct pass_context *cx)
{
    if (cx->options->weight_input_count == 0)
        return;
    for (size_t i = 0; i < cx->options->weight_input_count; i++)
        require_a_match(cx, cx->options->weight_inputs[i]);
    ir_for_each_region (region, cx->graph) {
        if (region->kind != IR_REGION_KERNEL)
            continue;
        ir_for_each_op (op, region)
            for (int i = 0; i < op->operand_count && op->opcode != IR_PORT_IN; i++)
                if (pass_is_weight_input(cx, ir_operand(op, i)))
                    ir_use_set(&op->operands[i], pass_port_in(cx, region, ir_operand(op, i)));
    }
    if (cx->changed) {
        cx->notes = (struct pass_table){0};
        pass_open_ports(cx);
    }
}

const struct pass pass_weight_ports = {"weight-ports",
                                       "Turns the weights that --weight-inputs names into ports.",
                                       .required = true, .run = run};
