#include "runtime/status.h"

#include <stdio.h>

const char *anert_version(void)
{
    return ANERT_VERSION;
}

bool rt_check_reserved(const uint64_t *reserved, size_t count, struct ir_error *err)
{
    for (size_t i = 0; i < count; i++)
        if (reserved[i])
            return ir_fail(err,
                           "the options were not zeroed, or use a field that libanert %s lacks",
                           ANERT_VERSION);
    return true;
}

enum anert_status rt_report(enum anert_status status, const struct ir_error *cause,
                            struct anert_error *err)
{
    if (status != ANERT_OK && err)
        snprintf(err->message, sizeof err->message, "%s", cause->message);
    return status;
}
