/* Memory that is allocated piece by piece and freed in one sweep. */
#ifndef IR_SUPPORT_ARENA_H
#define IR_SUPPORT_ARENA_H

#include <stdbool.h>
#include <stddef.h>

#define IR_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define IR_PRINTF(format_index, first) __attribute__((format(printf, format_index, first)))

/* A zeroed arena is empty and ready to use. */
struct ir_arena {
    struct ir_arena_chunk *chunks;
    char *next, *end;
    size_t total_bytes;
    bool failed; /* An allocation has returned NULL. */
};

/* Each returns memory aligned to 8 bytes that lives until ir_arena_fini, or NULL. */
void *ir_arena_alloc(struct ir_arena *arena, size_t size_bytes);               /* Zeroed. */
void *ir_arena_array(struct ir_arena *arena, size_t count, size_t item_bytes); /* Zeroed. */
void *ir_arena_copy(struct ir_arena *arena, const void *bytes, size_t size_bytes);
char *ir_arena_strndup(struct ir_arena *arena, const char *text, size_t length);
char *ir_arena_strdup(struct ir_arena *arena, const char *text);
char *ir_arena_printf(struct ir_arena *arena, const char *format, ...) IR_PRINTF(2, 3);

/* Frees everything, and leaves the arena empty. */
void ir_arena_fini(struct ir_arena *arena);

#endif
