/* An artifact's files as one whole. A compile replaces them one at a time, and may be killed on
 * the way, yet a reader gets all of the old model or all of the new. */
#ifndef IR_WEIGHTS_ARTIFACT_H
#define IR_WEIGHTS_ARTIFACT_H

#include "ir/weights/store.h"

/* A zeroed one is safe to finalize. It may be moved. */
struct ir_artifact {
    struct ir_file text; /* The MIL, as UTF-8. */
    /* A manifest and a store for each size; one without --sizes, and none for bare MIL. */
    struct ir_manifest *manifests;
    struct ir_store **stores;
    size_t size_count;
};

/* The caller parses the text, and then calls ir_manifest_check_mil. `pool` may be NULL, at the cost
 * of a mapping for each size. */
bool ir_artifact_open(struct ir_artifact *out, const char *mil_path, struct ir_store_pool *pool,
                      struct ir_error *err);

/* Whether a compile was killed when it had replaced the MIL, and not yet the manifest. */
bool ir_artifact_is_pending(const char *mil_path);

/* Destroys those of the stores that are not NULL. */
void ir_artifact_fini(struct ir_artifact *artifact);

#endif
