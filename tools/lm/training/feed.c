#include "tools/lm/training/feed.h"

#include "ir/support/random.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

bool feed_init(struct feed *feed, const struct feed_options *options, struct ir_error *err)
{
    size_t total = options->data->windows.count, batch = (size_t)options->batch;
    size_t split = options->held_out ? 0 : (size_t)(options->holdout * (double)total);
    size_t length = (size_t)options->data->sequence_length;
    *feed = (struct feed){
        .options = *options,
        .training_count = total - split,
        .held_out_count = options->held_out ? options->held_out->windows.count : split,
        .order = calloc(total, sizeof(size_t)),
        .ordered_epoch = -1,
        .tokens = calloc(batch, (length + 1) * sizeof(int32_t)),
        .counted = calloc(batch, length * sizeof(bool)),
    };
    return (feed->order && feed->tokens && feed->counted) || ir_fail_memory(err);
}

void feed_fini(struct feed *feed)
{
    free(feed->order);
    free(feed->tokens);
    free(feed->counted);
    *feed = (struct feed){0};
}

static void mark_lengths(const struct data *data, bool *used)
{
    for (size_t i = 0; data && i < data->windows.count; i++) {
        const struct data_window *window = &data->windows.items[i];
        int64_t last = window->length - 1;
        while (!data_counts(data, window, last))
            last--;
        used[last] = true;
    }
}

void feed_mark_lengths(const struct feed *feed, bool *used)
{
    mark_lengths(feed->options.data, used);
    mark_lengths(feed->options.held_out, used);
}

/* Where a held-out window lies; the results rise with `index`. Running text gives up its end, which
 * shares least with the rest. Examples may be sorted, so those are taken from all over. */
static size_t held_out_place(const struct feed *feed, size_t index)
{
    if (feed->options.held_out)
        return index;
    if (!feed->options.data->has_examples)
        return feed->training_count + index;
    return (index + 1) * feed->options.data->windows.count / feed->held_out_count - 1;
}

static void shuffle(struct feed *feed, int64_t epoch)
{
    char name[32];
    (void)snprintf(name, sizeof name, "epoch %" PRId64, epoch);
    struct ir_random random = ir_random_start(feed->options.seed, name);
    size_t total = feed->options.data->windows.count, split = total - feed->training_count;
    for (size_t window = 0, held = 0, dealt = 0; window < total; window++) {
        if (held < split && window == held_out_place(feed, held)) {
            held++;
            continue;
        }
        size_t slot = (size_t)ir_random_below(&random, (int64_t)dealt + 1);
        feed->order[dealt++] = feed->order[slot];
        feed->order[slot] = window;
    }
    feed->ordered_epoch = epoch;
}

/* Padding follows the tokens, so causal attention keeps it from all that is counted. */
static void put_window(struct feed *feed, int64_t row, const struct data *data, size_t index)
{
    const struct data_window *window = &data->windows.items[index];
    int64_t length = data->sequence_length;
    int32_t *tokens = feed->tokens + row * (length + 1);
    bool *counted = feed->counted + row * length;
    for (int64_t i = 0; i <= length; i++)
        tokens[i] = i < window->length ? data_token(data, window->start + (size_t)i) : 0;
    for (int64_t i = 1; i <= length; i++)
        counted[i - 1] = data_counts(data, window, i);
}

struct trainer_batch feed_next(struct feed *feed)
{
    int64_t per_epoch = (int64_t)feed->training_count;
    for (int64_t row = 0; row < feed->options.batch; row++, feed->position++) {
        if (feed->position / per_epoch != feed->ordered_epoch)
            shuffle(feed, feed->position / per_epoch);
        put_window(feed, row, feed->options.data, feed->order[feed->position % per_epoch]);
    }
    return (struct trainer_batch){feed->options.batch, feed->tokens, feed->counted};
}

struct trainer_batch feed_held_out(struct feed *feed, size_t index, size_t count)
{
    const struct data *data = feed->options.held_out ? feed->options.held_out : feed->options.data;
    put_window(feed, 0, data, held_out_place(feed, index * feed->held_out_count / count));
    return (struct trainer_batch){1, feed->tokens, feed->counted};
}
