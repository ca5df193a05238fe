/* Turns one MIL function into a graph, checking each declared type. Its inputs must have static
 * shapes, which ir/mil/shapes.h can give them. */
#ifndef IR_MIL_IMPORT_H
#define IR_MIL_IMPORT_H

#include "ir/graph.h"
#include "ir/mil/tree.h"

/* Gives the data of a blob, which must hold exactly `type`, or NULL there if its file is absent.
 * The data need not be aligned, and must last until the call that asked for it returns. */
struct mil_blob_reader {
    bool (*read)(void *user, const struct mil_blob *blob, const struct mil_type *type,
                 const void **out_data, struct ir_error *err);
    void *user;
};

struct mil_import_options {
    struct ir_diags *diags;
    /* Used only for constants whose values the import needs, and for compressed ones. */
    struct mil_blob_reader blobs;
    /* Where the file is absent, such a constant becomes a `weight` that `weights` does not list. */
    bool allow_absent_blobs;
    /* For a graph that is yet to be compiled: a gather by a few runs of ids becomes slices. */
    bool gathers_by_slices;
};

/* A BLOBFILE of fp16, fp32 or int32, or the codes of a compressed constant. It is not read: a
 * `weight` op with the constant's name and type stands for it. */
struct mil_weight {
    struct ir_op *op;
    const struct mil_value *value;
    enum ir_storage storage; /* Of the op's elements, which `value` may have packed into bytes. */
};

/* The weight that a parameter of a compressed constant becomes, if it holds codes or a mask. */
struct mil_codes {
    const char *name; /* Such as "w.indices". */
    struct ir_type type;
    enum ir_storage storage;
};

bool mil_find_codes(struct ir_arena *arena, const struct mil_statement *statement,
                    const char *parameter, struct mil_codes *out);

/* Whether a variable is such a constant, and the name of its weight. A value that is written in
 * place is named after its statement. The name is NULL when memory runs out. */
bool mil_is_weight(const struct mil_var *var, struct ir_type *out_type);
const char *mil_weight_name(struct ir_arena *arena, const struct mil_statement *statement,
                            const struct mil_var *var);

/* The graph has an `input` for each parameter and an `output` for each result, in their order and
 * with their names; then an `output` for each state, with that input's name. It has all its other
 * ops in one region: a host block if the function is `on_host`, else a kernel; but
 * compressed constants are among the derived weights. Each statement that
 * anec writes becomes one op, of the same name and location. The graph borrows the source alone;
 * the rest of this borrows from the tree. */
struct mil_import {
    struct ir_graph *graph;
    struct ir_region *body;
    struct mil_weight *weights;
    size_t weight_count;
    const struct mil_statement **statements; /* By op id; NULL for inputs and outputs. */
};

/* False after reporting errors, with nothing to free. Otherwise the graph owns the arrays, and
 * the caller destroys the graph. */
bool mil_import(const struct mil_function *function, const struct mil_import_options *options,
                struct mil_import *out_import);

/* Imports for the sake of the type rules alone, and tells `fault` of each statement that breaks
 * one. What cannot be imported is taken at its declared type. False when memory runs out. */
bool mil_check_types(const struct mil_function *function,
                     void (*fault)(void *user, struct ir_loc loc, const char *message), void *user);

#endif
