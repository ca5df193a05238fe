/* How a public function checks its arguments and reports a failure. */
#ifndef RUNTIME_STATUS_H
#define RUNTIME_STATUS_H

#include "ir/support/error.h"
#include "runtime/anert.h"

/* For `return rt_fail(err, ANERT_REFUSED, "...")`. */
#define rt_fail(err, status, ...) (ir_error_set(err, __VA_ARGS__), (enum anert_status)(status))
#define rt_fail_memory(err) rt_fail(err, ANERT_NO_MEMORY, "out of memory")

/* For `return` in a public function: hands the cause of a failure to a caller who asked for it. */
enum anert_status rt_report(enum anert_status status, const struct ir_error *cause,
                            struct anert_error *err);

/* For code below the runtime, which fails without a status. */
static inline enum anert_status rt_invalid_unless(bool succeeded)
{
    return succeeded ? ANERT_OK : ANERT_INVALID;
}

/* Refuses a NULL argument, such as the handle that a failed call has left. */
static inline bool rt_check_given(const void *argument, const char *what, struct ir_error *err)
{
    return argument || ir_fail(err, "%s is NULL", what);
}

/* Refuses options from a later release. */
bool rt_check_reserved(const uint64_t *reserved, size_t count, struct ir_error *err);

#endif
