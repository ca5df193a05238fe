/* Tells which static values are stored once, within a graph and across graphs.
 *
 * Two values are the same when they are derived alike: by the same ops, from the same named
 * weights and from equal constants. Weights that merely have equal values stay apart, since either
 * can be replaced later. No weight is looked at, so the keys are the same under any checkpoint. */
#ifndef COMPILER_OUTPUT_KEYS_H
#define COMPILER_OUTPUT_KEYS_H

#include "ir/encoding.h"
#include "ir/graph.h"
#include "ir/support/digest.h"

struct output_derivation {
    struct ir_digest key;
    bool has_weights;
};

/* By op id, for the static ops. The caller frees the array, which is NULL when memory runs out. */
struct output_derivation *output_derivations(const struct ir_graph *graph);

/* The op whose elements are stored for a value: what is stored has no shape, and is converted. */
const struct ir_op *output_stored_op(const struct ir_op *op, enum ir_storage storage);

/* The key of such an op's elements as `dtype`. */
struct ir_digest output_stored_key(const struct output_derivation *derivations,
                                   const struct ir_op *op, enum ir_storage storage);

#endif
