/* A model's blob files in memory, under one binding of its named weights. A store never changes:
 * binding makes a new one, so after a failure, here or in a back end, the old one still works. */
#ifndef IR_WEIGHTS_STORE_H
#define IR_WEIGHTS_STORE_H

#include "ir/format/blob.h"
#include "ir/format/safetensors.h"
#include "ir/manifest/manifest.h"

/* Stores that are opened in one pool map a file that they share only once. A zeroed pool is empty.
 * It outlives its stores and their held images, and serves one thread at a time. */
struct ir_store_pool {
    struct ir_store_file *first;
};

/* Maps the files beside the MIL, and checks each entry's record. Borrows the manifest. `pool` may
 * be NULL. NULL on failure. */
struct ir_store *ir_store_open(const struct ir_manifest *manifest, const char *mil_path,
                               struct ir_store_pool *pool, struct ir_error *err);

/* Reads all the files of a store that was just opened, and fails if one has changed. */
bool ir_store_check_digests(const struct ir_store *store, struct ir_error *err);

/* As ir_store_open, for a manifest with one blob file, whose bytes come from malloc. Takes them
 * over, even on failure. */
struct ir_store *ir_store_adopt(const struct ir_manifest *manifest, void *bytes,
                                struct ir_error *err);

/* A store in which the checkpoint's weights replace those of `old`; the others keep their values.
 * Fails if the checkpoint has none of the model's weights, or if an entry mixes a new weight with
 * one whose values are gone, which it names. It keeps nothing of the checkpoint, and never writes
 * to disk. Stores share the files that did not change, and can be destroyed in any order. */
struct ir_store *ir_store_bind(const struct ir_store *old, const struct ir_checkpoint *checkpoint,
                               struct ir_error *err);

/* A weight that the binding compressed without the statistics that it had before, or NULL. */
const char *ir_store_uncalibrated(const struct ir_store *store);

/* Fails, with their names, while some weights have no values. */
bool ir_store_check_bound(const struct ir_store *store, struct ir_error *err);

/* The file manifest->blobs[index]. Its `bytes` are the same pointer in two stores exactly when the
 * binding left it alone. Weights that feed ports are in a file that no function refers to, and
 * which binding always leaves alone: read those with ir_store_entry. */
const struct ir_blob_image *ir_store_blob(const struct ir_store *store, size_t index);

/* The same by the path in the MIL text, "@model_path/...". NULL if the manifest lists none. */
const struct ir_blob_image *ir_store_find_blob(const struct ir_store *store, const char *mil_path);

/* Keeps an image from those two alive, past its store and manifest, until it is dropped. */
void ir_store_hold(const struct ir_blob_image *image);
void ir_store_drop(const struct ir_blob_image *image);

/* The elements of manifest->entries[index], aligned to 64 bytes if the file was mapped. For a
 * port, the same pointer in two stores exactly when the binding left that entry alone. */
const void *ir_store_entry(const struct ir_store *store, size_t index);

void ir_store_destroy(struct ir_store *store);

#endif
