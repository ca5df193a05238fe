/* Evaluates a whole graph, holding as few values as its order allows. */
#include "ir/eval/eval.h"
#include "ir/support/vec.h"

#include <stdlib.h>

struct slot {
    struct ir_tensor value;
    uint32_t uses_left;
    bool done;
};

struct walk {
    const struct ir_evaluation *evaluation;
    struct ir_error *err;
    struct slot *slots; /* By op id. */
    IR_VEC(struct ir_tensor) operands;
    IR_VEC(const struct ir_op *) pending;
};

/* Whether an op gives f16 from no f32. */
static bool is_all_f16(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (ir_operand(op, i)->type->dtype == IR_F32)
            return false;
    return op->type->dtype == IR_F16;
}

static bool compute(struct walk *walk, const struct ir_op *op, struct ir_tensor *out)
{
    const struct ir_evaluation *evaluation = walk->evaluation;
    if (op->opcode == IR_INPUT || op->opcode == IR_WEIGHT)
        return evaluation->source ? evaluation->source(evaluation->user, op, out, walk->err)
                                  : ir_fail(walk->err, "the graph's sources have no values");
    struct ir_arithmetic arithmetic = evaluation->arithmetic;
    if (op->region->kind != IR_REGION_KERNEL || ir_opcode_is(op->opcode, IR_OP_PORT))
        arithmetic.engine = false;
    bool stays_off = evaluation->mixed && !is_all_f16(op);
    arithmetic.engine &= !stays_off;
    if (!ir_eval_op(op, walk->operands.items, &arithmetic, out, walk->err))
        return false;
    if (!stays_off || op->type->dtype != IR_F16)
        return true;
    struct ir_tensor exact = *out;
    *out = (struct ir_tensor){0};
    bool ok = ir_tensor_convert(&exact, IR_STORE_F16, out, walk->err);
    ir_tensor_release(&exact);
    return ok;
}

/* Evaluates an op whose operands are ready. */
static bool step(struct walk *walk, const struct ir_op *op)
{
    const struct ir_evaluation *evaluation = walk->evaluation;
    struct slot *slot = &walk->slots[op->id];
    walk->operands.count = 0;
    for (int i = 0; i < op->operand_count; i++)
        if (!ir_vec_push(&walk->operands, walk->slots[ir_operand(op, i)->id].value))
            return ir_fail_memory(walk->err);
    if (!compute(walk, op, &slot->value))
        return false;
    if (evaluation->alter && !evaluation->alter(evaluation->user, op, &slot->value, walk->err))
        return false;
    if (evaluation->observe &&
        !evaluation->observe(evaluation->user, op, walk->operands.items, &slot->value, walk->err))
        return false;

    slot->done = true;
    for (const struct ir_use *use = op->uses; use; use = use->next)
        slot->uses_left++;
    if (!slot->uses_left)
        ir_tensor_release(&slot->value);
    for (int i = 0; i < op->operand_count; i++) {
        struct slot *operand = &walk->slots[ir_operand(op, i)->id];
        if (--operand->uses_left == 0)
            ir_tensor_release(&operand->value);
    }
    return true;
}

/* Evaluates an op after whatever it still lacks. Chains of derived weights can be long, so the
 * stack is our own. */
static bool demand(struct walk *walk, const struct ir_op *goal)
{
    if (!ir_vec_push(&walk->pending, goal))
        return ir_fail_memory(walk->err);
    while (walk->pending.count) {
        size_t depth = walk->pending.count;
        const struct ir_op *op = walk->pending.items[depth - 1];
        for (int i = op->operand_count - 1; i >= 0; i--)
            if (!walk->slots[ir_operand(op, i)->id].done &&
                !ir_vec_push(&walk->pending, ir_operand(op, i)))
                return ir_fail_memory(walk->err);
        if (walk->pending.count > depth)
            continue;
        walk->pending.count--;
        if (!walk->slots[op->id].done && !step(walk, op))
            return false;
    }
    return true;
}

bool ir_eval_graph(const struct ir_graph *graph, const struct ir_evaluation *evaluation,
                   struct ir_error *err)
{
    struct walk walk = {evaluation, err,
                        .slots = calloc(graph->op_id_limit + 1, sizeof(struct slot))};
    if (!walk.slots)
        return ir_fail_memory(err);
    bool ok = true;
    for (const struct ir_region *region = graph->derived->next; ok && region; region = region->next)
        for (const struct ir_op *op = region->first; ok && op; op = op->next)
            ok = demand(&walk, op);
    for (uint32_t id = 0; id < graph->op_id_limit; id++)
        ir_tensor_release(&walk.slots[id].value);
    free(walk.slots);
    free(walk.operands.items);
    free(walk.pending.items);
    return ok;
}
