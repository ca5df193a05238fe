#include "ir/diag/render.h"

#include <stdio.h>

enum { SHOWN_BYTES = 160, SHOWN_CALLS_AT_EACH_END = 4 };

static const char *ir_severity_name(enum ir_severity severity)
{
    static const char *const names[] = {
        [IR_ERROR] = "error", [IR_WARNING] = "warning", [IR_REMARK] = "remark", [IR_NOTE] = "note"};
    return names[severity];
}

static bool continues_character(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* A control character in a file must not steer the terminal. */
static void append_visible(struct ir_text *out, const char *text, const char *end)
{
    for (; text < end; text++) {
        bool control = ((unsigned char)*text < ' ' && *text != '\t') || *text == 0x7f;
        ir_text_append(out, control ? "?" : text, 1);
    }
}

/* Of a long line, only the part around the caret is shown. */
static void render_excerpt(struct ir_loc loc, struct ir_text *out)
{
    const struct ir_source *source = loc.source;
    const char *line = source->text + source->line_starts[loc.line - 1];
    const char *line_end =
        source->text +
        (loc.line < source->line_count ? source->line_starts[loc.line] : source->size_bytes);
    while (line_end > line && (line_end[-1] == '\n' || line_end[-1] == '\r'))
        line_end--;
    const char *caret = loc.column - 1 < line_end - line ? line + loc.column - 1 : line_end;

    const char *start = line, *end = line_end;
    if (end - start > SHOWN_BYTES && caret - start > SHOWN_BYTES / 2)
        start = caret - SHOWN_BYTES / 2;
    if (end - start > SHOWN_BYTES)
        end = start + SHOWN_BYTES;
    while (start < caret && continues_character(*start))
        start++;
    while (end < line_end && end > caret && continues_character(*end))
        end--;

    ir_text_puts(out, start > line ? "..." : "");
    append_visible(out, start, end);
    ir_text_puts(out, end < line_end ? "...\n" : "\n");
    ir_text_puts(out, start > line ? "   " : "");
    for (const char *at = start; at < caret; at++) {
        if (!continues_character(*at))
            ir_text_putc(out, *at == '\t' ? '\t' : ' ');
    }
    ir_text_puts(out, "^\n");
}

static void render_heading(struct ir_loc loc, enum ir_severity severity, struct ir_text *out)
{
    if (loc.source) {
        ir_text_puts(out, loc.source->path);
        if (loc.line)
            ir_text_printf(out, ":%u", loc.line);
        if (loc.line && loc.column)
            ir_text_printf(out, ":%u", loc.column);
        ir_text_puts(out, ": ");
    }
    ir_text_printf(out, "%s: ", ir_severity_name(severity));
}

void ir_note_calls(const struct ir_diag *diag, void (*receive)(void *, const struct ir_diag *),
                   void *user)
{
    const struct ir_call *innermost = diag->severity == IR_NOTE ? NULL : diag->loc.call;
    int hidden = -2 * SHOWN_CALLS_AT_EACH_END, position = -SHOWN_CALLS_AT_EACH_END;
    for (const struct ir_call *call = innermost; call; call = call->site.call)
        hidden++;
    for (const struct ir_call *call = innermost; call; call = call->site.call, position++) {
        char message[256];
        struct ir_diag note = {IR_NOTE, call->site, message};
        if (hidden < 2 || position < 0 || position >= hidden) {
            snprintf(message, sizeof message, "in '%.200s', called here", call->callee);
            receive(user, &note);
        } else if (position == 0) {
            snprintf(message, sizeof message, "%d calls are not shown", hidden);
            note.loc.column = 0;
            receive(user, &note);
        }
    }
}

void ir_render_alone(void *text, const struct ir_diag *diag)
{
    struct ir_text *out = text;
    struct ir_loc loc = diag->loc;
    render_heading(loc, diag->severity, out);
    for (const char *line = diag->message; *line;) {
        size_t length = strcspn(line, "\n");
        append_visible(out, line, line + length);
        line += length;
        if (*line)
            ir_text_putc(out, *line++);
    }
    ir_text_putc(out, '\n');
    if (loc.source && loc.source->text && loc.line && loc.line <= loc.source->line_count &&
        loc.column)
        render_excerpt(loc, out);
}

void ir_render(const struct ir_diag *diag, struct ir_text *out)
{
    ir_render_alone(out, diag);
    ir_note_calls(diag, ir_render_alone, out);
}

void ir_render_to_stream(void *stream, const struct ir_diag *diag)
{
    struct ir_text text = {0};
    ir_render(diag, &text);
    fputs(text.failed ? diag->message : ir_text_string(&text), stream);
    ir_text_fini(&text);
}
