/* A function in the form that the routes compile: a program of its own, named `main`, with one
 * blob file. */
#ifndef RUNTIME_ANE_BUNDLE_H
#define RUNTIME_ANE_BUNDLE_H

#include "ir/format/blob.h"
#include "ir/support/text.h"
#include "runtime/backend.h"

#define ANE_TEXT_FILE "model.mil"
#define ANE_BLOB_FOLDER "weights"
#define ANE_BLOB_FILE ANE_BLOB_FOLDER "/weight.bin"
#define ANE_BLOB_PATH IR_BLOB_PATH_PREFIX ANE_BLOB_FILE

struct ane_bundle {
    struct ir_text text;
    char *blob; /* NULL for a function that reads none. */
    size_t blob_bytes;
    bool swapped; /* See struct rt_source. */
};

/* The bundle needs finalizing whatever the result. */
enum anert_status ane_bundle_init(struct ane_bundle *out, const struct rt_source *source,
                                  struct ir_error *err);
void ane_bundle_fini(struct ane_bundle *bundle);

/* The text as a tree, which the caller destroys before the arena. NULL on failure. */
struct mil_program *ane_parse_text(struct ir_arena *arena, const struct ir_text *text,
                                   struct ir_error *err);

/* Writes the files into a folder, which it makes if need be. */
bool ane_bundle_write(const struct ane_bundle *bundle, const char *folder, struct ir_error *err);

#endif
