/* Reverse-mode differentiation. What it builds is ordinary ops, for the same passes as any other.
 */
#ifndef PASSES_GRAD_GRAD_H
#define PASSES_GRAD_GRAD_H

#include "ir/build.h"

struct grad_request {
    struct ir_op *y, *dy; /* Floats of one type. */
    struct ir_op *const *wrt;
    size_t wrt_count;
    /* Optional: a shell pattern. The gradient of each weight or input that it matches becomes an
     * f32 output named "grad.NAME", worked out in host blocks. */
    const char *weights;
    /* Everything else goes in the builder's region. Without this, each forward program gets a
     * backward one of its own kind, but for the builder's region, which is continued. */
    bool confined;
    /* From the ids of the copies that backward passes have made to the values that they stand for,
     * whose gradient they are part of. It starts empty, and serves every request on one graph. */
    struct ir_map *copies;
};

/* Fills `out` with a gradient for each of `wrt`, zeros where y does not depend on it. The builder's
 * region is the last one, or NULL, and is left anywhere. Failures are
 * reported through the builder, and give poison. Returns how many forward ops it looked at. */
size_t grad_build(struct ir_builder *b, const struct grad_request *request, struct ir_op **out);

/* A scalar repeated to a shape, among the derived weights. */
struct ir_op *grad_fill(const struct ir_builder *b, struct ir_op *scalar,
                        const struct ir_type *shape);

#endif
