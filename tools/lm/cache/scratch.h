/* A temporary folder that does not outlast this process, however that ends. It holds as many bytes
 * as a model does, and Ctrl-C or a closed pipe is an everyday way to end. */
#ifndef TOOLS_LM_CACHE_SCRATCH_H
#define TOOLS_LM_CACHE_SCRATCH_H

#include "ir/support/error.h"

#include <sys/types.h>

/* A zeroed one is safe to remove. */
struct scratch_folder {
    const char *path;
    pid_t sweeper; /* 0 if none could be started. */
    int lifeline_fd;
};

bool scratch_folder_make(struct scratch_folder *out, struct ir_arena *arena, struct ir_error *err);
void scratch_folder_remove(struct scratch_folder *folder);

#endif
