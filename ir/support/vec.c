#include "ir/support/vec.h"

#include <stdint.h>
#include <stdlib.h>

void *ir_vec_grow(void *items, size_t *capacity, size_t item_bytes)
{
    size_t larger = *capacity ? 2 * *capacity : 8;
    void *moved = larger > SIZE_MAX / 2 / item_bytes ? NULL : realloc(items, larger * item_bytes);
    if (!moved)
        return items;
    *capacity = larger;
    return moved;
}
