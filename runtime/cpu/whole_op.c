#include "runtime/cpu/whole_op.h"

#include "ir/eval/eval.h"
#include "runtime/cpu/machine.h"

const struct cpu_whole_op *cpu_keep_op(struct cpu_builder *b, const struct ir_op *op)
{
    struct ir_op copy = {
        .opcode = op->opcode,
        .operand_count = op->operand_count,
        .type = ir_arena_copy(b->arena, op->type, sizeof *op->type),
        .attrs = op->attrs ? ir_arena_copy(b->arena, op->attrs, sizeof *op->attrs) : NULL,
    };
    struct cpu_whole_op whole = {.op = ir_arena_copy(b->arena, &copy, sizeof copy)};
    for (int i = 0; i < op->operand_count; i++)
        whole.operand_types[i] = *ir_operand(op, i)->type;
    return ir_arena_copy(b->arena, &whole, sizeof whole);
}

struct cpu_view cpu_lower_whole(struct cpu_builder *b, const struct ir_op *op)
{
    struct cpu_view inputs[IR_MAX_NAMED_OPERANDS];
    for (int i = 0; i < op->operand_count; i++)
        inputs[i] = cpu_dense(b, cpu_operand(b, op, i));
    struct cpu_node *node =
        cpu_node_create(b, CPU_NODE_OP, cpu_shape_of(op), inputs, op->operand_count);
    node->op = cpu_keep_op(b, op);
    return cpu_view_of(node);
}

/* Among fp32 memory an i32 keeps its bits, and a bool is a float. */
static struct ir_tensor tensor_at(struct cpu_matrix m, const struct ir_type *type)
{
    return ir_tensor_borrow(type, ir_storage_of(type->dtype == IR_I32 ? IR_I32 : m.dtype), m.data);
}

bool cpu_whole_op_run(struct cpu_node *node, const struct cpu_frame *frame, struct ir_error *err)
{
    struct ir_tensor operands[IR_MAX_NAMED_OPERANDS];
    for (int i = 0; i < node->input_count; i++)
        operands[i] =
            tensor_at(cpu_view_matrix(&node->inputs[i], frame, 0), &node->op->operand_types[i]);
    struct cpu_view whole = cpu_view_of(node);
    struct ir_tensor to = tensor_at(cpu_view_matrix(&whole, frame, 0), node->op->op->type);
    return ir_eval_op_on(frame->machine->pool, node->op->op, operands, &to, err);
}
