/* Gives host blocks the type that they compute in. A host block works in fp32 whatever its types
 * say, and rounds only at a cast and at its edge. Core ML has no such blocks, and goes by the
 * types.
 *
 * Each f16 op becomes an f32 op and a cast back, which the next op looks through. An op that only
 * moves f16 elements rounds nothing, and stays; so a table of embeddings keeps its size. */
#include "compiler/output/package/widen.h"

#include "passes/common/derive.h"

/* The f32 value that this pass has cast to `value`, within the block; or NULL. */
static struct ir_op *unrounded(const struct pass_context *cx, const struct ir_op *value)
{
    bool is_ours = value->id >= cx->first_new_id && value->opcode == IR_CAST &&
                   value->type->dtype == IR_F16 && value->region == cx->b->region;
    return is_ours ? ir_operand(value, 0) : NULL;
}

static struct ir_op *as_f32(struct pass_context *cx, struct ir_op *value)
{
    if (value->type->dtype != IR_F16)
        return value;
    if (unrounded(cx, value))
        return unrounded(cx, value);
    struct ir_op *wide = pass_table_get(&cx->notes, value);
    if (!wide || (wide->region != cx->b->region && !ir_is_static(wide))) {
        wide = pass_derive(cx, ir_cast(cx->b, value, IR_F32));
        pass_table_set(cx, &cx->notes, value, wide);
    }
    return wide;
}

static bool computes(const struct ir_op *op)
{
    return !ir_opcode_is(op->opcode, IR_OP_MOVES) && op->opcode != IR_CAST &&
           op->opcode != IR_GATHER && op->opcode != IR_GATHER_ALONG_AXIS &&
           op->opcode != IR_GATHER_ND;
}

static struct ir_op *widen(struct pass_context *cx, struct ir_op *op)
{
    if (op->region->kind != IR_REGION_HOST || op->id >= cx->first_new_id ||
        ir_opcode_is(op->opcode, IR_OP_PORT))
        return NULL;
    bool needed = false;
    for (int i = 0; i < op->operand_count; i++) {
        const struct ir_op *x = ir_operand(op, i);
        needed |= computes(op) ? x->type->dtype == IR_F16 : unrounded(cx, x) != NULL;
    }
    if (!needed)
        return NULL;
    if (op->opcode == IR_CAST) {
        /* A cast that the source wrote does round, so it must not pass for one of ours. */
        ir_use_set(&op->operands[0], as_f32(cx, ir_operand(op, 0)));
        cx->changed = true;
        return NULL;
    }
    struct ir_op **operands = pass_alloc_ops(cx, (size_t)op->operand_count);
    for (int i = 0; operands && i < op->operand_count; i++)
        operands[i] = as_f32(cx, ir_operand(op, i));
    return operands ? ir_cast(cx->b, ir_build_like(cx->b, op, operands), op->type->dtype) : NULL;
}

const struct pass package_widen_host = {
    .name = "widen-host",
    .summary = "Makes host blocks say that they compute in f32.",
    .required = true,
    .rewrite = widen,
};
