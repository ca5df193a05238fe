#include "testsuite/standin/apple/cache.h"

#include "ir/support/map.h"
#include "runtime/ane/bundle.h"
#include "runtime/ane/staging.h"

static struct ir_arena arena;
static struct ir_map entries;

/* An entry is empty when its text is. With a cache folder, it only mirrors what is there. */
struct entry {
    struct engine_files files;
    const char *folder;
};

static struct entry *entry_for(const char *identifier)
{
    struct entry *entry = ir_map_get(&entries, identifier);
    if (entry)
        return entry;
    entry = ir_arena_alloc(&arena, sizeof *entry);
    const char *key = ir_arena_strdup(&arena, identifier);
    insist(entry && key && ir_map_put(&entries, key, entry), "out of memory");
    entry->folder = ir_path_join(&arena, setting("cache"), identifier);
    return entry;
}

void cache_put(const char *identifier, struct engine_files *files)
{
    struct entry *entry = entry_for(identifier);
    engine_close_files(&entry->files);
    entry->files = *files;
    struct ane_bundle bundle = {
        {.bytes = (char *)files->text.bytes, .length = files->text.size_bytes},
        (char *)files->blob.bytes,
        files->blob.size_bytes};
    struct ir_error err;
    insist(!entry->folder || ane_bundle_write(&bundle, entry->folder, &err), "%s", err.message);
}

const struct engine_files *cache_get(const char *identifier)
{
    struct entry *entry = entry_for(identifier);
    if (entry->folder) {
        engine_close_files(&entry->files);
        engine_read_files(&entry->files, entry->folder);
    }
    return entry->files.text.size_bytes ? &entry->files : NULL;
}

void cache_drop(const char *identifier)
{
    struct entry *entry = entry_for(identifier);
    engine_close_files(&entry->files);
    ane_remove_tree(entry->folder);
}
