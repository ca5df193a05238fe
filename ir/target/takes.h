/* Which ops the engine runs. */
#ifndef IR_TARGET_TAKES_H
#define IR_TARGET_TAKES_H

#include "ir/graph.h"
#include "ir/target/target.h"

/* Whether an op can stand in a kernel for this chip and route, as it is or as the passes will
 * rewrite it. */
bool ir_target_takes(const struct ir_target *target, const struct ir_op *op);

/* Whether such an op stays whole. This leaves aside the rules that a conv, a matmul, a move or an
 * elementwise op meets by becoming several of its kind. */
bool ir_target_has(const struct ir_target *target, const struct ir_op *op);

/* Whether a pool's windows lie side by side with no padding, so that it is a reduction. */
bool ir_pool_partitions(const struct ir_op *pool);

#endif
