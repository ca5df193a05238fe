/* A slot is a place where one tensor lies in one form. A model's plan names slots, so that their
 * buffers can change. */
#ifndef RUNTIME_MEMORY_SLOT_H
#define RUNTIME_MEMORY_SLOT_H

#include "runtime/memory/buffer.h"

struct rt_slot {
    struct rt_slot *next; /* In the model. */
    struct rt_form form;  /* What any buffer here must serve. */
    struct anert_buffer *buffer;
};

/* The versions that a copy left its two buffers at. It need not be repeated until one moves on. */
struct rt_stamp {
    uint64_t to, from;
};

/* Takes over the caller's hold on `buffer`, and hands back the slot's hold on its old one. */
struct anert_buffer *rt_slot_exchange(struct rt_slot *slot, struct anert_buffer *buffer);

#endif
