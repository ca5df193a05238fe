/* Named tensors from safetensors files, which are mapped, or from the caller's memory. */
#ifndef IR_FORMAT_SAFETENSORS_H
#define IR_FORMAT_SAFETENSORS_H

#include "ir/eval/tensor.h"
#include "ir/format/array.h"
#include "ir/support/file.h"
#include "ir/support/map.h"
#include "ir/support/vec.h"

struct ir_named_array {
    const char *name;
    const char *path;  /* Of its file; NULL for a tensor in memory. */
    const char *dtype; /* As safetensors spells it. */
    struct ir_array array;
};

/* A zeroed checkpoint is empty. After a failed addition it is good only for finalizing. */
struct ir_checkpoint {
    const char *path; /* The first that was added, for messages; or NULL. */
    IR_VEC(struct ir_named_array *) tensors;
    IR_VEC(struct ir_file) files;
    struct ir_map by_name;
    struct ir_arena arena;
};

/* Adds a .safetensors file, the shards that an .index.json lists, or a folder that holds either.
 * Like the two below, it replaces any tensor of the same name that was added before. */
bool ir_checkpoint_add_path(struct ir_checkpoint *checkpoint, const char *path,
                            struct ir_error *err);

/* Copies the name, and borrows the tensor's elements. */
bool ir_checkpoint_add_tensor(struct ir_checkpoint *checkpoint, const char *name,
                              const struct ir_tensor *tensor, struct ir_error *err);

/* Gives one of the checkpoint's tensors a second name. */
bool ir_checkpoint_add_alias(struct ir_checkpoint *checkpoint, const char *name,
                             const struct ir_named_array *tensor, struct ir_error *err);

/* NULL when there is none of that name. */
const struct ir_named_array *ir_checkpoint_find(const struct ir_checkpoint *checkpoint,
                                                const char *name);

/* The tensor to be read as `type`. Otherwise NULL, with an error that suggests a name, or shows
 * both shapes. Shapes may differ by axes of size 1. */
const struct ir_named_array *ir_checkpoint_require(const struct ir_checkpoint *checkpoint,
                                                   const char *name, const struct ir_type *type,
                                                   struct ir_error *err);

/* Whether one name is likely a slip for the other: a letter or two, or a prefix left out. */
bool ir_tensor_names_are_close(const char *name, const char *other);

/* Gives back the memory under its files. The tensors can still be read. */
void ir_checkpoint_page_out(const struct ir_checkpoint *checkpoint);

void ir_checkpoint_fini(struct ir_checkpoint *checkpoint);

struct ir_safetensors_item {
    const char *name;
    struct ir_tensor tensor;
    enum ir_storage storage; /* In the file. */
};

/* Writes only the header, for which the items need no data. The caller then writes the elements
 * of each item in turn, as ir_tensor_write does, and commits. */
bool ir_safetensors_begin(struct ir_writer *writer, const struct ir_safetensors_item *items,
                          size_t count, struct ir_error *err);

/* Appends a tensor's elements in the given storage, a piece at a time. */
bool ir_tensor_write(struct ir_writer *writer, const struct ir_tensor *tensor,
                     enum ir_storage storage, struct ir_error *err);

/* A whole file. */
bool ir_safetensors_write(const char *path, const struct ir_safetensors_item *items, size_t count,
                          struct ir_error *err);

/* The same for tensors whose layout is anec's own. Readers refuse a version newer than theirs. */
bool ir_safetensors_write_versioned(const char *path, const struct ir_safetensors_item *items,
                                    size_t count, struct ir_error *err);

#endif
