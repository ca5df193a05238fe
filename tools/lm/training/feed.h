/* Deals windows out in batches: shuffled for training, and the same ones for each evaluation. */
#ifndef TOOLS_LM_TRAINING_FEED_H
#define TOOLS_LM_TRAINING_FEED_H

#include "tools/lm/training/data.h"
#include "tools/lm/training/trainer.h"

struct feed_options {
    const struct data *data;
    const struct data *held_out; /* NULL takes the share `holdout` of `data`, rounded down. */
    double holdout;
    int64_t batch;
    uint64_t seed;
};

/* An epoch's order follows from the seed and the epoch's number, so `position` is all the state
 * that there is. A zeroed feed is safe to finalize. */
struct feed {
    struct feed_options options;
    int64_t position; /* Windows dealt so far. */
    size_t training_count, held_out_count;
    size_t *order;
    int64_t ordered_epoch;
    int32_t *tokens;
    bool *counted;
};

/* Keeps the data. */
bool feed_init(struct feed *feed, const struct feed_options *options, struct ir_error *err);
void feed_fini(struct feed *feed);

/* Marks the trainer's used_lengths for all the windows. */
void feed_mark_lengths(const struct feed *feed, bool *used);

/* A batch is valid until the next call. */
struct trainer_batch feed_next(struct feed *feed);

/* One of `count` held-out windows that are spread evenly over them all. */
struct trainer_batch feed_held_out(struct feed *feed, size_t index, size_t count);

#endif
