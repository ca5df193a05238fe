/* Places in source files, and the sink that receives what a library has to say about them. */
#ifndef IR_DIAG_DIAG_H
#define IR_DIAG_DIAG_H

#include "ir/support/text.h"

struct ir_source {
    const char *path;
    const char *text; /* NULL when only the path is known. */
    size_t size_bytes;
    const uint32_t *line_starts; /* The offset of each line in `text`. */
    uint32_t line_count;
};

/* Indexes the lines. Copies `path` and borrows `text`. NULL when memory runs out. */
struct ir_source *ir_source_create(struct ir_arena *arena, const char *path, const char *text,
                                   size_t size_bytes);

/* A zeroed location is nowhere; one with line 0 is a whole file. */
struct ir_loc {
    const struct ir_source *source;
    const struct ir_call *call; /* The innermost func call that led here, or NULL. */
    uint32_t line, column;      /* From 1. Columns count bytes. */
};

struct ir_call {
    const char *callee;
    struct ir_loc site;
};

enum ir_severity { IR_ERROR, IR_WARNING, IR_REMARK, IR_NOTE };

/* Valid during the callback. A note belongs to the diagnostic before it. */
struct ir_diag {
    enum ir_severity severity;
    struct ir_loc loc;
    const char *message;
};

struct ir_diags {
    void (*receive)(void *user, const struct ir_diag *diag); /* NULL only counts. */
    void *user;
    bool warnings_are_errors;
    bool remarks; /* Without it remarks, and their notes, are dropped. */
    int error_count, warning_count;
    bool dropped_last;
};

void ir_report(struct ir_diags *diags, enum ir_severity severity, struct ir_loc loc,
               const char *format, ...) IR_PRINTF(4, 5);
void ir_vreport(struct ir_diags *diags, enum ir_severity severity, struct ir_loc loc,
                const char *format, va_list args) IR_PRINTF(4, 0);

#endif
