/* A MIL function is one program, but the engine cannot run all that it may hold. The statements
 * that it cannot run go to host blocks, and the runs between them become kernels. A statement is
 * kept whole, since the ops that spell out one like `round` need the host's precision. */
#include "compiler/frontend/mil/file.h"

/* The ops of one statement, which are neighbours. */
struct run {
    struct ir_op *first, *end;
};

/* The engine has no integers, and a bool cannot pass from one kernel to another. */
static bool needs_host(struct run run, const struct ir_region *kernel)
{
    for (const struct ir_op *op = run.first; op != run.end; op = op->next) {
        if (ir_opcode_is(op->opcode, IR_OP_HOST_ONLY) || op->type->dtype == IR_I32)
            return true;
        for (int i = 0; i < op->operand_count && op->opcode != IR_CAST; i++) {
            const struct ir_op *x = ir_operand(op, i);
            bool near = x->region == op->region || x->region == kernel || ir_is_static(x);
            if (x->type->dtype == IR_I32 || (x->type->dtype == IR_BOOL && !near))
                return true;
        }
    }
    return false;
}

static bool reads_only_statics(struct run run)
{
    for (const struct ir_op *op = run.first; op != run.end; op = op->next) {
        for (int i = 0; i < op->operand_count; i++) {
            if (ir_operand(op, i)->region != op->region && !ir_is_static(ir_operand(op, i)))
                return false;
        }
    }
    return true;
}

/* Empties the body from the front, so an operand that is still in it is of the same statement. */
void foreign_place_ops(const struct mil_import *import)
{
    struct ir_graph *graph = import->graph;
    struct ir_region *body = import->body, *current = NULL;
    while (body->first) {
        struct run run = {body->first, body->first->next};
        while (run.end && import->statements[run.end->id] == import->statements[run.first->id])
            run.end = run.end->next;

        bool on_host =
            needs_host(run, current && current->kind == IR_REGION_KERNEL ? current : NULL);
        bool derived = on_host && reads_only_statics(run);
        enum ir_region_kind kind = on_host ? IR_REGION_HOST : IR_REGION_KERNEL;
        if (!derived && (!current || current->kind != kind)) {
            current = ir_region_create(graph, kind, on_host ? "host" : body->name, body);
            if (!current)
                return;
            current->loc = run.first->loc;
        }
        while (body->first != run.end)
            ir_op_move(body->first, derived ? graph->derived : current, NULL);
    }
    ir_region_erase(body);
}
