/* The composite products in terms of conv and matmul, built at the cursor. */
#ifndef PASSES_COMMON_EXPAND_H
#define PASSES_COMMON_EXPAND_H

#include "passes/common/pass.h"

/* What hides a key. A score stays above -32768 or overflows anyway, so its sum with this is finite.
 */
#define PASS_MASKED (-32752.0)

/* Attention takes its queries in tiles once it has this many of them, and as many keys. */
#define PASS_FEWEST_TILED 769

/* With no target in the context, as for a gradient, it leaves any concat to later passes. */
struct ir_op *pass_expand_sdpa(struct pass_context *cx, const struct ir_op *op);

/* A conv of the input spread out with zeros, which every other pass then knows how to make legal.
 * The bias is left to the caller. */
struct ir_op *pass_expand_conv_transpose(struct pass_context *cx, const struct ir_op *op);

#endif
