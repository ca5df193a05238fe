/* The table of names. It is not an ir_map because a flat graph has a new name on every line: here
 * t1, t2, t3 fall in neighbouring buckets, so that a million of them still hit the cache. */
#include "compiler/frontend/gir/unit.h"
#include "ir/support/suggest.h"

enum { FIRST_BUCKET_COUNT = 256, GROWTH = 4, MAX_SEARCHES = 1000 };

static uint32_t hash_name(const char *name, size_t length)
{
    uint32_t hash = 0, number = 0;
    for (uint32_t power = 1; length && name[length - 1] <= '9'; power *= 10)
        number += power * (uint32_t)(name[--length] - '0');
    for (size_t i = 0; i < length; i++)
        hash = 33 * hash + (unsigned char)name[i];
    hash *= 0x9e3779b1U;
    hash ^= hash >> 15;
    return hash + number + (number >> 8) + (number >> 16); /* So no stride fills one bucket. */
}

static void insert(struct gir_symbols *symbols, struct gir_symbol *symbol)
{
    struct gir_symbol **bucket = &symbols->buckets[symbol->hash & (symbols->bucket_count - 1)];
    symbol->next = *bucket;
    *bucket = symbol;
    symbols->count++;
}

bool gir_reserve_symbols(struct gir_unit *unit, size_t more)
{
    const struct gir_symbols *old = &unit->symbols;
    if (old->count + more <= old->bucket_count)
        return true;
    size_t count = old->bucket_count ? GROWTH * old->bucket_count : FIRST_BUCKET_COUNT;
    while (count < old->count + more)
        count *= 2;
    struct gir_symbols grown = {ir_arena_array(&unit->arena, count, sizeof(struct gir_symbol *)), 0,
                                count};
    if (!grown.buckets)
        return false;
    for (size_t i = 0; i < old->bucket_count; i++) {
        for (struct gir_symbol *symbol = old->buckets[i], *next; symbol; symbol = next) {
            next = symbol->next;
            insert(&grown, symbol);
        }
    }
    unit->symbols = grown;
    return true;
}

/* Names are too short for strncmp to pay. */
static bool has_name(const struct gir_symbol *symbol, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        if (symbol->name[i] != name[i])
            return false;
    return !symbol->name[length];
}

struct gir_symbol *gir_intern(struct gir_unit *unit, const char *name, size_t length)
{
    struct gir_symbols *symbols = &unit->symbols;
    if (symbols->count == symbols->bucket_count && !gir_reserve_symbols(unit, 1))
        return NULL;
    uint32_t hash = hash_name(name, length);
    struct gir_symbol *symbol = symbols->buckets[hash & (symbols->bucket_count - 1)];
    for (; symbol; symbol = symbol->next)
        if (symbol->hash == hash && has_name(symbol, name, length))
            return symbol;
    symbol = ir_arena_alloc(&unit->arena, offsetof(struct gir_symbol, name) + length + 1);
    if (symbol) {
        symbol->hash = hash;
        memcpy(symbol->name, name, length);
        insert(symbols, symbol);
    }
    return symbol;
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
    /* A loop repeats its errors unseen, and each would search every name. */
    if (unit->reporter.diags.error_count > MAX_SEARCHES)
        return NULL;
    for (size_t i = 0; i < unit->symbols.bucket_count; i++)
        for (struct gir_symbol *symbol = unit->symbols.buckets[i]; symbol; symbol = symbol->next)
            if (accept(symbol, frame))
                ir_suggest(&suggestion, symbol->name);
    return suggestion.best;
}
