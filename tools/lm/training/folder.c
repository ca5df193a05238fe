/* The lock is on the folder itself: it leaves no file behind, and ends with its process. */
#include "tools/lm/training/folder.h"

#include "ir/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

static bool name_files(struct folder *folder, const char *path, struct ir_error *err)
{
    *folder = (struct folder){.path = path};
    folder->checkpoint = ir_path_join(&folder->arena, path, "checkpoint.anelm");
    folder->log = ir_path_join(&folder->arena, path, "log.jsonl");
    folder->curve = ir_path_join(&folder->arena, path, "loss.svg");
    return !folder->arena.failed || ir_fail_memory(err);
}

static bool lock(struct folder *folder, struct ir_error *err)
{
    int fd = open(folder->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return ir_fail(err, "%s: cannot open the folder: %s", folder->path, strerror(errno));
    /* Any other failure is a file system that has no locks, which is no reason not to train. */
    if (flock(fd, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        close(fd);
        return ir_fail(err, "%s: another anelm train is using this folder", folder->path);
    }
    folder->lock_fd = fd;
    folder->held = true;
    return true;
}

static bool is_the_systems(const char *name)
{
    return strcmp(name, ".DS_Store") == 0 || strcmp(name, "lost+found") == 0;
}

/* Removes abandoned temporaries. `out_other` receives a name that is left, or NULL. */
static bool sweep(struct folder *folder, const char **out_other, struct ir_error *err)
{
    const char **names;
    if (!ir_list_folder(&folder->arena, folder->path, &names, err))
        return false;
    for (*out_other = NULL; *names; names++) {
        const char *path = ir_path_join(&folder->arena, folder->path, *names);
        if (path && ir_is_abandoned_temporary(path))
            unlink(path);
        else if (!is_the_systems(*names))
            *out_other = *names;
    }
    return true;
}

bool folder_create(struct folder *out, const char *path, struct ir_error *err)
{
    const char *other;
    if (!name_files(out, path, err) || !ir_make_folders(path, &out->made_count, err) ||
        !lock(out, err) || !sweep(out, &other, err))
        return false;
    if (ir_path_kind(out->checkpoint) != IR_PATH_MISSING)
        return ir_fail(err, "%s: already holds a run; add --resume, or choose another --out", path);
    if (other)
        return ir_fail(err, "%s: is not empty (it holds %s); choose another --out", path, other);
    out->was_empty = true;
    return true;
}

bool folder_reopen(struct folder *out, const char *path, struct ir_error *err)
{
    const char *other;
    if (!name_files(out, path, err))
        return false;
    if (ir_path_kind(path) == IR_PATH_FOLDER && !lock(out, err))
        return false;
    if (!out->held || ir_path_kind(out->checkpoint) == IR_PATH_MISSING)
        return ir_fail(err, "%s: no checkpoint to resume; leave out --resume to start a run", path);
    return sweep(out, &other, err);
}

void folder_abandon(struct folder *folder)
{
    if (!folder->was_empty)
        return;
    unlink(folder->log);
    unlink(folder->checkpoint);
    ir_remove_folders(folder->path, folder->made_count);
}

void folder_close(struct folder *folder)
{
    if (folder->held)
        close(folder->lock_fd);
    ir_arena_fini(&folder->arena);
    *folder = (struct folder){0};
}

bool folder_flush_file(int fd, const char *path, struct ir_error *err)
{
    return ir_sync(fd) || ir_fail(err, "%s: cannot write: %s", path, strerror(errno));
}
