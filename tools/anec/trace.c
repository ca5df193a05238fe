#include "tools/anec/trace.h"

#include "ir/support/clock.h"
#include "ir/support/file.h"

#include <stdio.h>

static void record(struct trace *trace, const char *name, double seconds, const char *remark)
{
    trace->total_seconds += seconds;
    ir_text_printf(&trace->timings, "%10.3f ms  %s%s\n", 1e3 * seconds, name, remark);
}

void trace_begin_step(struct trace *trace)
{
    trace->step_start = ir_seconds();
}

void trace_end_step(struct trace *trace, const char *name)
{
    record(trace, name, ir_seconds() - trace->step_start, "");
}

void trace_finish(struct trace *trace)
{
    if (trace->options->time_passes && trace->timings.length)
        fprintf(stderr, "%s%10.3f ms  total\n", ir_text_string(&trace->timings),
                1e3 * trace->total_seconds);
    ir_text_fini(&trace->timings);
}

static bool wants_dump(const struct options *options, const struct anec_pass_event *event)
{
    if (options->dump_changed && event->finished && !event->changed)
        return false;
    if ((options->dump_dir || options->dump_changed) && !options->dump_before.items &&
        !options->dump_after.items)
        return event->finished;
    struct cli_list names = event->finished ? options->dump_after : options->dump_before;
    for (size_t i = 0; i < names.count; i++)
        if (strcmp(names.items[i], "all") == 0 || strcmp(names.items[i], event->pass) == 0)
            return true;
    return false;
}

static bool write_dump(struct trace *trace, const char *when, const char *pass, const char *text)
{
    const char *folder = trace->options->dump_dir;
    struct ir_text path = {0};
    ir_text_printf(&path, "%s/%03d-%s-%s.gir", folder, trace->dump_count++, when, pass);
    struct ir_error err;
    bool ok = ir_make_folders(folder, NULL, &err) &&
              ir_file_write(ir_text_string(&path), text, strlen(text), &err);
    if (!ok)
        cli_error("anec", "%s", err.message);
    ir_text_fini(&path);
    return ok;
}

bool trace_pass(void *user, struct anec_model *model, const struct anec_pass_event *event)
{
    struct trace *trace = user;
    const char *remark = event->finished && !event->changed ? " (no change)" : "";
    if (event->finished)
        record(trace, event->pass, event->seconds, remark);
    if (!wants_dump(trace->options, event))
        return true;
    const char *when = event->finished ? "after" : "before";
    const char *text = anec_print(model, ANEC_GIR);
    if (text && trace->options->dump_dir)
        return write_dump(trace, when, event->pass, text);
    if (text)
        fprintf(stderr, "// Dump %s %s%s\n%s", when, event->pass, remark, text);
    return text != NULL;
}
