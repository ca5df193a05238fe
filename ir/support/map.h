/* A hash table from byte strings to pointers. */
#ifndef IR_SUPPORT_MAP_H
#define IR_SUPPORT_MAP_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct ir_map_entry {
    const void *key; /* Borrowed, and NULL in a free slot. May be swapped for an equal key. */
    void *value;
    uint32_t key_bytes, hash;
};

/* A zeroed map is empty. */
struct ir_map {
    struct ir_map_entry *entries;
    size_t count, capacity;
};

/* The value under a key, or NULL. */
void *ir_map_find(const struct ir_map *map, const void *key, size_t key_bytes);

/* The entry for a key, added with a NULL value if it is new. It is valid until the next
 * insertion. NULL when memory runs out. */
struct ir_map_entry *ir_map_insert(struct ir_map *map, const void *key, size_t key_bytes);

/* The same for C strings. */
void *ir_map_get(const struct ir_map *map, const char *key);
bool ir_map_put(struct ir_map *map, const char *key, void *value);

void ir_map_fini(struct ir_map *map);

#endif
