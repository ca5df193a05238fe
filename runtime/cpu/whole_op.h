/* Ops that run whole, and fuse with nothing. Most run in the evaluator, on the machine's threads.
 */
#ifndef RUNTIME_CPU_WHOLE_OP_H
#define RUNTIME_CPU_WHOLE_OP_H

#include "runtime/cpu/build.h"

/* What a plan keeps of such an op. */
struct cpu_whole_op {
    struct ir_op *op; /* In no graph, and with no operands but their count. */
    struct ir_type operand_types[IR_MAX_NAMED_OPERANDS];
};

/* NULL when memory runs out. */
const struct cpu_whole_op *cpu_keep_op(struct cpu_builder *b, const struct ir_op *op);

struct cpu_view cpu_lower_whole(struct cpu_builder *b, const struct ir_op *op);

/* Fails as ir_eval_op does. */
bool cpu_whole_op_run(struct cpu_node *node, const struct cpu_frame *frame, struct ir_error *err);

#endif
