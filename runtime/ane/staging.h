/* Temporary folders for Apple's compiler. Several processes may want one name, so each folder is
 * held by a lock file beside it, which also shows when its owner has died. */
#ifndef RUNTIME_ANE_STAGING_H
#define RUNTIME_ANE_STAGING_H

#include "ir/support/error.h"

#define ANE_PATH_BYTES 1024 /* The most that macOS takes. */

struct ane_staging {
    char folder[ANE_PATH_BYTES];
    bool locked;
    int lock_fd;
};

/* Names PARENT/NAME, unlocked. Touches no file. */
bool ane_staging_init(struct ane_staging *out, const char *parent, const char *name,
                      struct ir_error *err);

/* Makes and locks a folder in `parent` that no one else will ask for. */
bool ane_staging_init_private(struct ane_staging *out, const char *parent, struct ir_error *err);

/* The same in the temporary folder, after sweeping that. */
bool ane_staging_init_temporary(struct ane_staging *out, struct ir_error *err);

/* Waits for any other holder. */
bool ane_staging_lock(struct ane_staging *staging, struct ir_error *err);

/* Removes the folder and the lock file. Does nothing unless locked. */
void ane_staging_release(struct ane_staging *staging);

/* A mark on the folder's name, which outlasts the lock and its holder. Use these while locked. */
bool ane_staging_mark(const struct ane_staging *staging, struct ir_error *err);
bool ane_staging_is_marked(const struct ane_staging *staging);
void ane_staging_unmark(const struct ane_staging *staging);

/* Removes the folders that dead processes of this user left in `parent`. */
void ane_staging_sweep(const char *parent);

#endif
