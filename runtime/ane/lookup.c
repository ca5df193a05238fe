#include "runtime/ane/lookup.h"

#include "runtime/ane/system.h"

void ane_lookup_library(struct ane_lookup *lookup, const char *path,
                        const struct ane_symbol *symbols, void *pointers)
{
    void *library = ane_system()->open_library(path);
    if (!library) {
        ane_lookup_miss(lookup, ANE_REQUIRED, "%s", path);
        return;
    }
    for (const struct ane_symbol *symbol = symbols; symbol && symbol->name; symbol++) {
        void *address = ane_system()->find_symbol(library, symbol->name);
        memcpy((char *)pointers + symbol->offset, &address, sizeof address);
        if (!address)
            ane_lookup_miss(lookup, symbol->need, "%s", symbol->name);
    }
}

void ane_lookup_miss(struct ane_lookup *lookup, enum ane_need need, const char *format, ...)
{
    struct ir_text *list = &lookup->missing[need];
    if (list->length)
        ir_text_puts(list, ", ");
    va_list args;
    va_start(args, format);
    ir_text_vprintf(list, format, args);
    va_end(args);
}

bool ane_lookup_complete(const struct ane_lookup *lookup)
{
    return !lookup->missing[ANE_REQUIRED].length && !lookup->missing[ANE_REQUIRED].failed;
}

void ane_lookup_fini(struct ane_lookup *lookup)
{
    ir_text_fini(&lookup->missing[ANE_REQUIRED]);
    ir_text_fini(&lookup->missing[ANE_OPTIONAL]);
}
