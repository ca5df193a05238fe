/* Making, sharing and mapping buffers. */
#include "runtime/memory/buffer.h"

#include "runtime/type.h"

#include <stdlib.h>

#define ALIGNMENT_BYTES 64

static bool is_dense(const struct rt_form *form)
{
    size_t row_bytes = (size_t)form->row_length * ir_dtype_bytes(form->layout.dtype);
    return form->layout.row_stride_bytes == row_bytes;
}

bool rt_form_serves(const struct rt_form *have, const struct rt_form *want)
{
    bool same_rows = have->row_length == want->row_length &&
                     have->layout.row_stride_bytes == want->layout.row_stride_bytes;
    if (have->layout.dtype != want->layout.dtype ||
        !(same_rows || (is_dense(have) && is_dense(want))))
        return false;
    if (want->owner)
        return have->owner == want->owner && have->layout.size_bytes == want->layout.size_bytes;
    return have->layout.size_bytes >= want->layout.size_bytes;
}

/* From calloc, whose pages cost nothing until they are used: a buffer that the caller replaces
 * with another never takes up memory. */
static enum anert_status create_plain(size_t size_bytes, struct rt_buffer **out_storage,
                                      struct ir_error *err)
{
    struct rt_buffer *storage = calloc(1, sizeof *storage + ALIGNMENT_BYTES + size_bytes);
    if (!storage)
        return rt_fail(err, ANERT_NO_MEMORY, "no memory for a buffer of %zu bytes", size_bytes);
    char *start = (char *)(storage + 1);
    *storage = (struct rt_buffer){start + -(uintptr_t)start % ALIGNMENT_BYTES, size_bytes};
    *out_storage = storage;
    return ANERT_OK;
}

enum anert_status rt_buffer_create(struct anert_device *device, const struct ir_type *type,
                                   const struct rt_form *form, struct anert_buffer **out_buffer,
                                   struct ir_error *err)
{
    struct anert_buffer *buffer = malloc(sizeof *buffer);
    if (!buffer)
        return rt_fail_memory(err);
    *buffer = (struct anert_buffer){.type = *type, .form = *form, .version = 1, .holders = 1};
    const struct rt_processor *owner = form->owner;
    size_t size_bytes = form->layout.size_bytes;
    enum anert_status status =
        owner ? owner->backend->buffer_create(owner->device, size_bytes, &buffer->storage, err)
              : create_plain(size_bytes, &buffer->storage, err);
    if (status != ANERT_OK) {
        free(buffer);
        return status;
    }
    buffer->device = rt_device_hold(device);
    *out_buffer = buffer;
    return ANERT_OK;
}

enum anert_status anert_buffer_create_like(const struct anert_buffer *like,
                                           struct anert_buffer **out_buffer,
                                           struct anert_error *err)
{
    struct ir_error cause;
    if (!rt_check_given(out_buffer, "the place for the buffer", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    *out_buffer = NULL;
    if (!rt_check_given(like, "the buffer", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    rt_device_enter(like->device);
    enum anert_status status =
        rt_buffer_create(like->device, &like->type, &like->form, out_buffer, &cause);
    rt_device_leave(like->device);
    return rt_report(status, &cause, err);
}

void anert_buffer_release(struct anert_buffer *buffer)
{
    if (!buffer || --buffer->holders > 0)
        return;
    rt_device_enter(buffer->device);
    if (buffer->mapped)
        anert_buffer_unmap(buffer, NULL);
    const struct rt_processor *owner = buffer->form.owner;
    if (owner)
        owner->backend->buffer_destroy(owner->device, buffer->storage);
    else
        free(buffer->storage);
    rt_device_leave(buffer->device);
    anert_device_close(buffer->device);
    free(buffer);
}

enum anert_status rt_buffer_lock(struct anert_buffer *buffer, enum anert_access access,
                                 struct ir_error *err)
{
    if (buffer->mapped)
        return rt_fail(err, ANERT_INVALID, "the buffer is mapped; unmap it first");
    const struct rt_processor *owner = buffer->form.owner;
    if (buffer->locks == 0 && owner && owner->backend->lock) {
        enum anert_status status =
            owner->backend->lock(owner->device, buffer->storage, access, err);
        if (status != ANERT_OK)
            return status;
    }
    buffer->locks++;
    buffer->access = access;
    buffer->version += access == ANERT_READ_WRITE;
    return ANERT_OK;
}

enum anert_status rt_buffer_unlock(struct anert_buffer *buffer, enum anert_status status,
                                   struct ir_error *err)
{
    const struct rt_processor *owner = buffer->form.owner;
    if (--buffer->locks > 0 || !owner || !owner->backend->unlock)
        return status;
    struct ir_error ignored;
    enum anert_status unlocked = owner->backend->unlock(
        owner->device, buffer->storage, buffer->access, status == ANERT_OK ? err : &ignored);
    return status == ANERT_OK ? unlocked : status;
}

struct anert_view rt_buffer_view(const struct anert_buffer *buffer)
{
    const struct rt_form *form = &buffer->form;
    return (struct anert_view){.data = buffer->storage->data,
                               .dtype = rt_public_dtype(form->layout.dtype),
                               .row_count = ir_type_count(&buffer->type) / form->row_length,
                               .row_length = form->row_length,
                               .row_stride_bytes = form->layout.row_stride_bytes};
}

enum anert_status anert_buffer_map(struct anert_buffer *buffer, enum anert_access access,
                                   struct anert_view *out_view, struct anert_error *err)
{
    struct ir_error cause;
    if (!rt_check_given(buffer, "the buffer", &cause) ||
        !rt_check_given(out_view, "the place for the view", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    if ((unsigned)access > ANERT_READ_WRITE)
        return rt_report(rt_fail(&cause, ANERT_INVALID, "%d is not a kind of access", (int)access),
                         &cause, err);
    rt_device_enter(buffer->device);
    enum anert_status status = rt_buffer_lock(buffer, access, &cause);
    if (status == ANERT_OK) {
        buffer->mapped = true;
        *out_view = rt_buffer_view(buffer);
    }
    rt_device_leave(buffer->device);
    return rt_report(status, &cause, err);
}

enum anert_status anert_buffer_unmap(struct anert_buffer *buffer, struct anert_error *err)
{
    struct ir_error cause;
    if (!rt_check_given(buffer, "the buffer", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    rt_device_enter(buffer->device);
    enum anert_status status = buffer->mapped
                                   ? rt_buffer_unlock(buffer, ANERT_OK, &cause)
                                   : rt_fail(&cause, ANERT_INVALID, "the buffer is not mapped");
    buffer->mapped = false;
    rt_device_leave(buffer->device);
    return rt_report(status, &cause, err);
}
