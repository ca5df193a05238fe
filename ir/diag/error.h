/* Lets code that reports through an ir_error call code that reports diagnostics. */
#ifndef IR_DIAG_ERROR_H
#define IR_DIAG_ERROR_H

#include "ir/diag/diag.h"
#include "ir/support/error.h"

/* A sink that empties `err`, then adds errors and their notes to it while there is room, one a
 * line, as "file:line:col: message". */
struct ir_diags ir_diags_into_error(struct ir_error *err);

#endif
