#include "runtime/ane/staging.h"

#include "ir/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define LOCK_SUFFIX ".anert-lock"
#define MARK_SUFFIX ".anert-mark"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-"

struct sibling {
    char path[ANE_PATH_BYTES + sizeof LOCK_SUFFIX];
};

static struct sibling sibling(const struct ane_staging *staging, const char *suffix)
{
    struct sibling result;
    snprintf(result.path, sizeof result.path, "%s%s", staging->folder, suffix);
    return result;
}

/* The folder will be removed with all that it holds, so its name must lead nowhere else. */
bool ane_staging_init(struct ane_staging *out, const char *parent, const char *name,
                      struct ir_error *err)
{
    out->locked = false;
    if (!*name || name[strspn(name, NAME_CHARACTERS)])
        return ir_fail(err, "'%s' cannot name a staging folder", name);
    const char *slash = ir_path_has_suffix(parent, "/") ? "" : "/";
    int length = snprintf(out->folder, sizeof out->folder, "%s%s%s", parent, slash, name);
    return length < ANE_PATH_BYTES || ir_fail(err, "%s: too long for a temporary folder", parent);
}

bool ane_staging_init_private(struct ane_staging *out, const char *parent, struct ir_error *err)
{
    if (!ane_staging_init(out, parent, "anert-XXXXXX", err))
        return false;
    if (!mkdtemp(out->folder))
        return ir_fail(err, "%s: cannot make a temporary folder: %s", parent, strerror(errno));
    if (ane_staging_lock(out, err))
        return true;
    rmdir(out->folder);
    return false;
}

bool ane_staging_init_temporary(struct ane_staging *out, struct ir_error *err)
{
    /* The compiler is another process, so a relative path would mean something else to it. */
    const char *parent = getenv("TMPDIR");
    if (!parent || *parent != '/')
        parent = "/tmp";
    ane_staging_sweep(parent);
    return ane_staging_init_private(out, parent, err);
}

/* A holder unlinks the file before letting go, so a lock counts only while the path still leads to
 * the file that was locked. On failure errno says why. */
static bool take_lock(struct ane_staging *staging, bool create_and_wait)
{
    struct sibling lock = sibling(staging, LOCK_SUFFIX);
    for (;;) {
        int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW | (create_and_wait ? O_CREAT : 0);
        int fd = open(lock.path, flags, 0600);
        if (fd < 0)
            return false;
        struct stat held, named;
        int failure = 0;
        if (fstat(fd, &held) != 0 || held.st_uid != geteuid())
            failure = EACCES;
        else if (flock(fd, create_and_wait ? LOCK_EX : LOCK_EX | LOCK_NB) != 0)
            failure = errno;
        else if (lstat(lock.path, &named) == 0 && named.st_ino == held.st_ino) {
            staging->lock_fd = fd;
            staging->locked = true;
            return true;
        }
        close(fd);
        if (failure && failure != EINTR) {
            errno = failure;
            return false;
        }
    }
}

bool ane_staging_lock(struct ane_staging *staging, struct ir_error *err)
{
    return take_lock(staging, true) ||
           ir_fail(err, "%s: cannot lock the staging folder: %s", staging->folder, strerror(errno));
}

void ane_staging_release(struct ane_staging *staging)
{
    if (!staging->locked)
        return;
    ir_remove_tree(staging->folder);
    unlink(sibling(staging, LOCK_SUFFIX).path);
    close(staging->lock_fd);
    staging->locked = false;
}

bool ane_staging_mark(const struct ane_staging *staging, struct ir_error *err)
{
    return ir_file_write(sibling(staging, MARK_SUFFIX).path, "", 0, err);
}

bool ane_staging_is_marked(const struct ane_staging *staging)
{
    return ir_path_kind(sibling(staging, MARK_SUFFIX).path) != IR_PATH_MISSING;
}

void ane_staging_unmark(const struct ane_staging *staging)
{
    unlink(sibling(staging, MARK_SUFFIX).path);
}

void ane_staging_sweep(const char *parent)
{
    struct ir_arena arena = {0};
    struct ir_error ignored;
    const char **names;
    for (bool ok = ir_list_folder(&arena, parent, &names, &ignored); ok && *names; names++) {
        if (!ir_path_has_suffix(*names, LOCK_SUFFIX))
            continue;
        const char *name = ir_arena_strndup(&arena, *names, strlen(*names) - strlen(LOCK_SUFFIX));
        struct ane_staging staging;
        if (name && ane_staging_init(&staging, parent, name, &ignored) &&
            take_lock(&staging, false))
            ane_staging_release(&staging);
    }
    ir_arena_fini(&arena);
}
