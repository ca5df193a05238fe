#include "passes/common/derive.h"

#include "ir/eval/eval.h"
#include "ir/eval/flops.h"

/* A larger result is derived when the blob is written, and so never sits in a dump. */
enum { MAX_FOLDED_ELEMENTS = 256, MAX_FOLDED_OPERANDS = 8, MAX_HOISTED_OPS = 32 };
enum { MAX_FOLDED_FLOPS = 1 << 16, MAX_GROWTH = 4, SMALL_ELEMENTS = 1 << 16 };

/* Outside kernels an f16 value is held in fp32, so storing it as a constant must not round. */
static bool survives_storage(const struct ir_op *op, const struct ir_tensor *exact,
                             const struct ir_tensor *stored)
{
    if (ir_tensor_find_nonfinite(stored) >= 0 && !ir_opcode_is(op->opcode, IR_OP_MOVES))
        return false;
    for (int64_t i = 0; i < ir_tensor_count(exact) && !pass_in_kernel(op); i++)
        if (ir_tensor_get(exact, i) != ir_tensor_get(stored, i))
            return false;
    return true;
}

struct ir_op *pass_fold(struct pass_context *cx, struct ir_op *op)
{
    if (op->operand_count == 0 || op->operand_count > MAX_FOLDED_OPERANDS)
        return NULL;
    struct ir_tensor operands[MAX_FOLDED_OPERANDS];
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *value = ir_operand(op, i);
        if (value->opcode != IR_CONST)
            return NULL;
        operands[i] = ir_tensor_borrow(value->type, ir_storage_of(value->type->dtype),
                                       value->attrs->constant.data);
    }
    if (ir_type_count(op->type) > MAX_FOLDED_ELEMENTS || ir_op_flops(op) > MAX_FOLDED_FLOPS ||
        ir_opcode_is(op->opcode, IR_OP_PORT))
        return NULL;

    /* An op that fails here fails again when it runs, and is reported then. */
    struct ir_error err;
    struct ir_tensor exact = {0}, stored = {0};
    struct ir_op *constant = NULL;
    if (ir_eval_op(op, operands, NULL, &exact, &err) &&
        ir_tensor_convert(&exact, ir_storage_of(op->type->dtype), &stored, &err) &&
        survives_storage(op, &exact, &stored))
        constant = ir_constant(cx->b, op->type, stored.data);
    ir_tensor_release(&stored);
    ir_tensor_release(&exact);
    return constant;
}

bool pass_reads_only_statics(const struct ir_op *op)
{
    for (int i = 0; i < op->operand_count; i++)
        if (!ir_is_static(ir_operand(op, i)))
            return false;
    return !ir_opcode_is(op->opcode, IR_OP_SOURCE | IR_OP_PORT);
}

bool pass_grows_too_much(const struct ir_op *op)
{
    int64_t read = 0;
    for (int i = 0; i < op->operand_count; i++)
        read += ir_type_count(ir_operand(op, i)->type);
    return ir_type_count(op->type) > MAX_GROWTH * read + SMALL_ELEMENTS;
}

void pass_move_to_weights(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode == IR_CONCAT)
        op->opcode = IR_JOIN; /* The same op, done by the runtime. */
    ir_op_move(op, cx->graph->derived, NULL);
    cx->changed = true;
}

struct ir_op *pass_derive(struct pass_context *cx, struct ir_op *op)
{
    if (op->uses || ir_is_static(op) || !pass_reads_only_statics(op))
        return op;
    struct ir_op *constant = pass_fold(cx, op);
    if (constant) {
        ir_op_erase(op);
        return constant;
    }
    pass_move_to_weights(cx, op);
    return op;
}

static bool can_hoist_within(const struct ir_op *value, int *budget)
{
    if (ir_is_static(value))
        return true;
    if (!value->region || !pass_in_kernel(value) || ir_opcode_is(value->opcode, IR_OP_PORT) ||
        --*budget < 0)
        return false;
    for (int i = 0; i < value->operand_count; i++)
        if (!can_hoist_within(ir_operand(value, i), budget))
            return false;
    return !pass_feeds_port(value);
}

bool pass_can_hoist(const struct ir_op *value)
{
    int budget = MAX_HOISTED_OPS;
    return can_hoist_within(value, &budget);
}

void pass_hoist(struct pass_context *cx, struct ir_op *value)
{
    if (ir_is_static(value))
        return;
    for (int i = 0; i < value->operand_count; i++)
        pass_hoist(cx, ir_operand(value, i));
    pass_move_to_weights(cx, value);
}

struct ir_op *pass_along_axis(struct pass_context *cx, struct ir_op *vector, int rank, int axis)
{
    struct ir_ints shape = {.count = rank};
    for (int i = 0; i < rank; i++)
        shape.at[i] = i == axis ? ir_type_count(vector->type) : 1;
    return pass_derive(cx, ir_reshape(cx->b, vector, shape));
}
