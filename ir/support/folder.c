#define _GNU_SOURCE /* NOLINT(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#include "ir/support/folder.h"

#include "ir/support/file.h"
#include "ir/support/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static bool find_place(struct ir_folder_writer *writer, const char *path)
{
    size_t length = strlen(path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    const char *bare = ir_arena_strndup(&writer->arena, path, length);
    char *target = bare ? ir_path_behind_link(bare) : NULL;
    writer->path = target ? ir_arena_strdup(&writer->arena, target) : NULL;
    writer->parent = ir_path_folder(&writer->arena, writer->path);
    free(target);
    return writer->parent != NULL;
}

/* An empty folder that no one else has. NULL with the cause in errno. */
static const char *make_temporary(struct ir_folder_writer *writer)
{
    for (int attempt = 0;; attempt++) {
        const char *path = ir_arena_printf(&writer->arena, "%s/" IR_TEMPORARY_PREFIX "%ld-%d",
                                           writer->parent, (long)getpid(), attempt);
        if (!path || mkdir(path, 0777) == 0)
            return path;
        if (errno != EEXIST)
            return NULL;
    }
}

static bool fail_writing(const struct ir_folder_writer *writer, struct ir_error *err)
{
    return ir_fail(err, "%s: cannot write: %s", writer->path, strerror(errno));
}

bool ir_folder_writer_open(struct ir_folder_writer *out, const char *path, struct ir_error *err)
{
    *out = (struct ir_folder_writer){0};
    if (!find_place(out, path))
        return ir_fail_memory(err);
    if (!ir_make_folders(out->parent, &out->parents_made, err))
        return false;
    ir_remove_abandoned(&out->arena, out->parent);
    out->temporary = make_temporary(out);
    if (!out->temporary)
        return fail_writing(out, err);
    out->lock = ir_lock_folder(out->temporary, IR_LOCK_EXCLUSIVE);
    return true;
}

bool ir_path_exchange(const char *a, const char *b)
{
#ifdef __APPLE__
    return renamex_np(a, b, RENAME_SWAP) == 0;
#else
    return renameat2(AT_FDCWD, a, AT_FDCWD, b, RENAME_EXCHANGE) == 0;
#endif
}

/* For file systems that cannot exchange. A kill between the renames leaves no folder. */
static bool replace_in_steps(struct ir_folder_writer *writer)
{
    const char *aside = make_temporary(writer);
    bool moved = aside && rename(writer->path, aside) == 0;
    bool ok = moved && rename(writer->temporary, writer->path) == 0;
    int cause = errno;
    if (ok || !moved || rename(aside, writer->path) == 0)
        ir_remove_tree(aside);
    errno = cause;
    return ok;
}

/* While one waits for a folder's lock, another folder may take its name. */
static int lock_current(const char *path, enum ir_lock kind)
{
    for (;;) {
        struct stat held, named;
        int lock = ir_lock_folder(path, kind);
        if (lock < 0 || fstat(lock, &held) != 0 || stat(path, &named) != 0 ||
            held.st_ino == named.st_ino)
            return lock;
        ir_unlock_folder(lock);
    }
}

int ir_hold_folder(const char *path)
{
    return lock_current(path, IR_LOCK_SHARED);
}

bool ir_folder_writer_commit(struct ir_folder_writer *writer, struct ir_error *err)
{
    int lock = lock_current(writer->path, IR_LOCK_EXCLUSIVE);
    bool ok = rename(writer->temporary, writer->path) == 0 ||
              ir_path_exchange(writer->temporary, writer->path) || replace_in_steps(writer) ||
              fail_writing(writer, err);
    ir_unlock_folder(lock);
    return ok;
}

void ir_folder_writer_blame(const struct ir_folder_writer *writer, struct ir_error *err)
{
    if (writer->temporary && ir_has_prefix(err->message, writer->temporary)) {
        struct ir_error old = *err;
        ir_error_set(err, "%s%s", writer->path, old.message + strlen(writer->temporary));
    }
}

void ir_folder_writer_fini(struct ir_folder_writer *writer)
{
    if (writer->temporary) {
        ir_remove_tree(writer->temporary);
        ir_unlock_folder(writer->lock);
    }
    if (writer->parents_made)
        ir_remove_folders(writer->parent, writer->parents_made);
    ir_arena_fini(&writer->arena);
    *writer = (struct ir_folder_writer){0};
}
