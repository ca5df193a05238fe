/* Stores a weight that is used transposed in that form, and merges a kernel that only applies
 * such a weight into the kernel that reads it.
 *
 * A backward pass multiplies by the transpose of every forward weight. Written kernel by kernel,
 * the product with Wo^T at the head of attention's backward pass is a whole dispatch for one
 * conv. The transpose becomes a derived weight, so it follows the weight when that is replaced. */
#include "passes/common/derive.h"
#include "passes/common/merge.h"
#include "passes/pass.h"

static void fold_transpose(struct pass_context *cx, struct ir_op *op)
{
    if (!pass_can_hoist(op))
        return;
    pass_remark(cx, op->loc, "the transposed weight is stored transposed");
    pass_hoist(cx, op);
}

/* The same for a transpose that is a flag of matmul. */
static struct ir_op *fold_flags(struct pass_context *cx, struct ir_op *op)
{
    struct ir_op *operands[] = {ir_operand(op, 0), ir_operand(op, 1)};
    bool flags[] = {op->attrs->matmul.transpose_x, op->attrs->matmul.transpose_y}, any = false;
    for (int i = 0; i < 2; i++) {
        if (!flags[i] || !pass_can_hoist(operands[i]))
            continue;
        pass_remark(cx, op->loc, "the transposed weight is stored transposed");
        pass_hoist(cx, operands[i]);
        operands[i] = pass_derive(cx, ir_swap_axes(cx->b, operands[i], -2, -1));
        flags[i] = false;
        any = true;
    }
    return any ? ir_matmul(cx->b, operands[0], operands[1], flags[0], flags[1]) : NULL;
}

static struct ir_op *fold(struct pass_context *cx, struct ir_op *op)
{
    if (!pass_in_kernel(op) || pass_has_ports(op->region))
        return NULL;
    if (op->opcode == IR_TRANSPOSE)
        fold_transpose(cx, op);
    return op->opcode == IR_MATMUL ? fold_flags(cx, op) : NULL;
}

static bool is_transposed_weight(const struct ir_op *value)
{
    if (!pass_can_hoist(value))
        return false;
    while (value->opcode == IR_RESHAPE || value->opcode == IR_SLICE || value->opcode == IR_CAST)
        value = ir_operand(value, 0);
    return value->opcode == IR_TRANSPOSE;
}

static bool is_transposed_projection(const struct ir_op *op)
{
    if (op->opcode == IR_MATMUL && is_transposed_weight(ir_operand(op, 0)))
        return true;
    return (op->opcode == IR_CONV || op->opcode == IR_MATMUL || op->opcode == IR_LINEAR) &&
           is_transposed_weight(ir_operand(op, 1));
}

static void run(struct pass_context *cx)
{
    pass_rewrite(cx, fold);
    pass_merge_lone_kernels(cx, is_transposed_projection, "the transposed projection");
}

const struct pass pass_wot_fuse = {
    "wot-fuse", "Stores transposed weights transposed, and merges kernels that only apply one.",
    .run = run, .triggers = PASS_TRIGGERS(IR_TRANSPOSE, IR_MATMUL)};
