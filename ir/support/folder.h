/* A folder that is written as a whole. It is filled under another name, and until it is committed
 * whatever has its own name is untouched. */
#ifndef IR_SUPPORT_FOLDER_H
#define IR_SUPPORT_FOLDER_H

#include "ir/support/error.h"

/* A zeroed one is safe to finalize. */
struct ir_folder_writer {
    const char *path, *parent;
    const char *temporary; /* The folder to fill. */
    int lock, parents_made;
    struct ir_arena arena;
};

/* Makes the folders above it, and removes from there what killed writers have left. */
bool ir_folder_writer_open(struct ir_folder_writer *out, const char *path, struct ir_error *err);

/* The old folder and the new change places in one step, where the file system can do that. */
bool ir_folder_writer_commit(struct ir_folder_writer *writer, struct ir_error *err);

/* For a reader of several files: no writer replaces the folder until ir_unlock_folder. */
int ir_hold_folder(const char *path);

/* If an error is about a file in the temporary folder, names that by the folder's real name. */
void ir_folder_writer_blame(const struct ir_folder_writer *writer, struct ir_error *err);

/* Removes the old folder after a commit, and otherwise all that was made. */
void ir_folder_writer_fini(struct ir_folder_writer *writer);

#endif
