/* Finding Espresso's functions, and reading their results. */
#include "runtime/ane/e5rt/e5rt.h"

#include "runtime/ane/explain.h"

#include <stdio.h>

static const struct ane_symbol symbols[] = {
#define E5RT(need, member, name, parameters) \
    {"e5rt_" name, offsetof(struct e5rt_api, member), ANE_##need},
#include "runtime/ane/e5rt/api.def"
#undef E5RT
    {"e5rt_get_last_error_message", offsetof(struct e5rt_api, last_error), ANE_OPTIONAL},
    {0},
};

void ane_e5rt_look_up(struct e5rt_api *api, struct ane_lookup *lookup)
{
    ane_lookup_library(lookup, "/System/Library/PrivateFrameworks/Espresso.framework/Espresso",
                       symbols, api);
}

enum anert_status ane_e5rt_check(const struct e5rt_api *api, size_t offset, int code,
                                 struct ir_error *err)
{
    if (code == 0)
        return ANERT_OK;
    const struct ane_symbol *symbol = symbols;
    while (symbol->offset != offset)
        symbol++;
    char call[160];
    snprintf(call, sizeof call, "%s (code %d)", symbol->name, code);
    return ane_explain(call, api->last_error ? api->last_error() : NULL, err);
}

void ane_e5rt_release(int (*release)(void **handle), void **handle)
{
    if (*handle)
        release(handle);
    *handle = NULL;
}
