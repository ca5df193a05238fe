/* One training run: inputs.c and setup.c open it, loop.c steps it, and save.c carries it between
 * processes. */
#ifndef TOOLS_ANELM_TRAIN_RUN_H
#define TOOLS_ANELM_TRAIN_RUN_H

#include "tools/anelm/progress.h"
#include "tools/anelm/train/log.h"
#include "tools/anelm/train/settings.h"
#include "tools/anelm/train/show.h"
#include "tools/lm/training/checkpoint.h"
#include "tools/lm/training/feed.h"
#include "tools/lm/training/folder.h"
#include "tools/lm/training/trainee.h"

/* Start it zeroed, but for the settings that were given. */
struct train_run {
    struct train_settings settings;
    struct folder folder;
    struct origin origin;
    struct lm_compression compression;
    struct progress progress;
    struct data data, eval_data;
    struct feed feed;
    struct token_list sample_prompt;
    json_t *variables;           /* For the chat template, or NULL. */
    struct lora_adapter adapter; /* That the run goes on from; without a model if there is none. */
    bool is_from_first_release;  /* Its data must be read as release 0.1.0 read it. */
    struct trainee trainee;
    struct anert_device *device;
    const char *backend; /* That took the last step, or NULL. */
    struct train_log log;
    struct display display;

    int64_t step;       /* Steps taken. */
    int64_t saved_step; /* Of the checkpoint on disk. */
    bool has_checkpoint;
    /* The last step's record, until it is logged. It waits for the step's evaluation and sample,
     * which after a restart are the next process's first job. */
    json_t *record;
    struct ir_arena arena;
};

/* Opens the model and the data, and settles the settings. It writes nothing. */
bool run_open_inputs(struct train_run *run, struct ir_error *err);

/* Everything short of compiling. Leaves a checkpoint in the folder. Close the run either way. */
bool run_open(struct train_run *run, struct ir_error *err);

/* Opens the device and compiles. */
bool run_start(struct train_run *run, struct ir_error *err);
void run_close(struct train_run *run);

enum run_end { RUN_FAILED, RUN_FINISHED, RUN_INTERRUPTED, RUN_NEEDS_RESTART };

/* Takes steps, and but for RUN_FAILED has saved them all when it returns. */
enum run_end run_train(struct train_run *run, struct ir_error *err);

/* Writes the checkpoint, and once there is a step also the model or adapter and the curve. */
bool run_save(struct train_run *run, struct ir_error *err);

/* A resume's two halves. The first says what to open; the second checks it and loads the rest. */
bool run_restore_settings(struct train_run *run, const struct checkpoint *checkpoint,
                          struct ir_error *err);
bool run_restore_state(struct train_run *run, struct checkpoint *checkpoint, struct ir_error *err);

/* The mean loss over the held-out windows, or NaN if an interrupt cut that short. */
bool run_evaluate(struct train_run *run, double *out_loss, struct ir_error *err);

/* The prompt and its continuation, as far as that got before an interrupt. */
bool run_sample(struct train_run *run, struct ir_text *out, struct ir_error *err);

#endif
