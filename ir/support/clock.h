/* A clock for measuring spans of time. */
#ifndef IR_SUPPORT_CLOCK_H
#define IR_SUPPORT_CLOCK_H

#include <time.h>

/* Since some fixed moment. Never goes back. macOS rounds the plain monotonic clock to 1 us. */
static inline double ir_seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_RAW, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

#endif
