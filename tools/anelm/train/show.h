/* All that `anelm train` says while it works. */
#ifndef TOOLS_ANELM_TRAIN_SHOW_H
#define TOOLS_ANELM_TRAIN_SHOW_H

#include "ir/format/json.h"

struct train_run;

/* Starts zeroed. */
struct display {
    bool line_is_open; /* A terminal shows a progress line, which the next output replaces. */
    int64_t steps;     /* That this process has shown or passed over. */
    double first_at, shown_at;
    double tokens, seconds; /* Since the last progress line. */
};

void show_line(struct display *display, const char *format, ...) IR_PRINTF(2, 3);
void show_warning(void *display, const char *message);
void show_format(void *display, const char *format);
void show_start(struct train_run *run);
void show_step(struct train_run *run, const json_t *record);
void show_evaluation(struct display *display, int64_t step, double loss);

/* On stdout: the first window of the data, in runs of tokens that the loss counts or does not. */
bool show_example(const struct train_run *run, struct ir_error *err);

/* Keeps the progress line, and moves below it. */
void show_end(struct display *display);

#endif
