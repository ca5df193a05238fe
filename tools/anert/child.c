/* A fork alone would not do: Apple's frameworks are not safe to use after one. */
#include "tools/anert/child.h"

#include "ir/support/clock.h"
#include "ir/support/file.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

/* Returns 0 or an errno. */
static int spawn_self(const char *const *argv, const int pipe_ends[2], pid_t *out_pid)
{
    char path[IR_PATH_BYTES];
    if (!ir_program_path(path))
        return ENAMETOOLONG;
    posix_spawn_file_actions_t actions;
    int failure = posix_spawn_file_actions_init(&actions);
    if (failure)
        return failure;
    if (!(failure = posix_spawn_file_actions_addclose(&actions, pipe_ends[0])) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDOUT_FILENO)) &&
        !(failure = posix_spawn_file_actions_adddup2(&actions, pipe_ends[1], STDERR_FILENO)))
        failure = posix_spawn(out_pid, path, &actions, NULL, (char *const *)argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

/* False if the time runs out before the pipe's end. */
static bool drain(int fd, double limit_seconds, struct ir_text *output)
{
    double deadline = ir_seconds() + limit_seconds;
    for (double left; (left = deadline - ir_seconds()) > 0;) {
        if (poll(&(struct pollfd){fd, POLLIN, 0}, 1, (int)ceil(fmin(left, 60) * 1000)) <= 0)
            continue;
        char piece[4096];
        ssize_t count = read(fd, piece, sizeof piece);
        if (count > 0)
            ir_text_append(output, piece, (size_t)count);
        else if (count == 0 || errno != EINTR)
            return true;
    }
    return false;
}

bool child_run(const char *const *argv, double limit_seconds, struct ir_text *output,
               struct ir_error *err)
{
    int ends[2];
    if (pipe(ends) != 0)
        return ir_fail(err, "cannot start a process: %s", strerror(errno));
    pid_t pid;
    int failure = spawn_self(argv, ends, &pid);
    close(ends[1]);
    bool in_time = failure || drain(ends[0], limit_seconds, output);
    close(ends[0]);
    if (failure)
        return ir_fail(err, "cannot start a process: %s", strerror(failure));

    if (!in_time)
        kill(pid, SIGKILL);
    int status = 0;
    while (waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    if (!in_time)
        return ir_fail(err, "timed out after %g s", limit_seconds);
    if (WIFSIGNALED(status))
        return ir_fail(err, "crashed with signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 || ir_fail(err, "exited with status %d", WEXITSTATUS(status));
}
