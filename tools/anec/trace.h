/* Watching the passes: --dump-before, --dump-after and --time-passes. */
#ifndef TOOLS_ANEC_TRACE_H
#define TOOLS_ANEC_TRACE_H

#include "ir/support/text.h"
#include "tools/anec/options.h"

/* Start with the options alone. */
struct trace {
    const struct options *options;
    int dump_count;
    struct ir_text timings;
    double step_start, total_seconds;
};

/* An anec_observer, whose `user` is the trace. */
bool trace_pass(void *user, struct anec_model *model, const struct anec_pass_event *event);

/* Times a step that is not a pass. */
void trace_begin_step(struct trace *trace);
void trace_end_step(struct trace *trace, const char *name);

/* Prints the timings, if they were asked for, and frees the trace. */
void trace_finish(struct trace *trace);

#endif
