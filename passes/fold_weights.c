/* Moves ops that read only weights and constants out of the programs, so that they run once,
 * when the weights are bound. No value is looked at: the manifest records the expression. */
#include "passes/common/derive.h"
#include "passes/pass.h"

static bool is_read_elsewhere(const struct ir_op *op)
{
    ir_for_each_use (use, op)
        if (use->user->region != op->region)
            return true;
    return false;
}

static bool should_move(const struct ir_op *op)
{
    if (!pass_reads_only_statics(op) || pass_feeds_port(op))
        return false;
    /* A host block holds f16 results in fp32, and a blob would round them. */
    if (op->region->kind == IR_REGION_HOST && op->type->dtype == IR_F16 &&
        !ir_opcode_is(op->opcode, IR_OP_MOVES) && op->opcode != IR_CAST)
        return false;
    if (is_read_elsewhere(op))
        return true;
    return op->opcode != IR_TRANSPOSE && !pass_grows_too_much(op); /* Transposes are wot-fuse's. */
}

static bool takes_no_input(const struct ir_region *kernel)
{
    ir_for_each_op (op, kernel) {
        if (ir_opcode_is(op->opcode, IR_OP_PORT))
            return false;
        for (int i = 0; i < op->operand_count; i++)
            if (ir_operand(op, i)->region != kernel && !ir_is_static(ir_operand(op, i)))
                return false;
    }
    return true;
}

static void run(struct pass_context *cx)
{
    ir_for_each_region (region, cx->graph) {
        if (!ir_region_is_program(region))
            continue;
        bool all = region->kind == IR_REGION_KERNEL && takes_no_input(region);
        ir_for_each_op (op, region)
            if (all || should_move(op))
                pass_move_to_weights(cx, op);
    }
}

const struct pass pass_fold_weights = {
    "fold-weights", "Makes ops on weights and constants alone part of binding the weights.",
    .required = true, .run = run, .triggers = PASS_TRIGGERS(IR_WEIGHT, IR_CONST, IR_RANGE)};
