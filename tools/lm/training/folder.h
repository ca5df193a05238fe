/* A run's folder, which one trainer holds at a time. */
#ifndef TOOLS_LM_TRAINING_FOLDER_H
#define TOOLS_LM_TRAINING_FOLDER_H

#include "ir/support/error.h"

/* A zeroed folder is safe to close. */
struct folder {
    const char *path; /* Borrowed. */
    const char *checkpoint, *log, *curve;
    bool held;
    bool was_empty; /* So all that it holds is this process's. */
    int lock_fd, made_count;
    struct ir_arena arena;
};

/* Takes a folder that is missing or empty. Close it either way. */
bool folder_create(struct folder *out, const char *path, struct ir_error *err);

/* Takes a folder that has a checkpoint, and clears away what a killed run left half written. */
bool folder_reopen(struct folder *out, const char *path, struct ir_error *err);

/* For a run that failed before its first step: undoes folder_create, if that succeeded. */
void folder_abandon(struct folder *folder);

void folder_close(struct folder *folder);

/* Waits until what was written is on the disk. `path` is for the message. */
bool folder_flush_file(int fd, const char *path, struct ir_error *err);

#endif
