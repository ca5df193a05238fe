/* With a cache folder nothing is kept in memory, so that tests can watch the heap. */
#include "testsuite/standin/apple/cache.h"

#include "ir/support/file.h"
#include "ir/support/map.h"
#include "runtime/ane/bundle.h"
#include "runtime/ane/staging.h"

#include <stdio.h>

/* An entry without text is empty. */
static struct engine_files *entry_for(const char *identifier)
{
    static struct ir_arena arena;
    static struct ir_map entries;
    struct engine_files *entry = ir_map_get(&entries, identifier);
    if (entry)
        return entry;
    entry = ir_arena_alloc(&arena, sizeof *entry);
    const char *key = ir_arena_strdup(&arena, identifier);
    insist(entry && key && ir_map_put(&entries, key, entry), "out of memory");
    return entry;
}

static const char *folder_for(const char *identifier)
{
    static char path[ANE_PATH_BYTES];
    snprintf(path, sizeof path, "%s/%s", setting("cache"), identifier);
    return path;
}

void cache_put(const char *identifier, struct engine_files *files)
{
    cache_drop(identifier);
    if (!setting("cache")) {
        *entry_for(identifier) = *files;
        return;
    }
    struct ane_bundle bundle = {.text.bytes = (char *)files->text.bytes,
                                .text.length = files->text.size_bytes,
                                .blob = (char *)files->blob.bytes,
                                .blob_bytes = files->blob.size_bytes};
    struct ir_error err;
    insist(ane_bundle_write(&bundle, folder_for(identifier), &err), "%s", err.message);
    engine_close_files(files);
}

const struct engine_files *cache_get(const char *identifier)
{
    static struct engine_files latest;
    if (!setting("cache"))
        return entry_for(identifier)->text.size_bytes ? entry_for(identifier) : NULL;
    engine_close_files(&latest);
    return engine_read_files(&latest, folder_for(identifier)) ? &latest : NULL;
}

void cache_drop(const char *identifier)
{
    if (setting("cache"))
        ir_remove_tree(folder_for(identifier));
    else
        engine_close_files(entry_for(identifier));
}
