/* Diagnostics as people read them:
 *
 *     net.gir:4:9: error: unknown name 'gian'; did you mean 'gain'?
 *       y = x * gian
 *               ^
 *     net.gir:9:7: note: in 'scale', called here
 *     ...
 */
#ifndef IR_DIAG_RENDER_H
#define IR_DIAG_RENDER_H

#include "ir/diag/diag.h"

/* Appends whole lines. One that has no source starts with its severity. */
void ir_render(const struct ir_diag *diag, struct ir_text *out);

/* Its two halves: the diagnostic itself, appended to a struct ir_text, and a note for each of the
 * calls that led to it. */
void ir_render_alone(void *text, const struct ir_diag *diag);
void ir_note_calls(const struct ir_diag *diag, void (*receive)(void *, const struct ir_diag *),
                   void *user);

/* A `receive` for struct ir_diags, whose `user` is the FILE * to write to. */
void ir_render_to_stream(void *stream, const struct ir_diag *diag);

#endif
