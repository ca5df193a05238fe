/* Buffers: a tensor's elements in the form that some port wants them. */
#ifndef RUNTIME_MEMORY_BUFFER_H
#define RUNTIME_MEMORY_BUFFER_H

#include "runtime/device.h"

/* A tensor's elements, cut into rows of `row_length`, which lie as `layout` says. */
struct rt_form {
    struct rt_layout layout;
    int64_t row_length;
    const struct rt_processor *owner; /* Whose buffers hold it; NULL for plain memory. */
};

struct anert_buffer {
    struct anert_device *device; /* Held. */
    struct ir_type type;
    struct rt_form form;
    struct rt_buffer *storage;
    uint64_t version; /* Grows whenever the contents may have changed. */
    atomic_int holders;
    int locks;
    enum anert_access access; /* While locked. */
    bool mapped;              /* By the caller. */
};

/* Whether a buffer of one form can be given to a port that wants the other. */
bool rt_form_serves(const struct rt_form *have, const struct rt_form *want);

/* The caller holds the result, and lets go of it with anert_buffer_release. */
enum anert_status rt_buffer_create(struct anert_device *device, const struct ir_type *type,
                                   const struct rt_form *form, struct anert_buffer **out_buffer,
                                   struct ir_error *err);

static inline struct anert_buffer *rt_buffer_hold(struct anert_buffer *buffer)
{
    buffer->holders++;
    return buffer;
}

/* Locks for reading nest. Unlocking passes on `status`, the result of the work that was done under
 * the lock, unless that succeeded and the unlocking fails. */
enum anert_status rt_buffer_lock(struct anert_buffer *buffer, enum anert_access access,
                                 struct ir_error *err);
enum anert_status rt_buffer_unlock(struct anert_buffer *buffer, enum anert_status status,
                                   struct ir_error *err);

struct anert_view rt_buffer_view(const struct anert_buffer *buffer);

#endif
