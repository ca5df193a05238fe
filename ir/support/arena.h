/* Memory that is allocated piece by piece and freed in one sweep. */
#ifndef IR_SUPPORT_ARENA_H
#define IR_SUPPORT_ARENA_H

#include "ir/support/sanitizer.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define IR_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define IR_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* A zeroed arena is empty and ready to use. */
struct ir_arena {
    struct ir_arena_chunk *chunks;
    char *next, *end;
    size_t total_bytes;
    bool failed; /* An allocation has returned NULL. */
};

/* The slow half of ir_arena_alloc, which also leaves gaps for AddressSanitizer to watch. */
void *ir_arena_alloc_slowly(struct ir_arena *arena, size_t size_bytes);

/* Each returns memory aligned to 8 bytes that lives until ir_arena_fini, or NULL. The first two
 * return it zeroed. */
static inline void *ir_arena_alloc(struct ir_arena *arena, size_t size_bytes)
{
    char *bytes = arena->next;
    if (IR_ADDRESS_SANITIZER || size_bytes >= (uintptr_t)arena->end - (uintptr_t)bytes)
        return ir_arena_alloc_slowly(arena, size_bytes);
    arena->next += (size_bytes + 7) & ~(size_t)7;
    return bytes;
}

void *ir_arena_array(struct ir_arena *arena, size_t count, size_t item_bytes);
void *ir_arena_copy(struct ir_arena *arena, const void *bytes, size_t size_bytes);
char *ir_arena_strndup(struct ir_arena *arena, const char *text, size_t length);
char *ir_arena_strdup(struct ir_arena *arena, const char *text);
char *ir_arena_printf(struct ir_arena *arena, const char *format, ...) IR_PRINTF(2, 3);

/* Whether a walk has another piece to visit. Lists lie in an arena mostly in their order, so this
 * asks early for what lies ahead. */
static inline bool ir_walk_reaches(const void *piece, int direction)
{
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the address may be outside the chunk. */
    const char *ahead = (const char *)((uintptr_t)piece + (uintptr_t)(direction * (intptr_t)4096));
    for (int line = 0; line < 3; line++)
        __builtin_prefetch(ahead + (ptrdiff_t)64 * line);
    return piece != NULL;
}

/* Frees everything, and leaves the arena empty. */
void ir_arena_fini(struct ir_arena *arena);

#endif
