/* The MIL's rename is the moment at which a compile takes effect. Its manifest waits under a second
 * name from before that moment until just after, so whichever of the two names has the MIL's digest
 * is the right one. A reader takes no lock unless a compile has got in its way. */
#include "ir/weights/artifact.h"

#include "ir/limits.h"
#include "ir/support/encoding.h"

#include <stdlib.h>
#include <sys/stat.h>

enum { MAX_TRIES = 16 };
enum { MIL, MANIFEST, PENDING, FILE_COUNT };

/* Takes the manifests at `path` if they were written with the MIL, or else if `in_any_case`. */
static bool take_manifests(struct ir_artifact *artifact, const char *path, bool in_any_case,
                           struct ir_error *err)
{
    if (!ir_manifest_read_sizes(&artifact->manifests, &artifact->size_count, path, err))
        return false;
    if (in_any_case || ir_manifest_has_digest(artifact->manifests, artifact->text.bytes,
                                              artifact->text.size_bytes))
        return true;
    ir_manifests_destroy(artifact->manifests, artifact->size_count);
    artifact->manifests = NULL;
    artifact->size_count = 0;
    return false;
}

/* If both names have the digest, the MIL did not change, and the old model stands. Returns the name
 * that was taken; MIL stands for neither. */
static int settle(struct ir_artifact *artifact, const char *const *paths)
{
    struct ir_error ignored;
    if (ir_path_kind(paths[PENDING]) != IR_PATH_FILE)
        return MIL;
    if (take_manifests(artifact, paths[MANIFEST], false, &ignored))
        return MANIFEST;
    return take_manifests(artifact, paths[PENDING], false, &ignored) ? PENDING : MIL;
}

static bool read_mil(struct ir_artifact *artifact, const char *path, struct ir_error *err)
{
    return ir_file_check_size(path, IR_MAX_MIL_BYTES, err) &&
           ir_file_read_text(&artifact->text, path, err);
}

static bool find_paths(struct ir_arena *arena, const char *mil_path, const char **paths)
{
    paths[MIL] = mil_path;
    paths[MANIFEST] = ir_manifest_path(arena, mil_path);
    paths[PENDING] = ir_manifest_pending_path(arena, paths[MANIFEST]);
    return paths[PENDING] != NULL;
}

bool ir_artifact_is_pending(const char *mil_path)
{
    struct ir_arena arena = {0};
    struct ir_artifact artifact = {0};
    const char *paths[FILE_COUNT];
    bool pending =
        find_paths(&arena, mil_path, paths) && ir_path_kind(paths[PENDING]) == IR_PATH_FILE &&
        read_mil(&artifact, mil_path, &(struct ir_error){0}) && settle(&artifact, paths) == PENDING;
    ir_artifact_fini(&artifact);
    ir_arena_fini(&arena);
    return pending;
}

static bool open_once(struct ir_artifact *artifact, const char *const *paths,
                      struct ir_store_pool *pool, struct ir_error *err)
{
    if (!read_mil(artifact, paths[MIL], err))
        return false;
    if (settle(artifact, paths) == MIL && ir_path_kind(paths[MANIFEST]) != IR_PATH_MISSING &&
        !take_manifests(artifact, paths[MANIFEST], true, err))
        return false;
    artifact->stores = (struct ir_store **)calloc(artifact->size_count + 1, sizeof(void *));
    bool ok = artifact->stores || ir_fail_memory(err);
    for (size_t i = 0; ok && i < artifact->size_count; i++) {
        artifact->stores[i] = ir_store_open(&artifact->manifests[i], paths[MIL], pool, err);
        ok = artifact->stores[i] != NULL;
    }
    /* A manifest of another compile names blobs that are gone, and that is the cause to give. */
    if (!ok && artifact->size_count &&
        !ir_manifest_has_digest(artifact->manifests, artifact->text.bytes,
                                artifact->text.size_bytes))
        ir_error_prefix(err, "%s and its manifest may come from different compiles", paths[MIL]);
    return ok;
}

/* Changes whenever a compile renames one of the files. An inode's number may be used again. */
static struct ir_digest stamp(const char *const *paths)
{
    int64_t facts[FILE_COUNT][3] = {{0}};
    for (int i = 0; i < FILE_COUNT; i++) {
        struct stat status;
        if (stat(paths[i], &status) != 0 || !S_ISREG(status.st_mode))
            continue;
#ifdef __APPLE__
        struct timespec changed = status.st_ctimespec;
#else
        struct timespec changed = status.st_ctim;
#endif
        facts[i][0] = (int64_t)status.st_ino;
        facts[i][1] = changed.tv_sec;
        facts[i][2] = changed.tv_nsec;
    }
    return ir_digest_of(facts, sizeof facts);
}

bool ir_artifact_open(struct ir_artifact *out, const char *mil_path, struct ir_store_pool *pool,
                      struct ir_error *err)
{
    *out = (struct ir_artifact){0};
    struct ir_arena arena = {0};
    const char *paths[FILE_COUNT], *folder = ir_path_folder(&arena, mil_path);
    bool ok = (folder && find_paths(&arena, mil_path, paths)) || ir_fail_memory(err);
    for (int tries = 1, settled = !ok; !settled; tries++) {
        int lock = tries > 1 ? ir_lock_folder(folder, IR_LOCK_SHARED) : -1;
        struct ir_digest before = stamp(paths);
        ok = open_once(out, paths, pool, err);
        settled = strcmp(stamp(paths).hex, before.hex) == 0 || tries == MAX_TRIES;
        ir_unlock_folder(lock);
        if (!ok || !settled)
            ir_artifact_fini(out);
    }
    ir_arena_fini(&arena);
    return ok;
}

void ir_artifact_fini(struct ir_artifact *artifact)
{
    for (size_t i = 0; artifact->stores && i < artifact->size_count; i++)
        ir_store_destroy(artifact->stores[i]);
    free((void *)artifact->stores);
    ir_manifests_destroy(artifact->manifests, artifact->size_count);
    ir_file_close(&artifact->text);
    *artifact = (struct ir_artifact){0};
}
