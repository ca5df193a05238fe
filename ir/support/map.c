/* Open addressing with linear probing, at most three quarters full. */
#include "ir/support/map.h"

#include "ir/support/digest.h"
#include "ir/support/pages.h"

#include <stdlib.h>
#include <string.h>

static inline struct ir_map_entry *probe(const struct ir_map *map, const void *key,
                                         size_t key_bytes, uint32_t hash)
{
    for (size_t i = hash;; i++) {
        struct ir_map_entry *entry = &map->entries[i & (map->capacity - 1)];
        if (!entry->key || (entry->hash == hash && entry->key_bytes == key_bytes &&
                            memcmp(entry->key, key, key_bytes) == 0))
            return entry;
    }
}

static bool grow(struct ir_map *map)
{
    size_t capacity = map->capacity ? 2 * map->capacity : 16;
    struct ir_map_entry *entries = ir_pages_alloc(capacity * sizeof *entries);
    if (!entries)
        return false;
    for (size_t i = 0; i < map->capacity; i++) {
        if (!map->entries[i].key)
            continue;
        size_t slot = map->entries[i].hash & (capacity - 1);
        while (entries[slot].key)
            slot = (slot + 1) & (capacity - 1);
        entries[slot] = map->entries[i];
    }
    free(map->entries);
    map->entries = entries;
    map->capacity = capacity;
    return true;
}

void *ir_map_find(const struct ir_map *map, const void *key, size_t key_bytes)
{
    if (!map->count)
        return NULL;
    return probe(map, key, key_bytes, (uint32_t)ir_hash(key, key_bytes))->value;
}

struct ir_map_entry *ir_map_insert(struct ir_map *map, const void *key, size_t key_bytes)
{
    bool full = 4 * map->count >= 3 * map->capacity;
    if (key_bytes > UINT32_MAX || (full && !grow(map)))
        return NULL;
    uint32_t hash = (uint32_t)ir_hash(key, key_bytes);
    struct ir_map_entry *entry = probe(map, key, key_bytes, hash);
    if (!entry->key) {
        *entry = (struct ir_map_entry){key, NULL, (uint32_t)key_bytes, hash};
        map->count++;
    }
    return entry;
}

void *ir_map_get(const struct ir_map *map, const char *key)
{
    return ir_map_find(map, key, strlen(key));
}

bool ir_map_put(struct ir_map *map, const char *key, void *value)
{
    struct ir_map_entry *entry = ir_map_insert(map, key, strlen(key));
    if (entry)
        entry->value = value;
    return entry != NULL;
}

void ir_map_fini(struct ir_map *map)
{
    free(map->entries);
    *map = (struct ir_map){0};
}
