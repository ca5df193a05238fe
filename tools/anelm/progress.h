/* Shows on stderr how far a long job has come. */
#ifndef TOOLS_ANELM_PROGRESS_H
#define TOOLS_ANELM_PROGRESS_H

#include <stdbool.h>

/* A terminal gets a bar. Starts zeroed, but for the first member. */
struct progress {
    const char *command; /* If not NULL, a stderr that is no terminal gets lines that start so. */
    bool is_on_screen;
    const char *stage; /* Of the last line. */
    double printed_at;
};

/* `user` is a struct progress, and `stage` a literal. A fraction of 1 removes the bar. */
void progress_show(void *user, const char *stage, double fraction);
void progress_clear(struct progress *progress);

#endif
