/* Paths and folders. */
#include "ir/support/file.h"
#include "ir/support/vec.h"

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __APPLE__
#include <mach-o/dyld.h>
#endif

enum ir_path_kind ir_path_kind(const char *path)
{
    struct stat status;
    if (strcmp(path, "-") == 0)
        return IR_PATH_SPECIAL;
    if (stat(path, &status) != 0)
        return IR_PATH_MISSING;
    if (S_ISDIR(status.st_mode))
        return IR_PATH_FOLDER;
    return S_ISREG(status.st_mode) ? IR_PATH_FILE : IR_PATH_SPECIAL;
}

const char *ir_path_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

bool ir_path_has_suffix(const char *path, const char *suffix)
{
    size_t length = strlen(path);
    return length >= strlen(suffix) && strcmp(path + length - strlen(suffix), suffix) == 0;
}

bool ir_path_is_confined(const char *path)
{
    if (!*path || *path == '/')
        return false;
    for (const char *part = path; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return false;
        part += length;
    }
    return true;
}

char *ir_path_folder(struct ir_arena *arena, const char *path)
{
    if (!path)
        return NULL;
    size_t length = (size_t)(ir_path_name(path) - path);
    while (length > 1 && path[length - 1] == '/')
        length--;
    return length ? ir_arena_strndup(arena, path, length) : ir_arena_strdup(arena, ".");
}

char *ir_path_join(struct ir_arena *arena, const char *folder, const char *path)
{
    if (!folder || !path)
        return NULL;
    bool is_here = strcmp(folder, ".") == 0 && strcmp(path, "-") != 0;
    if (*path == '/' || !*folder || is_here)
        return ir_arena_strdup(arena, path);
    return ir_arena_printf(arena, "%s%s%s", folder, ir_path_has_suffix(folder, "/") ? "" : "/",
                           path);
}

/* The folder is the first `length` bytes of `home`. */
static bool is_under(const char *real_path, const char *home, size_t length)
{
    return strncmp(real_path, home, length) == 0 && (real_path[length] == '/' || length == 1);
}

/* In the cache, CACHE/models--NAME/snapshots/REVISION holds only links, to files under CACHE. */
static bool stays_with(const char *real_path, const char *owner, const char *folder)
{
    char *real_folder = realpath(folder, NULL), *real_owner = realpath(owner, NULL);
    bool stays = real_folder && is_under(real_path, real_folder, strlen(real_folder));
    if (!stays && real_owner) {
        const char *end = strstr(real_owner, "/models--");
        end = end ? end : strrchr(real_owner, '/');
        stays = end && is_under(real_path, real_owner, (size_t)(end - real_owner));
    }
    free(real_folder);
    free(real_owner);
    return stays;
}

char *ir_path_of_part(struct ir_arena *arena, const char *owner, const char *name,
                      struct ir_error *err)
{
    const char *folder = ir_path_folder(arena, owner);
    char *path = ir_path_join(arena, folder, name);
    char *real_path = path ? realpath(path, NULL) : NULL;
    bool ok = (path || ir_fail_memory(err)) && ir_file_check_plain(path, err) &&
              (!real_path || stays_with(real_path, owner, folder) ||
               ir_fail(err,
                       "%s: a symbolic link leads out of the model's folder, to %s; move or "
                       "copy the file in",
                       path, real_path));
    free(real_path);
    return ok ? path : NULL;
}

char *ir_path_absolute(struct ir_arena *arena, const char *path)
{
    char *here = realpath(".", NULL);
    char *absolute = ir_path_join(arena, here ? here : ".", path);
    free(here);
    return absolute;
}

static bool make_folder(const char *path, int *made, struct ir_error *err)
{
    if (mkdir(path, 0777) == 0) {
        ++*made;
        return true;
    }
    int cause = errno;
    return ir_path_kind(path) == IR_PATH_FOLDER ||
           ir_fail(err, "%s: cannot make the folder: %s", path,
                   cause == EEXIST ? "a file has that name" : strerror(cause));
}

bool ir_make_folders(const char *path, int *out_made, struct ir_error *err)
{
    char *prefix = calloc(strlen(path) + 1, 1);
    bool ok = prefix || ir_fail_memory(err);
    int made = 0;
    for (size_t end = strspn(path, "/"); ok && path[end]; end += strspn(path + end, "/")) {
        end += strcspn(path + end, "/");
        memcpy(prefix, path, end);
        ok = make_folder(prefix, &made, err);
    }
    if (!ok && made)
        ir_remove_folders(prefix, made);
    free(prefix);
    if (out_made)
        *out_made = ok ? made : 0;
    return ok;
}

void ir_remove_folders(const char *path, int count)
{
    char *prefix = strdup(path);
    size_t length = prefix ? strlen(prefix) : 0;
    /* Steps such as "." and doubled slashes remove nothing, and do not count. */
    while (count > 0 && length > 0) {
        if (rmdir(prefix) == 0)
            count--;
        else if (errno == ENOTEMPTY || errno == EEXIST)
            break;
        while (length > 0 && prefix[--length] != '/')
            continue;
        prefix[length] = '\0';
    }
    free(prefix);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool ir_list_folder(struct ir_arena *arena, const char *path, const char ***out_names,
                    struct ir_error *err)
{
    DIR *folder = opendir(path);
    if (!folder)
        return ir_fail(err, "%s: cannot list: %s", path, strerror(errno));
    IR_VEC(const char *) names = {0};
    bool ok = true;
    for (struct dirent *entry; ok && (entry = readdir(folder));) {
        if (strcmp(entry->d_name, ".") == 0 || strcmp(entry->d_name, "..") == 0)
            continue;
        const char *name = ir_arena_strdup(arena, entry->d_name);
        ok = name && ir_vec_push(&names, name);
    }
    closedir(folder);
    *out_names = NULL;
    if (ok && ir_vec_push(&names, NULL)) {
        qsort((void *)names.items, names.count - 1, sizeof *names.items, compare_names);
        *out_names = ir_arena_copy(arena, names.items, names.count * sizeof *names.items);
    }
    free((void *)names.items);
    return *out_names || ir_fail_memory(err);
}

void ir_remove_tree(const char *path)
{
    struct stat info;
    if (!path || lstat(path, &info) != 0)
        return;
    struct ir_arena arena = {0};
    struct ir_error ignored;
    const char **names;
    if (S_ISDIR(info.st_mode) && ir_list_folder(&arena, path, &names, &ignored)) {
        for (; *names; names++)
            ir_remove_tree(ir_path_join(&arena, path, *names));
    }
    ir_arena_fini(&arena);
    remove(path);
}

bool ir_program_path(char out[IR_PATH_BYTES])
{
#ifdef __APPLE__
    uint32_t capacity = IR_PATH_BYTES;
    return _NSGetExecutablePath(out, &capacity) == 0;
#else
    return snprintf(out, IR_PATH_BYTES, "/proc/self/exe") > 0;
#endif
}
