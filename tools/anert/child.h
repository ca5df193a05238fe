/* Runs this program again, so that a crash or a hang in there is only a result. */
#ifndef TOOLS_ANERT_CHILD_H
#define TOOLS_ANERT_CHILD_H

#include "ir/support/error.h"
#include "ir/support/text.h"

/* Appends the child's stdout and stderr to `output`. Fails, saying how it ended, unless it exits
 * with 0 within the limit. `argv` ends with NULL. */
bool child_run(const char *const *argv, double limit_seconds, struct ir_text *output,
               struct ir_error *err);

#endif
