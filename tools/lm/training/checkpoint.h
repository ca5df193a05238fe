/* The file that a run resumes from. docs/training.md gives its layout. */
#ifndef TOOLS_LM_TRAINING_CHECKPOINT_H
#define TOOLS_LM_TRAINING_CHECKPOINT_H

#include "ir/format/json.h"
#include "tools/lm/training/trainer.h"

#include <stdio.h>

#define CHECKPOINT_FORMAT 1

/* Replaces the file in one move, once the new one is on the disk. `run` is the caller's part, and
 * stays the caller's. With no trainer nothing else is stored: that is a run before its first step,
 * whose tensors follow from its settings. */
bool checkpoint_write(const char *path, json_t *run, struct trainer *trainer, struct ir_error *err);

/* A checkpoint that is being read. A zeroed one is safe to close. */
struct checkpoint {
    const char *path; /* Borrowed. */
    FILE *file;
    struct ir_digester *digester;
    json_t *header;
    const json_t *run; /* In the header. */
};

/* Reads and checks the header. Close the checkpoint either way. */
bool checkpoint_open(struct checkpoint *out, const char *path, struct ir_error *err);

/* Reads and checks the rest, into a trainer that has not started. */
bool checkpoint_restore(struct checkpoint *checkpoint, struct trainer *trainer,
                        struct ir_error *err);

void checkpoint_close(struct checkpoint *checkpoint);

#endif
