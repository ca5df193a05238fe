#include "ir/diag/diag.h"

static const char *next_line(const char *at, const char *end)
{
    const char *newline = at < end ? memchr(at, '\n', (size_t)(end - at)) : NULL;
    return newline ? newline + 1 : NULL;
}

struct ir_source *ir_source_create(struct ir_arena *arena, const char *path, const char *text,
                                   size_t size_bytes)
{
    struct ir_source *source = ir_arena_alloc(arena, sizeof *source);
    if (!source || !(source->path = ir_arena_strdup(arena, path)))
        return NULL;
    if (!text)
        return source;

    const char *end = text + (size_bytes < UINT32_MAX ? size_bytes : UINT32_MAX - 1);
    size_t count = 0;
    for (const char *line = text; line; line = next_line(line, end))
        count++;
    uint32_t *starts = ir_arena_array(arena, count, sizeof *starts);
    if (!starts)
        return NULL;
    for (const char *line = text; line; line = next_line(line, end))
        starts[source->line_count++] = (uint32_t)(line - text);
    source->text = text;
    source->size_bytes = size_bytes;
    source->line_starts = starts;
    return source;
}

void ir_vreport(struct ir_diags *diags, enum ir_severity severity, struct ir_loc loc,
                const char *format, va_list args)
{
    if (severity != IR_NOTE)
        diags->dropped_last = severity == IR_REMARK && !diags->remarks;
    if (diags->dropped_last)
        return;
    if (severity == IR_WARNING && diags->warnings_are_errors)
        severity = IR_ERROR;
    diags->error_count += severity == IR_ERROR;
    diags->warning_count += severity == IR_WARNING;
    if (!diags->receive)
        return;

    struct ir_text message = {0};
    ir_text_vprintf(&message, format, args);
    struct ir_diag diag = {severity, loc,
                           message.failed ? "out of memory" : ir_text_string(&message)};
    diags->receive(diags->user, &diag);
    ir_text_fini(&message);
}

void ir_report(struct ir_diags *diags, enum ir_severity severity, struct ir_loc loc,
               const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_vreport(diags, severity, loc, format, args);
    va_end(args);
}
