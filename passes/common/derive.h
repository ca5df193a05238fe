/* Doing work ahead of time: on constants now, and on weights when they are bound. */
#ifndef PASSES_COMMON_DERIVE_H
#define PASSES_COMMON_DERIVE_H

#include "passes/common/pass.h"

/* The constant that an op on constants gives. NULL if it is large, is not finite, or would
 * lose precision that the op keeps. */
struct ir_op *pass_fold(struct pass_context *cx, struct ir_op *op);

bool pass_reads_only_statics(const struct ir_op *op);

/* Whether the result is so much larger than its operands that storing costs more than computing. */
bool pass_grows_too_much(const struct ir_op *op);

/* Moves an op that reads only static values among the derived weights. */
void pass_move_to_weights(struct pass_context *cx, struct ir_op *op);

/* For an op that was just built: a constant or a derived weight in its place where its operands
 * allow that, else the op. */
struct ir_op *pass_derive(struct pass_context *cx, struct ir_op *op);

/* Whether a value is static, or a few ops in kernels away from being so; pass_hoist then moves
 * those ops among the derived weights. */
bool pass_can_hoist(const struct ir_op *value);
void pass_hoist(struct pass_context *cx, struct ir_op *value);

/* A vector as a tensor of `rank` axes that lies along `axis`, ready to broadcast. */
struct ir_op *pass_along_axis(struct pass_context *cx, struct ir_op *vector, int rank, int axis);

#endif
