#include "runtime/memory/transfer.h"

#include "ir/eval/convert.h"
#include "runtime/type.h"

#include <inttypes.h>

/* A slice in row-major order: `count` runs of `length` elements, which start `stride` apart. */
struct runs {
    int64_t count, length, first, stride;
};

/* One end of a transfer. */
struct end {
    struct anert_view view;
    enum ir_storage storage;
    struct runs runs;
};

static struct runs runs_of(const struct ir_type *type, const struct anert_slice *slice)
{
    if (!slice || slice->count == type->dims[slice->axis])
        return (struct runs){.count = 1, .length = ir_type_count(type)};
    int64_t inner = ir_type_span(type, slice->axis + 1, type->rank);
    return (struct runs){.count = ir_type_span(type, 0, slice->axis),
                         .length = slice->count * inner,
                         .first = slice->start * inner,
                         .stride = type->dims[slice->axis] * inner};
}

/* Runs of the same lengths that follow each other with no gaps. */
static struct runs packed(struct runs runs)
{
    return (struct runs){runs.count, runs.length, 0, runs.length};
}

/* Rows with no padding become one long row, which takes a single call to convert. */
static struct end buffer_end(const struct anert_buffer *buffer, struct runs runs)
{
    struct anert_view view = rt_buffer_view(buffer);
    enum ir_storage storage = ir_storage_of(buffer->form.layout.dtype);
    if (view.row_stride_bytes == (size_t)view.row_length * ir_storage_bytes(storage))
        view.row_length *= view.row_count;
    return (struct end){view, storage, runs};
}

static struct end dense_end(const void *data, enum ir_dtype dtype, struct runs runs)
{
    struct anert_view view = {.data = (void *)data, .row_length = INT64_MAX};
    return (struct end){view, ir_storage_of(dtype), packed(runs)};
}

/* The address of an element of a run. Lowers `*count` to what is left of that element's row. */
static char *locate(const struct end *end, int64_t run, int64_t offset, int64_t *count)
{
    const struct anert_view *view = &end->view;
    int64_t index = end->runs.first + run * end->runs.stride + offset;
    int64_t row = index < view->row_length ? 0 : index / view->row_length;
    int64_t column = index - row * view->row_length;
    if (*count > view->row_length - column)
        *count = view->row_length - column;
    return (char *)view->data + (size_t)row * view->row_stride_bytes +
           (size_t)column * ir_storage_bytes(end->storage);
}

static void transfer(struct end to, struct end from)
{
    for (int64_t run = 0; run < to.runs.count; run++) {
        for (int64_t done = 0; done < to.runs.length;) {
            int64_t count = to.runs.length - done;
            char *target = locate(&to, run, done, &count);
            const char *source = locate(&from, run, done, &count);
            ir_convert(to.storage, target, from.storage, source, (size_t)count);
            done += count;
        }
    }
}

static bool check_slice(const struct ir_type *type, const struct anert_slice *slice,
                        struct ir_error *err)
{
    if (slice->axis < 0 || slice->axis >= type->rank)
        return ir_fail(err, "%s has no axis %d", ir_spell_type(type).text, slice->axis);
    if (slice->start < 0 || slice->count < 1 ||
        slice->count > type->dims[slice->axis] - slice->start)
        return ir_fail(err, "axis %d of %s has no %" PRId64 " indices from %" PRId64, slice->axis,
                       ir_spell_type(type).text, slice->count, slice->start);
    return true;
}

static bool check_dense(const struct ir_type *type, const struct anert_slice *slice,
                        enum ir_dtype dtype, size_t size_bytes, struct ir_error *err)
{
    if (slice && !check_slice(type, slice, err))
        return false;
    struct ir_type dense = *type;
    dense.dtype = dtype;
    if (slice)
        dense.dims[slice->axis] = slice->count;
    if (dense.dtype != type->dtype &&
        !(ir_dtype_is_float(dense.dtype) && ir_dtype_is_float(type->dtype)))
        return ir_fail(err, "the tensor is %s, but the data is %s", ir_spell_type(type).text,
                       ir_dtype_name(dense.dtype));
    if (size_bytes != ir_type_bytes(&dense))
        return ir_fail(err, "%s takes %zu bytes, but the data has %zu", ir_spell_type(&dense).text,
                       ir_type_bytes(&dense), size_bytes);
    return true;
}

enum anert_status rt_buffer_exchange(struct anert_buffer *buffer, enum anert_access access,
                                     const struct anert_slice *slice, enum anert_dtype data_dtype,
                                     const void *data, size_t size_bytes, struct ir_error *err)
{
    enum ir_dtype dtype;
    if (!rt_check_given(data, "the data", err) || !rt_ir_dtype(data_dtype, &dtype, err) ||
        !check_dense(&buffer->type, slice, dtype, size_bytes, err))
        return ANERT_INVALID;
    enum anert_status status = rt_buffer_lock(buffer, access, err);
    if (status != ANERT_OK)
        return status;
    struct runs runs = runs_of(&buffer->type, slice);
    if (access == ANERT_READ)
        transfer(dense_end(data, dtype, runs), buffer_end(buffer, runs));
    else
        transfer(buffer_end(buffer, runs), dense_end(data, dtype, runs));
    return rt_buffer_unlock(buffer, ANERT_OK, err);
}

enum anert_status rt_buffer_copy(struct anert_buffer *to, const struct anert_slice *to_slice,
                                 struct anert_buffer *from, const struct anert_slice *from_slice,
                                 uint64_t *tally, struct ir_error *err)
{
    enum anert_status status = rt_buffer_lock(from, ANERT_READ, err);
    if (status != ANERT_OK)
        return status;
    status = rt_buffer_lock(to, ANERT_READ_WRITE, err);
    if (status == ANERT_OK) {
        struct runs runs =
            to_slice ? runs_of(&to->type, to_slice) : runs_of(&from->type, from_slice);
        transfer(buffer_end(to, to_slice ? runs : packed(runs)),
                 buffer_end(from, to_slice ? packed(runs) : runs));
        *tally += (uint64_t)(runs.count * runs.length) * ir_dtype_bytes(to->form.layout.dtype);
        status = rt_buffer_unlock(to, ANERT_OK, err);
    }
    return rt_buffer_unlock(from, status, err);
}

enum anert_status rt_buffer_clear(struct anert_buffer *buffer, struct ir_error *err)
{
    enum anert_status status = rt_buffer_lock(buffer, ANERT_READ_WRITE, err);
    if (status != ANERT_OK)
        return status;
    memset(buffer->storage->data, 0, buffer->storage->size_bytes);
    return rt_buffer_unlock(buffer, ANERT_OK, err);
}

static enum anert_status exchange_in_turn(struct anert_buffer *buffer, enum anert_access access,
                                          const struct anert_slice *slice, enum anert_dtype dtype,
                                          const void *data, size_t size_bytes,
                                          struct anert_error *err)
{
    struct ir_error cause;
    if (!rt_check_given(buffer, "the buffer", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    rt_device_enter(buffer->device);
    enum anert_status status =
        rt_buffer_exchange(buffer, access, slice, dtype, data, size_bytes, &cause);
    rt_device_leave(buffer->device);
    return rt_report(status, &cause, err);
}

enum anert_status anert_buffer_write(struct anert_buffer *buffer, const struct anert_slice *slice,
                                     enum anert_dtype dtype, const void *data, size_t size_bytes,
                                     struct anert_error *err)
{
    return exchange_in_turn(buffer, ANERT_READ_WRITE, slice, dtype, data, size_bytes, err);
}

enum anert_status anert_buffer_read(struct anert_buffer *buffer, const struct anert_slice *slice,
                                    enum anert_dtype dtype, void *data, size_t size_bytes,
                                    struct anert_error *err)
{
    return exchange_in_turn(buffer, ANERT_READ, slice, dtype, data, size_bytes, err);
}
