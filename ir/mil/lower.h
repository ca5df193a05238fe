/* Turns the programs of a graph into MIL functions. */
#ifndef IR_MIL_LOWER_H
#define IR_MIL_LOWER_H

#include "ir/graph.h"
#include "ir/mil/tree.h"
#include "ir/target/target.h"

struct mil_lower_options {
    const struct ir_target *target;
    struct ir_diags *diags;
    /* Finds a place in a blob file for a static value, to be kept in `storage`: that of its own
     * type, f16 for a bool, which blobs cannot hold, or what a compressed weight needs for one of
     * its parts. One value may come several times. `blob` lives as
     * long as the tree, and can be filled in at any time before printing, since a file's name may
     * depend on its contents. Returns false after reporting an error. Leave it NULL for a tree
     * that is only to be checked. */
    bool (*place_blob)(void *user, struct ir_op *value, enum ir_storage storage,
                       struct mil_blob *blob);
    void *user;
};

/* Takes a graph that has its ports, and gives one function for each kernel and host block, in their
 * order. Ports keep their names and the order of their ops. The tree borrows from the graph. NULL
 * after reporting an error. */
struct mil_program *mil_lower(const struct ir_graph *graph,
                              const struct mil_lower_options *options);

/* Whether a program's operand is stored as the parts of a compressed weight. Any other static
 * value is stored whole, however it was derived. */
bool mil_stores_compressed(const struct ir_op *op, const struct ir_target *target, bool in_kernel);

/* Of the parts of a value that is stored so, and of each element of its first operand. */
uint64_t mil_compressed_bytes(const struct ir_op *weight);
int mil_code_bits(const struct ir_op *op);

/* A weight that is both sparse and coded is select(mask, decode(sparse(mask, codes)), 0), where
 * decode is dequantize or palette. Gives that `sparse`, or NULL for any other op. */
const struct ir_op *mil_pruned_codes(const struct ir_op *op);

#endif
