#include "ir/support/arena.h"

#include "ir/support/pages.h"
#include "ir/support/sanitizer.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 8, MIN_CHUNK_BYTES = 4096, MAX_CHUNK_BYTES = 120 << 10 };
enum { GUARD_BYTES = IR_ADDRESS_SANITIZER ? 16 : 0 }; /* After each piece. */

struct ir_arena_chunk {
    struct ir_arena_chunk *next;
};

static void *fail(struct ir_arena *arena)
{
    arena->failed = true;
    return NULL;
}

/* Chunks double with the arena. A request too large for one gets a chunk to itself. */
static void *alloc_in_new_chunk(struct ir_arena *arena, size_t size_bytes)
{
    size_t chunk_bytes = arena->total_bytes + MIN_CHUNK_BYTES;
    if (chunk_bytes > MAX_CHUNK_BYTES)
        chunk_bytes = MAX_CHUNK_BYTES;
    bool alone = size_bytes > chunk_bytes / 2;
    if (alone)
        chunk_bytes = size_bytes;

    struct ir_arena_chunk *chunk = ir_pages_alloc(sizeof *chunk + chunk_bytes);
    if (!chunk)
        return fail(arena);
    *chunk = (struct ir_arena_chunk){arena->chunks};
    arena->chunks = chunk;
    arena->total_bytes += chunk_bytes;

    char *bytes = (char *)(chunk + 1);
    ir_forbid_access(bytes, chunk_bytes);
    if (!alone) {
        arena->next = bytes + size_bytes;
        arena->end = bytes + chunk_bytes;
    }
    return bytes;
}

void *ir_arena_alloc_slowly(struct ir_arena *arena, size_t size_bytes)
{
    if (size_bytes > SIZE_MAX / 2)
        return fail(arena);
    size_t room_bytes = (size_bytes + GUARD_BYTES + ALIGNMENT - 1) & ~(size_t)(ALIGNMENT - 1);
    void *bytes = arena->next;
    if (bytes && room_bytes <= (size_t)(arena->end - arena->next))
        arena->next += room_bytes;
    else if (!(bytes = alloc_in_new_chunk(arena, room_bytes)))
        return NULL;
    ir_permit_access(bytes, size_bytes);
    return bytes;
}

void *ir_arena_array(struct ir_arena *arena, size_t count, size_t item_bytes)
{
    size_t size_bytes;
    if (__builtin_mul_overflow(count, item_bytes, &size_bytes))
        return fail(arena);
    return ir_arena_alloc(arena, size_bytes);
}

void *ir_arena_copy(struct ir_arena *arena, const void *bytes, size_t size_bytes)
{
    void *copy = ir_arena_alloc(arena, size_bytes);
    if (copy && size_bytes)
        memcpy(copy, bytes, size_bytes);
    return copy;
}

char *ir_arena_strndup(struct ir_arena *arena, const char *text, size_t length)
{
    char *copy = ir_arena_alloc(arena, length + 1);
    if (copy && length)
        memcpy(copy, text, length);
    return copy;
}

char *ir_arena_strdup(struct ir_arena *arena, const char *text)
{
    return ir_arena_strndup(arena, text, strlen(text));
}

char *ir_arena_printf(struct ir_arena *arena, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    char start[128];
    int length = vsnprintf(start, sizeof start, format, args);
    va_end(args);
    if (length >= 0 && (size_t)length < sizeof start)
        return ir_arena_strndup(arena, start, (size_t)length);
    char *text = length < 0 ? fail(arena) : ir_arena_alloc(arena, (size_t)length + 1);
    if (!text)
        return NULL;
    va_start(args, format);
    vsnprintf(text, (size_t)length + 1, format, args);
    va_end(args);
    return text;
}

void ir_arena_fini(struct ir_arena *arena)
{
    while (arena->chunks) {
        struct ir_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    *arena = (struct ir_arena){0};
}
