/* The disk cache: a folder for each set of artifacts, named by a digest of what went into it.
 *
 * Processes share it through locks on those folders: a shared one while an entry is in use, and an
 * exclusive one to fill or remove it. An entry is complete once it has its description, which is
 * written last, and for as long as its files stay as they were. A lock ends with its process, so a
 * killed compile leaves nothing in the way. */
#ifndef TOOLS_LM_CACHE_CACHE_H
#define TOOLS_LM_CACHE_CACHE_H

#include "ir/format/json.h"
#include "ir/support/digest.h"
#include "tools/lm/cache/scratch.h"

/* A zeroed entry is safe to close. */
struct cache_entry {
    const char *folder;
    const char *contents; /* A folder within it, since the compiler locks the one it writes to. */
    json_t *description;  /* NULL until the entry is complete. */
    int lock_fd;
    bool locked;
    struct scratch_folder scratch; /* Of a private entry. */
    struct ir_arena arena;
};

/* $ANELM_CACHE, or `anelm` in the user's cache folder. NULL on failure. */
const char *cache_root(struct ir_arena *arena, struct ir_error *err);

/* Adds to the text of a key something that changes whenever the file does, without reading it. */
bool cache_key_add_file(struct ir_text *key, const char *path, struct ir_error *err);

/* Gives a complete entry, or an empty one that the caller alone may fill. Waits while another
 * process fills it. Close the entry either way. */
bool cache_open(struct cache_entry *out, struct ir_digest key, struct ir_error *err);

/* An empty entry in a temporary folder, which goes when it is closed. */
bool cache_open_private(struct cache_entry *out, struct ir_error *err);

/* Removes from an entry that is being filled whatever has a name that starts with `prefix`. */
bool cache_empty(struct cache_entry *entry, const char *prefix, struct ir_error *err);

/* Takes over the description. Its "model" and "origin" are strings: other entries of that model
 * and another origin are out of date, as are those whose model's folder has gone. They are removed
 * unless they are in use. */
bool cache_complete(struct cache_entry *entry, json_t *description, struct ir_error *err);

/* Makes the next cache_open start afresh. */
void cache_invalidate(const struct cache_entry *entry);

void cache_close(struct cache_entry *entry);

/* The folders of the entries, complete or not, and then a NULL. */
bool cache_list(struct ir_arena *arena, const char ***out_folders, struct ir_error *err);

/* NULL for an entry that is not complete. */
json_t *cache_read_description(const char *folder);

/* False if the entry is in use, or cannot be removed. */
bool cache_remove(const char *folder);

#endif
