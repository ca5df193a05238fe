#include "tools/anelm/progress.h"

#include "ir/support/clock.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LINE_SECONDS 5.0 /* Between the lines of one stage. */

void progress_clear(struct progress *progress)
{
    if (progress->is_on_screen)
        fputs("\r\033[K", stderr);
    progress->is_on_screen = false;
}

static void print_line(struct progress *progress, const char *stage, int percent)
{
    double now = ir_seconds();
    if (progress->stage && strcmp(stage, progress->stage) == 0 &&
        now < progress->printed_at + LINE_SECONDS)
        return;
    fprintf(stderr, "%s: %s, %d%%\n", progress->command, stage, percent);
    progress->stage = stage;
    progress->printed_at = now;
}

void progress_show(void *user, const char *stage, double fraction)
{
    static const char full[] = "########################";
    struct progress *progress = user;
    int width = (int)strlen(full), percent = (int)(fraction * 100);
    if (fraction >= 1) {
        progress_clear(progress);
    } else if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r[%-*.*s] %2d%% %.48s\033[K", width, (int)(fraction * width), full,
                percent, stage);
        progress->is_on_screen = true;
    } else if (progress->command) {
        print_line(progress, stage, percent);
    }
}
