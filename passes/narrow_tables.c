/* Stores an f32 table as f16 where kernels alone read what is looked up in it. They round each row
 * as it enters, and rounding the table first gives the same rows from half of the bytes. */
#include "passes/common/derive.h"
#include "passes/pass.h"

static bool is_rounded_by_every_reader(const struct ir_op *rows)
{
    ir_for_each_use (use, rows)
        if (use->user->opcode != IR_CAST || use->user->type->dtype != IR_F16 ||
            !pass_in_kernel(use->user) || pass_feeds_port(use->user))
            return false;
    return rows->uses != NULL;
}

/* Only a named weight is large, and only one that no other program reads would not be stored twice.
 */
static bool is_table_of(const struct ir_op *table, const struct ir_op *gather)
{
    ir_for_each_use (use, table)
        if (use->user != gather && !ir_is_static(use->user))
            return false;
    return table->opcode == IR_WEIGHT && table->type->dtype == IR_F32;
}

static struct ir_op *narrow_table(struct pass_context *cx, struct ir_op *op)
{
    if (op->opcode != IR_GATHER || op->region->kind != IR_REGION_HOST ||
        !is_rounded_by_every_reader(op) || !is_table_of(ir_operand(op, 0), op))
        return NULL;
    pass_remark(cx, op->loc, "the table is stored as f16, to which its rows are rounded anyway");
    struct ir_op *table = pass_derive(cx, ir_cast(cx->b, ir_operand(op, 0), IR_F16));
    struct ir_op *rows = ir_build_like(cx->b, op, (struct ir_op *[]){table, ir_operand(op, 1)});
    ir_for_each_use (use, op) {
        ir_replace(use->user, rows);
        ir_op_erase(use->user);
    }
    return rows;
}

const struct pass pass_narrow_tables = {
    "narrow-tables", "Stores as f16 the f32 tables whose rows go straight to kernels.",
    .rewrite = narrow_table, .triggers = PASS_TRIGGERS(IR_GATHER)};
