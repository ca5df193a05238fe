/* A derived value as the parts of a compressed weight:
 *
 *     (codes - offset) * factors...        or        table[codes] * factors...
 *
 * An offset or a factor has the value's rank, and each of its elements serves an equal block. What
 * the passes have done to a compressed weight can mostly be done to its parts instead. */
#ifndef PASSES_COMPRESS_PARTS_H
#define PASSES_COMPRESS_PARTS_H

#include "ir/build.h"

#define COMPRESS_MAX_FACTORS 6

struct compress_parts {
    enum ir_opcode
        kind; /* dequantize, palette, or sparse, whose codes are the floats themselves. */
    union ir_attrs attrs;
    struct ir_op *codes;
    struct ir_op *table, *offset, *mask;         /* Each may be NULL. */
    int64_t marked;                              /* By the mask. Elsewhere the value is 0. */
    struct ir_op *factors[COMPRESS_MAX_FACTORS]; /* In f32. The first is dequantize's own scale. */
    int factor_count;
};

/* The parts of a derived op, given those of its operands, which are NULL where there are none. The
 * builder must be among the derived weights. False if the op has to see the weight expanded. */
bool compress_parts_of(struct ir_builder *b, struct ir_op *op,
                       const struct compress_parts *const *operands, struct compress_parts *out);

/* The same numbers for smaller blocks: `count` along an axis, which is a multiple of the present.
 */
struct ir_op *compress_refine(struct ir_builder *b, struct ir_op *blocks, int axis, int64_t count);

/* The product of two factors, either of which may be NULL. */
struct ir_op *compress_multiply(struct ir_builder *b, struct ir_op *x, struct ir_op *y);

/* Whether a factor is the same along every axis but one. That may be no axis. */
bool compress_varies_only_along(const struct ir_op *factor, int axis);

#endif
