/* The state of reading a package's program into a tree. */
#ifndef IR_MIL_PACKAGE_READER_H
#define IR_MIL_PACKAGE_READER_H

#include "ir/mil/package/codec.h"

enum { PACKAGE_MAX_DEPTH = 32 }; /* Of blocks within blocks, and of types within types. */

/* What a name meant outside the block that has taken it. */
struct package_shadow {
    const char *name;
    struct mil_var *outer;
};

struct package_reader {
    struct package_codec codec;
    const char *path;
    struct ir_arena *tree;
    struct ir_arena model;                          /* The outer messages. */
    struct ir_arena scratch[PACKAGE_MAX_DEPTH + 1]; /* By depth: the operation at hand. */
    int depth;
    size_t number_count;
    struct ir_map opcodes, scope, features;
    IR_VEC(struct package_shadow) shadows;
    struct mil_function *function;
    uint32_t block_first_id;
    Coreml__Operation *classify; /* Of the function at hand, in `model`; or NULL. */
    size_t label_count;
};

/* read_value.c. Both take NULL, as an error. */
const struct mil_type *package_read_type(struct package_reader *r, const Coreml__Type *type);
const struct mil_value *package_read_value(struct package_reader *r, const Coreml__Value *value);

/* read_function.c */
struct mil_function *package_read_function(struct package_reader *r,
                                           const Coreml__FunctionEntry *entry);

#endif
