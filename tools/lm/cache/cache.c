#include "tools/lm/cache/cache.h"

#include "ir/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define DESCRIPTION "entry.json"
#define CONTENTS "artifacts"

#ifdef __APPLE__
#define USER_CACHES "Library/Caches/anelm"
#define st_mtim st_mtimespec
#define st_ctim st_ctimespec
#else
#define USER_CACHES ".cache/anelm"
#endif

enum { FORMAT = 1, MAX_TRIES = 100, RETRY_MICROSECONDS = 5000 };

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

const char *cache_root(struct ir_arena *arena, struct ir_error *err)
{
    const char *root = NULL;
    if (setting("ANELM_CACHE"))
        root = setting("ANELM_CACHE");
    else if (setting("XDG_CACHE_HOME"))
        root = ir_path_join(arena, setting("XDG_CACHE_HOME"), "anelm");
    else if (setting("HOME"))
        root = ir_path_join(arena, setting("HOME"), USER_CACHES);
    if (!root)
        ir_error_set(err, "there is no folder for the cache; set ANELM_CACHE");
    return root;
}

/* Returns the descriptor that holds the lock, or -1. The lock's last holder may have removed the
 * folder, in which case the lock is worth nothing. */
static int lock_folder(const char *folder, int operation)
{
    int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    struct stat locked, named;
    if (flock(fd, operation) == 0 && fstat(fd, &locked) == 0 && stat(folder, &named) == 0 &&
        locked.st_ino == named.st_ino)
        return fd;
    close(fd);
    return -1;
}

static bool take_lock(struct cache_entry *entry, int operation)
{
    if (entry->locked)
        close(entry->lock_fd);
    entry->lock_fd = lock_folder(entry->folder, operation);
    entry->locked = entry->lock_fd >= 0;
    if (entry->locked)
        entry->description = cache_read_description(entry->folder);
    return entry->locked;
}

static void add_size_and_time(struct ir_text *text, const struct stat *file)
{
    const int64_t facts[] = {file->st_size, file->st_mtim.tv_sec, file->st_mtim.tv_nsec};
    ir_text_append(text, (const char *)facts, sizeof facts);
}

/* A file's time of change can be set back, but not its status time. */
bool cache_key_add_file(struct ir_text *key, const char *path, struct ir_error *err)
{
    struct stat file;
    if (stat(path, &file) != 0)
        return ir_fail(err, "%s: %s", path, strerror(errno));
    const int64_t facts[] = {(int64_t)file.st_ino, file.st_ctim.tv_sec, file.st_ctim.tv_nsec};
    ir_text_append(key, (const char *)facts, sizeof facts);
    add_size_and_time(key, &file);
    return true;
}

static void add_tree(struct ir_arena *arena, struct ir_text *text, const char *path)
{
    struct stat status;
    struct ir_error ignored;
    const char **names;
    if (!path || lstat(path, &status) != 0)
        return;
    ir_text_puts(text, ir_path_name(path));
    if (!S_ISDIR(status.st_mode))
        add_size_and_time(text, &status);
    else if (ir_list_folder(arena, path, &names, &ignored))
        for (; *names; names++)
            add_tree(arena, text, ir_path_join(arena, path, *names));
}

/* Changes when a file of the entry is lost, cut short or written to. It reads none of them. */
static struct ir_digest seal_of(struct ir_arena *arena, const char *folder)
{
    struct ir_text text = {0};
    add_tree(arena, &text, ir_path_join(arena, folder, CONTENTS));
    struct ir_digest seal = ir_digest_of(ir_text_string(&text), text.length);
    ir_text_fini(&text);
    return seal;
}

json_t *cache_read_description(const char *folder)
{
    struct ir_arena arena = {0};
    struct ir_error ignored;
    const char *path = ir_path_join(&arena, folder, DESCRIPTION);
    json_t *description = path ? ir_json_read_file(path, &ignored) : NULL;
    const char *seal = json_string_value(json_object_get(description, "seal"));
    if (json_integer_value(json_object_get(description, "format")) != FORMAT || !seal ||
        strcmp(seal, seal_of(&arena, folder).hex) != 0) {
        json_decref(description);
        description = NULL;
    }
    ir_arena_fini(&arena);
    return description;
}

bool cache_empty(struct cache_entry *entry, const char *prefix, struct ir_error *err)
{
    const char **names;
    if (!ir_list_folder(&entry->arena, entry->contents, &names, err))
        return false;
    for (; *names; names++)
        if (strncmp(*names, prefix, strlen(prefix)) == 0)
            ir_remove_tree(ir_path_join(&entry->arena, entry->contents, *names));
    return true;
}

static bool start_filling(struct cache_entry *entry, struct ir_error *err)
{
    if (access(entry->folder, W_OK) != 0)
        return ir_fail(err, "%s: %s", entry->folder, strerror(errno));
    cache_invalidate(entry);
    ir_remove_tree(entry->contents);
    return ir_make_folders(entry->contents, NULL, err);
}

/* Only the shared lock is waited for. A wait for the exclusive one could last as long as the
 * session of a process that has just filled the entry. */
bool cache_open(struct cache_entry *out, struct ir_digest key, struct ir_error *err)
{
    *out = (struct cache_entry){0};
    const char *root = cache_root(&out->arena, err);
    if (!root)
        return false;
    out->folder = ir_path_absolute(&out->arena, ir_path_join(&out->arena, root, key.hex));
    out->contents = out->folder ? ir_path_join(&out->arena, out->folder, CONTENTS) : NULL;
    if (!out->contents)
        return ir_fail_memory(err);
    for (int i = 0; i < MAX_TRIES; i++) {
        if (!ir_make_folders(out->folder, NULL, err))
            return false;
        if (take_lock(out, LOCK_SH) && out->description)
            return true;
        if (take_lock(out, LOCK_EX | LOCK_NB) && out->description)
            return flock(out->lock_fd, LOCK_SH) == 0 || ir_fail(err, "%s", strerror(errno));
        if (out->locked)
            return start_filling(out, err);
        usleep(RETRY_MICROSECONDS + (useconds_t)getpid() % RETRY_MICROSECONDS);
    }
    return ir_fail(err, "%s: cannot lock the folder", out->folder);
}

bool cache_open_private(struct cache_entry *out, struct ir_error *err)
{
    *out = (struct cache_entry){0};
    if (!scratch_folder_make(&out->scratch, &out->arena, err))
        return false;
    out->folder = out->contents = out->scratch.path;
    return true;
}

static bool agree(const json_t *a, const json_t *b, const char *key)
{
    return json_equal(json_object_get(a, key), json_object_get(b, key));
}

static bool model_is_gone(const json_t *description)
{
    const char *model = json_string_value(json_object_get(description, "model"));
    return model && model[0] == '/' && ir_path_kind(model) == IR_PATH_MISSING;
}

static void remove_outdated(struct cache_entry *entry)
{
    struct ir_error ignored;
    const char **folders;
    for (bool ok = cache_list(&entry->arena, &folders, &ignored); ok && *folders; folders++) {
        json_t *other = cache_read_description(*folders);
        if (!other || model_is_gone(other) ||
            (agree(other, entry->description, "model") &&
             !agree(other, entry->description, "origin")))
            cache_remove(*folders);
        json_decref(other);
    }
}

bool cache_complete(struct cache_entry *entry, json_t *description, struct ir_error *err)
{
    const char *path = ir_path_join(&entry->arena, entry->folder, DESCRIPTION);
    description = ir_json_with(description, "format", json_integer(FORMAT));
    description =
        ir_json_with(description, "seal", json_string(seal_of(&entry->arena, entry->folder).hex));
    char *text = json_dumps(description, JSON_INDENT(2));
    bool ok = path && text ? ir_file_write(path, text, strlen(text), err) : ir_fail_memory(err);
    free(text);
    if (!ok) {
        json_decref(description);
        return false;
    }
    entry->description = description;
    if (entry->scratch.path)
        return true;
    remove_outdated(entry);
    return flock(entry->lock_fd, LOCK_SH) == 0 ||
           ir_fail(err, "%s: cannot lock the folder: %s", entry->folder, strerror(errno));
}

void cache_invalidate(const struct cache_entry *entry)
{
    if (entry->locked)
        unlinkat(entry->lock_fd, DESCRIPTION, 0);
}

void cache_close(struct cache_entry *entry)
{
    if (entry->locked)
        close(entry->lock_fd);
    if (entry->locked && !entry->description)
        cache_remove(entry->folder);
    scratch_folder_remove(&entry->scratch);
    json_decref(entry->description);
    ir_arena_fini(&entry->arena);
    *entry = (struct cache_entry){0};
}

/* Whatever else is in the cache's folder is not ours to touch. */
static bool is_key(const char *name)
{
    size_t digits = sizeof(struct ir_digest) - 1;
    return strlen(name) == digits && strspn(name, "0123456789abcdef") == digits;
}

bool cache_list(struct ir_arena *arena, const char ***out_folders, struct ir_error *err)
{
    const char *root = cache_root(arena, err);
    if (!root)
        return false;
    if (ir_path_kind(root) == IR_PATH_MISSING)
        return (*out_folders = ir_arena_alloc(arena, sizeof(char *))) || ir_fail_memory(err);
    if (!ir_list_folder(arena, root, out_folders, err))
        return false;
    const char **kept = *out_folders;
    for (const char **name = *out_folders; *name; name++)
        if (is_key(*name))
            *kept++ = ir_path_join(arena, root, *name);
    *kept = NULL;
    return !arena->failed || ir_fail_memory(err);
}

bool cache_remove(const char *folder)
{
    int fd = lock_folder(folder, LOCK_EX | LOCK_NB);
    if (fd < 0)
        return false;
    unlinkat(fd, DESCRIPTION, 0); /* First, so that half an entry is never taken for a whole one. */
    ir_remove_tree(folder);
    close(fd);
    return ir_path_kind(folder) == IR_PATH_MISSING;
}
