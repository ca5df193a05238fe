/* Finds a tensor's elements: as raw bytes, in one of the typed lists, or in another file. */
#include "compiler/frontend/onnx/file.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

enum { LOCATION_EXTERNAL = 1 };

/* By the standard's code. */
static const struct {
    const char *name;
    enum ir_storage storage;
} elements[] = {
    {"undefined", IR_STORE_UNKNOWN},
    {"float", IR_STORE_F32},
    {"uint8", IR_STORE_U8},
    {"int8", IR_STORE_I8},
    {"uint16", IR_STORE_U16},
    {"int16", IR_STORE_I16},
    {"int32", IR_STORE_I32},
    {"int64", IR_STORE_I64},
    {"string", IR_STORE_UNKNOWN},
    {"bool", IR_STORE_BOOL},
    {"float16", IR_STORE_F16},
    {"double", IR_STORE_F64},
    {"uint32", IR_STORE_U32},
    {"uint64", IR_STORE_U64},
    {"complex64", IR_STORE_UNKNOWN},
    {"complex128", IR_STORE_UNKNOWN},
    {"bfloat16", IR_STORE_BF16},
    {"float8e4m3fn", IR_STORE_F8_E4M3},
    {"float8e4m3fnuz", IR_STORE_UNKNOWN},
    {"float8e5m2", IR_STORE_F8_E5M2},
    {"float8e5m2fnuz", IR_STORE_UNKNOWN},
    {"uint4", IR_STORE_U4},
    {"int4", IR_STORE_I4},
    {"float4e2m1", IR_STORE_UNKNOWN},
    {"float8e8m0", IR_STORE_UNKNOWN},
    {"uint2", IR_STORE_U2},
    {"int2", IR_STORE_UNKNOWN},
};

bool onnx_element_type(int64_t code, enum ir_storage *out, struct ir_error *err)
{
    if (code < 0 || code >= (int64_t)IR_COUNT_OF(elements))
        return ir_fail(err, "element type %" PRId64 " is not supported", code);
    *out = elements[code].storage;
    return *out != IR_STORE_UNKNOWN ||
           ir_fail(err, "element type %s is not supported", elements[code].name);
}

const char *onnx_element_name(enum ir_storage element)
{
    for (size_t i = 0; i < IR_COUNT_OF(elements); i++)
        if (elements[i].storage == element)
            return elements[i].name;
    return elements[0].name;
}

static const struct ir_file *map_data_file(struct onnx_file *file, const char *location,
                                           struct ir_error *err)
{
    struct ir_file *mapping = ir_map_get(&file->data_files, location);
    if (mapping)
        return mapping;
    if (!ir_path_is_confined(location)) {
        ir_error_set(err, "its external data, '%s', is outside the model's folder", location);
        return NULL;
    }
    const char *path = ir_path_of_part(&file->arena, file->path, location, err);
    struct ir_file mapped;
    if (!path || !ir_file_map(&mapped, path, err)) {
        ir_error_prefix(err, "its external data cannot be read");
        return NULL;
    }
    mapping = ir_arena_copy(&file->arena, &mapped, sizeof mapped);
    if (mapping && ir_map_put(&file->data_files, location, mapping) &&
        ir_vec_push(&file->weights->files, mapped))
        return mapping;
    ir_file_close(&mapped);
    ir_error_set(err, "out of memory");
    return NULL;
}

/* Leaves `out` alone if the tensor has no such entry. */
static bool read_size(struct onnx_file *file, const OnnxPb__Tensor *tensor, const char *key,
                      uint64_t *out, struct ir_error *err)
{
    const char *text = onnx_entry(file, tensor->external_data, tensor->n_external_data, key);
    if (!text)
        return !file->arena.failed || ir_fail_memory(err);
    char *end;
    errno = 0;
    *out = strtoull(text, &end, 10);
    return (*text >= '0' && *text <= '9' && !*end && !errno) ||
           ir_fail(err, "the %s of its external data, '%s', is not a size", key, text);
}

static bool find_external(struct onnx_file *file, const OnnxPb__Tensor *tensor, uint64_t length,
                          struct onnx_span *out, struct ir_error *err)
{
    const char *location =
        onnx_entry(file, tensor->external_data, tensor->n_external_data, "location");
    if (!location || !*location)
        return ir_fail(err, "its external data has no location");
    uint64_t offset = 0;
    const struct ir_file *mapping = map_data_file(file, location, err);
    if (!mapping || !read_size(file, tensor, "offset", &offset, err) ||
        !read_size(file, tensor, "length", &length, err))
        return false;
    if (offset > mapping->size_bytes || length > mapping->size_bytes - offset)
        return ir_fail(err,
                       "it takes %" PRIu64 " bytes from %" PRIu64 " on in '%s', which has only %zu",
                       length, offset, location, mapping->size_bytes);
    *out = (struct onnx_span){mapping->bytes + offset, (size_t)length};
    return true;
}

static bool join_runs(struct onnx_file *file, const ProtobufCBinaryData *runs, size_t count,
                      struct onnx_span *out, struct ir_error *err)
{
    if (count == 1) {
        *out = onnx_span_of(runs[0]);
        return true;
    }
    size_t size_bytes = 0;
    for (size_t i = 0; i < count; i++)
        size_bytes += onnx_span_of(runs[i]).size_bytes;
    char *at = ir_arena_alloc(&file->weights->arena, size_bytes + 1);
    *out = (struct onnx_span){at, size_bytes};
    for (size_t i = 0; at && i < count; i++) {
        struct onnx_span run = onnx_span_of(runs[i]);
        memcpy(at, run.bytes, run.size_bytes);
        at += run.size_bytes;
    }
    return at || ir_fail_memory(err);
}

/* Each number of a list holds, in its low bits, one element or a byte of smaller ones. That goes
 * for float16 too. */
static bool narrow_list(struct onnx_file *file, const void *numbers, size_t count,
                        size_t number_bytes, enum ir_storage storage, struct onnx_span *out,
                        struct ir_error *err)
{
    size_t kept_bytes = ir_storage_bytes(storage) ? ir_storage_bytes(storage) : 1;
    if (kept_bytes > number_bytes || (ir_storage_is_float(storage) && kept_bytes > 2))
        return ir_fail(err, "its elements are in the list for another type");
    char *bytes = ir_arena_array(&file->weights->arena, count, kept_bytes);
    for (size_t i = 0; bytes && i < count; i++)
        memcpy(bytes + i * kept_bytes, (const char *)numbers + i * number_bytes, kept_bytes);
    *out = (struct onnx_span){bytes, count * kept_bytes};
    return bytes || ir_fail_memory(err);
}

static bool find_elements(struct onnx_file *file, const OnnxPb__Tensor *t, enum ir_storage storage,
                          uint64_t size_bytes, struct onnx_span *out, struct ir_error *err)
{
    *out = onnx_span_of(t->raw_data);
    if (size_bytes == 0 || (out->size_bytes && t->data_location != LOCATION_EXTERNAL))
        return true;
    if (t->data_location == LOCATION_EXTERNAL)
        return find_external(file, t, size_bytes, out, err);
    if (storage == IR_STORE_F32 && t->n_float_data)
        return join_runs(file, t->float_data, t->n_float_data, out, err);
    if (storage == IR_STORE_F64 && t->n_double_data)
        return join_runs(file, t->double_data, t->n_double_data, out, err);
    if (t->n_int32_data)
        return narrow_list(file, t->int32_data, t->n_int32_data, 4, storage, out, err);
    if (t->n_int64_data)
        return narrow_list(file, t->int64_data, t->n_int64_data, 8, storage, out, err);
    return !t->n_uint64_data ||
           narrow_list(file, t->uint64_data, t->n_uint64_data, 8, storage, out, err);
}

bool onnx_read_tensor(struct onnx_file *file, const OnnxPb__Tensor *tensor, struct ir_array *out,
                      struct ir_error *err)
{
    if (tensor->n_dims > IR_ARRAY_MAX_RANK)
        return ir_fail(err, "it has %zu axes, and the most is %d", tensor->n_dims, IR_MAX_RANK);
    *out = (struct ir_array){.rank = (int)tensor->n_dims};
    for (int i = 0; i < out->rank; i++)
        out->dims[i] = tensor->dims[i];
    if (!onnx_element_type(tensor->data_type, &out->storage, err))
        return false;
    int64_t count = ir_array_count(out);
    if (count < 0)
        return ir_fail(err, "its shape, %s, is negative or too large",
                       ir_spell_list(out->dims, out->rank).text);

    uint64_t size_bytes = ir_storage_packed_bytes(out->storage, (uint64_t)count);
    struct onnx_span span;
    if (!find_elements(file, tensor, out->storage, size_bytes, &span, err))
        return false;
    out->data = span.bytes;
    return span.size_bytes == size_bytes ||
           ir_fail(err, "it has %zu bytes, but %s%s needs %" PRIu64, span.size_bytes,
                   onnx_element_name(out->storage), ir_spell_list(out->dims, out->rank).text,
                   size_bytes);
}
