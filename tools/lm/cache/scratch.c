/* A signal handler could not safely remove a tree, and would miss SIGKILL. So a shell waits on a
 * pipe that only this process holds open, and removes the folder when the pipe closes. */
#include "tools/lm/cache/scratch.h"

#include "ir/support/file.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* Returns 0 on failure. The shell has a process group of its own, which Ctrl-C does not reach. */
static pid_t spawn_sweeper(const char *path, int input_fd)
{
    const char *argv[] = {"sh",    "-c", "read -r _; command -p rm -rf -- \"$1\"",
                          "anelm", path, NULL};
    char *no_environment[] = {NULL};
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    pid_t pid = 0;
    if (posix_spawn_file_actions_init(&actions))
        return 0;
    if (!posix_spawnattr_init(&attributes)) {
        if (posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP) ||
            posix_spawn_file_actions_adddup2(&actions, input_fd, STDIN_FILENO) ||
            posix_spawn(&pid, "/bin/sh", &actions, &attributes, (char *const *)argv,
                        no_environment))
            pid = 0;
        posix_spawnattr_destroy(&attributes);
    }
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

/* The folder is still of use without one. */
static void start_sweeper(struct scratch_folder *folder)
{
    int ends[2];
    if (pipe(ends) != 0)
        return;
    if (fcntl(ends[1], F_SETFD, FD_CLOEXEC) == 0)
        folder->sweeper = spawn_sweeper(folder->path, ends[0]);
    close(ends[0]);
    if (folder->sweeper)
        folder->lifeline_fd = ends[1];
    else
        close(ends[1]);
}

bool scratch_folder_make(struct scratch_folder *out, struct ir_arena *arena, struct ir_error *err)
{
    *out = (struct scratch_folder){0};
    const char *parent = getenv("TMPDIR");
    if (!parent || !*parent)
        parent = "/tmp";
    char *path = ir_path_join(arena, parent, "anelm-XXXXXX");
    if (!path)
        return ir_fail_memory(err);
    if (!mkdtemp(path))
        return ir_fail(err, "%s: cannot make a temporary folder: %s", parent, strerror(errno));
    out->path = path;
    start_sweeper(out);
    return true;
}

void scratch_folder_remove(struct scratch_folder *folder)
{
    if (folder->path)
        ir_remove_tree(folder->path);
    if (folder->sweeper) {
        close(folder->lifeline_fd);
        waitpid(folder->sweeper, NULL, 0);
    }
    *folder = (struct scratch_folder){0};
}
