/* The files of a compiled model, read and checked against each other. */
#ifndef RUNTIME_LOAD_ARTIFACT_H
#define RUNTIME_LOAD_ARTIFACT_H

#include "ir/mil/tree.h"
#include "ir/target/target.h"
#include "ir/weights/store.h"

/* A zeroed artifact is safe to finalize. It must not move, since the store borrows the manifest. */
struct rt_artifact {
    const char *path; /* Of the MIL file. */
    struct ir_file text;
    struct mil_program *mil;
    struct ir_manifest manifest;
    bool bare; /* The manifest was made up from the MIL. */
    struct ir_target target;
    struct ir_store *store;
    struct ir_arena arena;
};

/* `path` is a MIL file, or a folder with a model.mil. Without a manifest, and with
 * `weights_follow`, blob files may be absent, which leaves their constants unbound. */
bool rt_artifact_read(struct rt_artifact *artifact, const char *path, bool weights_follow,
                      struct ir_store_pool *pool, struct ir_error *err);

/* From MIL text alone, which is copied. Every BLOBFILE constant is unbound. */
bool rt_artifact_from_text(struct rt_artifact *artifact, const char *name, const char *text,
                           size_t size_bytes, struct ir_error *err);

void rt_artifact_fini(struct rt_artifact *artifact);

/* Gives an artifact that has only its MIL a manifest and a store. */
bool rt_artifact_default_manifest(struct rt_artifact *artifact, bool has_files, bool weights_follow,
                                  struct ir_error *err);

/* A BLOBFILE value, and the statement that it is in. */
struct rt_constant {
    const struct mil_value *value;
    const struct mil_statement *statement;
};

struct rt_constants {
    struct rt_constant *items;
    size_t count;
};

bool rt_list_constants(struct ir_arena *arena, const struct mil_function *function,
                       struct rt_constants *out, struct ir_error *err);

/* The size of a constant's data, and where that lies in its file. Errors name the constant. */
bool rt_constant_size(const struct rt_constant *constant, size_t *out_bytes, struct ir_error *err);
bool rt_constant_data(const struct rt_constant *constant, const struct ir_blob_image *image,
                      const void **out_data, struct ir_error *err);

#endif
