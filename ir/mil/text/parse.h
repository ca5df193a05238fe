/* Reads MIL text of either dialect. This checks the grammar alone; ir/mil/check.h does the rest. */
#ifndef IR_MIL_TEXT_PARSE_H
#define IR_MIL_TEXT_PARSE_H

#include "ir/mil/tree.h"

/* NULL after reporting errors, one to a statement. The tree's locations borrow `source`, which
 * needs no terminator. For an ir_error in place of diagnostics, see ir/diag/error.h. */
struct mil_program *mil_parse(const struct ir_source *source, struct ir_diags *diags);

/* Whether the first word of a text is `program`. */
bool mil_starts_with_program(const char *text, size_t size_bytes);

#endif
