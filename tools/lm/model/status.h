/* From the runtime's errors to ours. */
#ifndef TOOLS_LM_MODEL_STATUS_H
#define TOOLS_LM_MODEL_STATUS_H

#include "ir/support/error.h"
#include "runtime/anert.h"

static inline bool lm_fail_because(struct ir_error *err, const struct anert_error *why)
{
    return ir_fail(err, "%s", why->message);
}

#endif
