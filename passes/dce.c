/* Removes the ops that no output depends on. Inputs stay, as they are the caller's signature. */
#include "passes/pass.h"

static void run(struct pass_context *cx)
{
    for (struct ir_region *region = cx->graph->outputs->prev; region; region = region->prev) {
        ir_for_each_op_reverse (op, region) {
            if (!op->uses && op->opcode != IR_INPUT) {
                ir_op_erase(op);
                cx->changed = true;
            }
        }
    }
}

const struct pass pass_dce = {"dce", "Removes ops that no output depends on.", .required = true,
                              .run = run};
