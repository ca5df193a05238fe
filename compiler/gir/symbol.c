#include "compiler/gir/unit.h"
#include "ir/support/suggest.h"

struct gir_symbol *gir_intern(struct gir_unit *unit, const char *name, size_t length)
{
    struct ir_map_entry *entry = ir_map_insert(&unit->symbols, name, length);
    if (!entry) {
        unit->arena.failed = true;
        return NULL;
    }
    if (!entry->value) {
        struct gir_symbol *symbol = ir_arena_alloc(&unit->arena, sizeof *symbol + length + 1);
        if (!symbol)
            return NULL;
        entry->key = symbol->name = memcpy(symbol + 1, name, length);
        entry->value = symbol;
    }
    return entry->value;
}

struct gir_meanings *gir_meanings(struct gir_unit *unit, struct gir_symbol *symbol)
{
    if (symbol && !symbol->meanings)
        symbol->meanings = ir_arena_alloc(&unit->arena, sizeof *symbol->meanings);
    return symbol ? symbol->meanings : NULL;
}

const char *gir_nearest(const struct gir_unit *unit, const char *typed,
                        bool (*accept)(const struct gir_symbol *symbol, uint32_t frame),
                        uint32_t frame)
{
    struct ir_suggestion suggestion = {.typed = typed};
    for (size_t i = 0; i < unit->symbols.capacity; i++) {
        const struct gir_symbol *symbol = unit->symbols.entries[i].value;
        if (symbol && accept(symbol, frame))
            ir_suggest(&suggestion, symbol->name);
    }
    return suggestion.best;
}
