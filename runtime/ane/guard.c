/* The frameworks share our stdio buffer, so it is flushed on the way in, to where stdout led, and
 * on the way out, to stderr. */
#include "runtime/ane/guard.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static struct {
    pthread_mutex_t mutex;
    bool wanted;
    int depth;
    int saved_fd; /* What stdout was, or -1 while it is not diverted. */
} guard = {PTHREAD_MUTEX_INITIALIZER, .saved_fd = -1};

void anert_guard_stdout(void)
{
    pthread_mutex_lock(&guard.mutex);
    guard.wanted = true;
    pthread_mutex_unlock(&guard.mutex);
}

void ane_guard_begin(void)
{
    pthread_mutex_lock(&guard.mutex);
    if (guard.depth++ == 0 && guard.wanted) {
        fflush(stdout);
        guard.saved_fd = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        if (guard.saved_fd >= 0)
            dup2(STDERR_FILENO, STDOUT_FILENO);
    }
    pthread_mutex_unlock(&guard.mutex);
}

enum anert_status ane_guard_end(enum anert_status status)
{
    pthread_mutex_lock(&guard.mutex);
    if (--guard.depth == 0 && guard.saved_fd >= 0) {
        fflush(stdout);
        dup2(guard.saved_fd, STDOUT_FILENO);
        close(guard.saved_fd);
        guard.saved_fd = -1;
    }
    pthread_mutex_unlock(&guard.mutex);
    return status;
}
