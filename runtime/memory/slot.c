#include "runtime/memory/slot.h"

struct anert_buffer *rt_slot_exchange(struct rt_slot *slot, struct anert_buffer *buffer)
{
    /* A slot's version must never repeat, or a stamp would vouch for a copy of other contents. */
    struct anert_buffer *old = slot->buffer;
    if (buffer->version <= old->version)
        buffer->version = old->version + 1;
    slot->buffer = buffer;
    return old;
}
