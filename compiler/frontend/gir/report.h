/* Stands between the front end and the caller's sink. A loop or a func runs one piece of text many
 * times, and a mistake in it should be reported once. */
#ifndef COMPILER_FRONTEND_GIR_REPORT_H
#define COMPILER_FRONTEND_GIR_REPORT_H

#include "ir/diag/diag.h"
#include "ir/support/map.h"

struct gir_reporter {
    struct ir_diags diags; /* Report here. Its counts include the repeats. */
    struct ir_diags *outer;
    struct ir_map seen;
    struct ir_arena arena;
    int errors_shown;
    bool dropped_last;
    bool stopped; /* Going on would be of no use, and nothing more is reported. */
};

void gir_reporter_init(struct gir_reporter *reporter, struct ir_diags *outer);
void gir_reporter_fini(struct gir_reporter *reporter);

/* An error, with "; did you mean 'NEAREST'?" unless `nearest` is NULL. */
void gir_report_unknown(struct gir_reporter *reporter, struct ir_loc loc, const char *nearest,
                        const char *format, ...) IR_PRINTF(4, 5);

/* Reports that memory ran out, and stops. Returns false. */
bool gir_out_of_memory(struct gir_reporter *reporter);

/* `line_hint` is a line, from 1, that the offset is likely to be on or just after. */
struct ir_loc gir_locate(const struct ir_source *source, uint32_t offset, uint32_t line_hint);

#endif
