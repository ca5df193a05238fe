/* A list that only grows, and whose entries are used again, so that it can be read with no lock. */
#include "ir/support/mappings.h"

#include "ir/support/file.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct mapping {
    _Atomic uintptr_t start, end; /* `end` is 0 while the entry is free. */
    struct mapping *next;
    char path[IR_PATH_BYTES];
};

static bool recording;
static struct mapping *_Atomic first;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

void ir_mappings_record(void)
{
    recording = true;
}

void ir_mappings_add(const void *bytes, size_t size_bytes, const char *path)
{
    if (!recording)
        return;
    pthread_mutex_lock(&adding);
    struct mapping *mapping = first;
    while (mapping && mapping->end)
        mapping = mapping->next;
    if (!mapping && (mapping = calloc(1, sizeof *mapping))) {
        mapping->next = first;
        first = mapping;
    }
    if (mapping) {
        (void)snprintf(mapping->path, sizeof mapping->path, "%s", path);
        mapping->start = (uintptr_t)bytes;
        mapping->end = (uintptr_t)bytes + size_bytes;
    }
    pthread_mutex_unlock(&adding);
}

static struct mapping *find(uintptr_t address)
{
    struct mapping *mapping = first;
    while (mapping && !(address < mapping->end && address >= mapping->start))
        mapping = mapping->next;
    return mapping;
}

void ir_mappings_remove(const void *bytes)
{
    pthread_mutex_lock(&adding);
    struct mapping *mapping = find((uintptr_t)bytes);
    if (mapping)
        mapping->end = 0;
    pthread_mutex_unlock(&adding);
}

const char *ir_mappings_find(const void *address)
{
    const struct mapping *mapping = find((uintptr_t)address);
    return mapping ? mapping->path : NULL;
}
