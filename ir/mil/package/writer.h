/* The state of writing a tree as a package's model. */
#ifndef IR_MIL_PACKAGE_WRITER_H
#define IR_MIL_PACKAGE_WRITER_H

#include "ir/mil/package/codec.h"

#define PACKAGE_AUTHOR "com.apple.CoreML"
#define PACKAGE_WEIGHTS "weights"
#define PACKAGE_WEIGHT_FILE "weight.bin"

struct package_writer {
    struct package_codec codec;
    const struct mil_package_contents *contents;
    const Coreml__Remainder *remainder; /* Empty if the contents have no description. */
    struct ir_arena model;              /* Lasts until the file is written. */
    struct ir_arena scratch;            /* The operation at hand. */
    struct ir_arena *arena;             /* The one of those two that new messages go to. */
    int opset;

    IR_VEC(const struct mil_value *) blobs; /* In the order of the file. */
    struct ir_map offsets;                  /* From the tree's path and offset to the file's. */
    uint64_t blob_bytes;
    struct ir_text elements; /* Of a blob that is to stand in the model instead. */

    /* The output of the function at hand that `classify` turns into a label, or NULL. */
    const struct mil_var *scores;
    const char *scores_name;
    struct ir_map features;
};

#define PACKAGE_NEW(w, name) package_message(&(w)->codec, (w)->arena, &coreml__##name##__descriptor)

/* An array for a repeated field of messages or strings. */
static inline void *package_list(struct package_writer *w, size_t count)
{
    return package_array(&w->codec, w->arena, count, sizeof(void *));
}

/* write_value.c */
Coreml__Type *package_write_type(struct package_writer *w, const struct mil_type *type);
Coreml__Value *package_write_value(struct package_writer *w, const struct mil_value *value);
bool package_write_blob(const struct mil_package_contents *contents, const struct mil_value *value,
                        struct ir_blob_writer *writer, struct ir_error *err);

/* write_function.c */
Coreml__FunctionEntry *package_write_function(struct package_writer *w,
                                              const struct mil_function *function);

/* describe.c. The first follows package_write_function. */
Coreml__Signature *package_describe_function(struct package_writer *w,
                                             const struct mil_function *function);
Coreml__Description *package_describe(struct package_writer *w, Coreml__Signature **functions,
                                      size_t count);

#endif
