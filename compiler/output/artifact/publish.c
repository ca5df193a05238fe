/* Gives the finished files their names, in an order that never mixes two compiles. Blobs come
 * first, under new names that nothing refers to yet; then the MIL; then the manifest. Signals wait
 * until all is done. If the process is killed outright between the last two, the manifest's digest
 * does not match the MIL, and the runtime refuses the pair. */
#include "compiler/output/artifact/internal.h"
#include "ir/format/bytes.h"
#include "ir/format/json.h"
#include "ir/support/encoding.h"

#include <ctype.h>
#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

struct sweep {
    struct artifact *a;
    IR_VEC(const char *) suspects; /* Blob files that may end up unused. */
};

static const char *find_text(const struct ir_file *file, const char *text)
{
    size_t length = strlen(text);
    const char *end = file->bytes + file->size_bytes;
    for (const char *at = file->bytes; (at = memchr(at, *text, (size_t)(end - at))); at++) {
        if ((size_t)(end - at) >= length && memcmp(at, text, length) == 0)
            return at;
    }
    return NULL;
}

/* A manifest grows with its graph. Of one that is still laid out as we wrote it, with each member
 * starting a line, only the small member that matters here is parsed. NULL for any other file. */
static json_t *peek_own(const struct ir_file *file)
{
    static const char key[] = "\n  \"blobs\": ";
    bool own = ir_starts_with(file->bytes, file->size_bytes, "{\n  \"format\": ");
    const char *blobs = own ? find_text(file, key) : NULL;
    if (!blobs)
        return NULL;
    blobs += strlen(key);
    size_t size_bytes = file->size_bytes - (size_t)(blobs - file->bytes);
    return json_pack("{sn so}", "format", "blobs",
                     json_loadb(blobs, size_bytes, JSON_DISABLE_EOF_CHECK, NULL));
}

/* NULL for what is missing, damaged, or no plain file. */
static json_t *peek(const char *path)
{
    struct ir_error ignored;
    struct ir_file file;
    if (!path || ir_path_kind(path) != IR_PATH_FILE || !ir_file_map(&file, path, &ignored))
        return NULL;
    json_t *json = peek_own(&file);
    ir_file_close(&file);
    return json ? json : ir_json_read_file(path, &ignored);
}

static bool holds_list(const char *path)
{
    struct ir_error ignored;
    struct ir_file file;
    if (ir_path_kind(path) != IR_PATH_FILE || !ir_file_map_text(&file, path, &ignored))
        return false;
    size_t at = 0;
    while (at < file.size_bytes && isspace((unsigned char)file.bytes[at]))
        at++;
    bool is_list = at < file.size_bytes && file.bytes[at] == '[';
    ir_file_close(&file);
    return is_list;
}

/* "format" alone does not make a manifest: a baseline of `anert bench` has one too. */
bool artifact_check_replaceable(const char *manifest_path, struct ir_error *err)
{
    json_t *json = peek(manifest_path);
    bool ours = json_object_get(json, "programs") ||
                (json_object_get(json, "format") && json_object_get(json, "blobs"));
    bool foreign = json ? json_object_size(json) && !ours : holds_list(manifest_path);
    json_decref(json);
    return !foreign || ir_fail(err,
                               "%s: the manifest would replace this file, which is not one; "
                               "choose another name for the output",
                               manifest_path);
}

static bool is_blob_path(const char *path)
{
    size_t length = strlen(ARTIFACT_BLOB_FOLDER "/");
    return path && strncmp(path, ARTIFACT_BLOB_FOLDER "/", length) == 0 &&
           ir_path_name(path) == path + length && ir_path_has_suffix(path, ARTIFACT_BLOB_SUFFIX);
}

/* Sweeping is a courtesy, so its failures, here and below, only leave a file behind. */
static void suspect(struct sweep *sweep, const char *path)
{
    const char *copy = is_blob_path(path) ? ir_arena_strdup(&sweep->a->arena, path) : NULL;
    if (copy && !ir_vec_push(&sweep->suspects, copy))
        sweep->suspects.count = 0;
}

static void suspect_replaced_blobs(struct sweep *sweep, const struct artifact_unit *unit)
{
    json_t *manifest = peek(unit->manifest_writer.path);
    const json_t *blobs = json_object_get(manifest, "blobs");
    for (size_t i = 0; i < json_array_size(blobs); i++)
        suspect(sweep, json_string_value(json_object_get(json_array_get(blobs, i), "path")));
    json_decref(manifest);
}

/* Looks for the names alone, so that manifests of any format and bare MIL protect their blobs. */
static void clear_mentioned(struct sweep *sweep, const char *path)
{
    struct ir_file file = {0};
    struct ir_error ignored;
    if (path && ir_path_kind(path) != IR_PATH_FILE)
        return;
    if (!path || !ir_file_map(&file, path, &ignored))
        sweep->suspects.count = 0;
    for (size_t i = sweep->suspects.count; i-- > 0;) {
        if (find_text(&file, ir_path_name(sweep->suspects.items[i])))
            sweep->suspects.items[i] = sweep->suspects.items[--sweep->suspects.count];
    }
    ir_file_close(&file);
}

/* Removes what killed compiles left, and returns the folder's names; NULL if it cannot be read. */
static const char **tidy_folder(struct artifact *a, const char *folder)
{
    const char **names;
    struct ir_error ignored;
    if (!folder || !ir_list_folder(&a->arena, folder, &names, &ignored))
        return NULL;
    for (const char **name = names; *name; name++) {
        const char *path = ir_path_join(&a->arena, folder, *name);
        if (path && ir_is_abandoned_temporary(path))
            unlink(path);
    }
    return names;
}

static void remove_unused(struct sweep *sweep)
{
    struct artifact *a = sweep->a;
    tidy_folder(a, ir_path_join(&a->arena, a->folder, ARTIFACT_BLOB_FOLDER));
    const char **names = tidy_folder(a, a->folder);
    if (!names)
        return;
    for (; *names && sweep->suspects.count; names++) {
        if (ir_path_has_suffix(*names, ".json") || ir_path_has_suffix(*names, ".mil"))
            clear_mentioned(sweep, ir_path_join(&a->arena, a->folder, *names));
    }
    for (size_t i = 0; i < sweep->suspects.count; i++) {
        const char *path = ir_path_join(&a->arena, a->folder, sweep->suspects.items[i]);
        if (path)
            unlink(path);
    }
}

static bool commit_all(struct artifact *a)
{
    bool ok = true;
    for (size_t i = 0; ok && i < a->files.count; i++)
        ok = ir_writer_commit(&a->files.items[i]->writer, &a->err);
    for (size_t i = 0; ok && i < a->unit_count; i++)
        ok = ir_writer_commit(&a->units[i].mil_writer, &a->err) &&
             ir_writer_commit(&a->units[i].manifest_writer, &a->err);
    return ok;
}

static bool commit_and_sweep(struct artifact *a)
{
    struct sweep sweep = {.a = a};
    for (size_t i = 0; i < a->unit_count; i++)
        suspect_replaced_blobs(&sweep, &a->units[i]);
    bool ok = commit_all(a);
    for (size_t i = 0; !ok && i < a->files.count; i++)
        suspect(&sweep, artifact_file_path(a->files.items[i]));
    remove_unused(&sweep);
    free((void *)sweep.suspects.items);
    return ok;
}

bool artifact_publish(struct artifact *a)
{
    /* Compiles into one folder take turns, where the file system has locks. */
    int lock = open(a->folder, O_RDONLY | O_CLOEXEC);
    if (lock >= 0)
        flock(lock, LOCK_EX);

    /* Signals wait for the sweep too, since nothing else records which blobs were replaced. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool ok = commit_and_sweep(a);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (lock >= 0)
        close(lock);
    return ok;
}
