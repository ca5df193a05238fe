/* Gives the finished files their names, in an order that leaves a whole model after any step:
 *
 *   1. the blobs, under new names that nothing refers to yet;
 *   2. the manifest, as model.json.new;
 *   3. the MIL, with which the new model takes effect;
 *   4. the manifest again, as model.json.
 *
 * ir/weights/artifact.c is the reader's side. What a killed compile leaves, the next one tidies. */
#include "compiler/output/artifact/internal.h"
#include "ir/format/bytes.h"
#include "ir/format/json.h"
#include "ir/support/encoding.h"
#include "ir/weights/artifact.h"

#include <ctype.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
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
                (json_object_get(json, "format") &&
                 (json_object_get(json, "blobs") ||
                  json_object_get(json_array_get(json_object_get(json, "sizes"), 0), "blobs")));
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

/* The blobs of a model that was written together with others may be named after one of those. */
static void suspect_replaced_blobs(struct sweep *sweep, const struct artifact_unit *unit)
{
    json_t *manifest = peek(unit->manifest_writer.path);
    const json_t *sizes = json_object_get(manifest, "sizes");
    for (size_t size = 0; size < (sizes ? json_array_size(sizes) : 1); size++) {
        const json_t *blobs =
            json_object_get(sizes ? json_array_get(sizes, size) : manifest, "blobs");
        for (size_t i = 0; i < json_array_size(blobs); i++)
            suspect(sweep, json_string_value(json_object_get(json_array_get(blobs, i), "path")));
    }
    json_decref(manifest);
}

/* A compile that was killed may have left blobs that no manifest ever named. They have this
 * model's name, and other digits. */
static void suspect_namesakes(struct sweep *sweep, const char **names)
{
    struct artifact *a = sweep->a;
    const char *pattern = artifact_blob_path(&a->arena, a->units[0].mil_path);
    if (!pattern)
        return;
    pattern = ir_path_name(pattern);
    size_t stem = strlen(pattern) - strlen(ARTIFACT_BLOB_SUFFIX) - ARTIFACT_NAME_DIGITS;
    for (; names && *names; names++) {
        if (strlen(*names) == strlen(pattern) && strncmp(*names, pattern, stem) == 0 &&
            strspn(*names + stem, "0123456789abcdef") == ARTIFACT_NAME_DIGITS)
            suspect(sweep, ir_path_join(&a->arena, ARTIFACT_BLOB_FOLDER, *names));
    }
}

/* Spares a compile that changed no weight from searching the folder. */
static void clear_own(struct sweep *sweep)
{
    for (size_t i = sweep->suspects.count; i-- > 0;) {
        bool own = false;
        for (size_t j = 0; j < sweep->a->files.count; j++)
            own |=
                strcmp(sweep->suspects.items[i], artifact_file_path(sweep->a->files.items[j])) == 0;
        if (own)
            sweep->suspects.items[i] = sweep->suspects.items[--sweep->suspects.count];
    }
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

static void remove_unused(struct sweep *sweep, bool committed)
{
    struct artifact *a = sweep->a;
    suspect_namesakes(sweep, ir_remove_abandoned(&a->arena, ir_path_join(&a->arena, a->folder,
                                                                         ARTIFACT_BLOB_FOLDER)));
    if (committed)
        clear_own(sweep);
    const char **names = ir_remove_abandoned(&a->arena, a->folder);
    if (!names)
        return;
    for (; *names && sweep->suspects.count; names++) {
        if (ir_path_has_suffix(*names, ".json") || ir_path_has_suffix(*names, ".mil") ||
            ir_path_has_suffix(*names, ".json.new"))
            clear_mentioned(sweep, ir_path_join(&a->arena, a->folder, *names));
    }
    for (size_t i = 0; i < sweep->suspects.count; i++) {
        const char *path = ir_path_join(&a->arena, a->folder, sweep->suspects.items[i]);
        if (path)
            unlink(path);
    }
}

static bool rename_file(const char *from, const char *to, struct ir_error *err)
{
    return rename(from, to) == 0 || ir_fail(err, "%s: cannot write: %s", to, strerror(errno));
}

static bool commit_unit(struct artifact *a, struct artifact_unit *unit)
{
    /* The writer's path is that of the file behind a symbolic link, and `pending` lies beside it.
     */
    const char *path = ir_arena_strdup(&a->arena, unit->manifest_writer.path);
    const char *pending = ir_manifest_pending_path(&a->arena, path);
    if (!pending)
        return ir_fail_memory(&a->err);
    if (!unit->manifest_writer.temporary)
        return ir_writer_commit(&unit->mil_writer, &a->err) &&
               ir_writer_commit(&unit->manifest_writer, &a->err);
    /* If the last compile was killed after step 3, its step 4 comes before our step 2. */
    if ((ir_artifact_is_pending(unit->mil_path) && !rename_file(pending, path, &a->err)) ||
        !ir_writer_set_path(&unit->manifest_writer, pending, &a->err) ||
        !ir_writer_commit(&unit->manifest_writer, &a->err))
        return false;
    if (ir_writer_commit(&unit->mil_writer, &a->err))
        return rename_file(pending, path, &a->err);
    unlink(pending);
    return false;
}

static bool commit_and_sweep(struct artifact *a)
{
    struct sweep sweep = {.a = a};
    bool ok = true;
    for (size_t i = 0; ok && i < a->files.count; i++)
        ok = ir_writer_commit(&a->files.items[i]->writer, &a->err);
    for (size_t i = 0; ok && i < a->unit_count; i += a->units[i].size_count) {
        suspect_replaced_blobs(&sweep, &a->units[i]);
        ok = commit_unit(a, &a->units[i]);
    }
    remove_unused(&sweep, ok);
    free((void *)sweep.suspects.items);
    return ok;
}

bool artifact_publish(struct artifact *a)
{
    /* Compiles into one folder take turns, so none sweeps away the blobs of another. */
    int lock = ir_lock_folder(a->folder, IR_LOCK_EXCLUSIVE);

    /* Signals that can wait do, so that they leave nothing to tidy. */
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, &before);
    bool ok = commit_and_sweep(a);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    ir_unlock_folder(lock);
    return ok;
}
