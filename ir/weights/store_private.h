/* What store.c and bind.c share. */
#ifndef IR_WEIGHTS_STORE_PRIVATE_H
#define IR_WEIGHTS_STORE_PRIVATE_H

#include "ir/weights/store.h"

struct ir_store {
    const struct ir_manifest *manifest;
    const struct ir_blob_image **pieces; /* By entry: its elements, if not those in its file. */
    const struct ir_blob_image **images; /* By blob, each held once. */
    enum ir_weight_origin *origins;      /* By weight. */
    const char *hint;                    /* Why the last binding missed a weight, or NULL. */
    const char *uncalibrated;
    struct ir_arena arena;
};

/* A store with no images yet. NULL on failure. */
struct ir_store *ir_store_create(const struct ir_manifest *manifest, struct ir_error *err);

/* An image, held once, of bytes that come from malloc. NULL, with the bytes freed, on failure. */
const struct ir_blob_image *ir_store_wrap(const char *path, void *bytes, size_t size_bytes,
                                          struct ir_error *err);

#endif
