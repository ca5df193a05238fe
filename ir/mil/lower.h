/* Turns the programs of a graph into MIL functions. */
#ifndef IR_MIL_LOWER_H
#define IR_MIL_LOWER_H

#include "ir/graph.h"
#include "ir/mil/tree.h"
#include "ir/target/target.h"

struct mil_lower_options {
    const struct ir_target *target;
    struct ir_diags *diags;
    /* Finds a place in a blob file for a static value, to be stored as `dtype`: its own type, but
     * f16 for bool, which blobs cannot hold. One value may come several times. `blob` lives as
     * long as the tree, and can be filled in at any time before printing, since a file's name may
     * depend on its contents. Returns false after reporting an error. Leave it NULL for a tree
     * that is only to be checked. */
    bool (*place_blob)(void *user, struct ir_op *value, enum ir_dtype dtype, struct mil_blob *blob);
    void *user;
};

/* Takes a graph after pass_prepare_for_emission, and gives one function for each kernel and host
 * block, in their order. Ports keep their names and the order of their ops. The tree borrows from
 * the graph. NULL after reporting an error. */
struct mil_program *mil_lower(const struct ir_graph *graph,
                              const struct mil_lower_options *options);

#endif
