#include "ir/diag/error.h"

#include <stdio.h>

static void append_to_error(void *user, const struct ir_diag *diag)
{
    struct ir_error *err = user;
    size_t used = strlen(err->message);
    if (diag->severity != IR_ERROR && (diag->severity != IR_NOTE || used == 0))
        return;

    struct ir_text line = {0};
    if (used > 0)
        ir_text_putc(&line, '\n');
    if (diag->loc.source && diag->loc.line)
        ir_text_printf(&line, "%s:%u:%u: ", diag->loc.source->path, diag->loc.line,
                       diag->loc.column);
    else if (diag->loc.source)
        ir_text_printf(&line, "%s: ", diag->loc.source->path);
    ir_text_printf(&line, "%s%s", diag->severity == IR_NOTE ? "note: " : "", diag->message);
    if (used == 0 || used + line.length < sizeof err->message)
        snprintf(err->message + used, sizeof err->message - used, "%s",
                 line.failed ? diag->message : ir_text_string(&line));
    ir_text_fini(&line);
}

struct ir_diags ir_diags_into_error(struct ir_error *err)
{
    err->message[0] = '\0';
    return (struct ir_diags){.receive = append_to_error, .user = err};
}
