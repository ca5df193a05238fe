/* The merged ops run later than they did, but before anything that reads them; and ops have no
 * effects, so the move changes no value. */
#include "passes/common/merge.h"

#include "passes/common/derive.h"

static struct ir_op *lone_op(const struct ir_region *kernel,
                             bool (*is_of_kind)(const struct ir_op *op))
{
    struct ir_op *found = NULL;
    ir_for_each_op (op, kernel) {
        if (!found && is_of_kind(op))
            found = op;
        else if (!ir_dtype_is_float(op->type->dtype) ||
                 !(ir_opcode_is(op->opcode, IR_OP_MOVES) || op->opcode == IR_CAST ||
                   pass_can_hoist(op)))
            return NULL;
    }
    return found;
}

/* NULL if a reader has its ports already. */
static struct ir_region *first_reader(const struct ir_graph *graph, const struct ir_region *kernel,
                                      const uint32_t *positions)
{
    struct ir_region *first = graph->outputs;
    ir_for_each_op (op, kernel) {
        ir_for_each_use (use, op) {
            struct ir_region *reader = use->user->region;
            if (use->user->opcode == IR_PORT_IN)
                return NULL;
            if (reader != kernel && positions[reader->id] < positions[first->id])
                first = reader;
        }
    }
    return first;
}

void pass_merge_lone_kernels(struct pass_context *cx, bool (*is_of_kind)(const struct ir_op *op),
                             const char *what)
{
    uint32_t *positions = pass_alloc(cx, cx->graph->region_id_limit, sizeof *positions), count = 0;
    if (!positions)
        return;
    ir_for_each_region (region, cx->graph)
        positions[region->id] = count++;

    /* From the back, so that each kernel is judged before another has been merged into it. */
    for (struct ir_region *kernel = cx->graph->outputs; kernel; kernel = kernel->prev) {
        struct ir_op *op = kernel->kind == IR_REGION_KERNEL ? lone_op(kernel, is_of_kind) : NULL;
        struct ir_region *reader = op ? first_reader(cx->graph, kernel, positions) : NULL;
        if (!reader || reader == cx->graph->outputs)
            continue;
        if (reader->kind != IR_REGION_KERNEL) {
            pass_remark(cx, op->loc, "%s stays a kernel of its own: %s reads it first", what,
                        reader->kind == IR_REGION_HOST ? "a host block" : "the runtime");
            continue;
        }
        pass_remark(cx, op->loc, "%s is moved into the kernel that reads it", what);
        ir_for_each_op_reverse (moved, kernel)
            ir_op_move(moved, reader, reader->first);
        cx->changed = true;
    }
}
