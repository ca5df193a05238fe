/* Types and values as messages. Which field holds which type, and which constants lie in the blob
 * file, follow coremltools, since its files are the ones that Core ML is known to load. */
#include "ir/mil/package/writer.h"

#include <inttypes.h>

enum { MIN_BLOB_ELEMENTS = 10 };

static void *new_array(struct package_writer *w, size_t count, size_t item_bytes)
{
    return package_array(&w->codec, w->arena, count, item_bytes);
}

Coreml__Type *package_write_type(struct package_writer *w, const struct mil_type *type)
{
    Coreml__Type *out = PACKAGE_NEW(w, type);
    if (type->kind == MIL_STATE) {
        out->state = PACKAGE_NEW(w, state_type);
        out->state->wrapped =
            package_pack(&w->codec, w->arena, package_write_type(w, type->members[0]));
        return out;
    }
    if (type->kind != MIL_TENSOR || mil_type_count(type) < 0)
        package_fail(&w->codec, "%s is not a tensor of a fixed shape", mil_spell_type(type).text);
    Coreml__TensorType *tensor = out->tensor = PACKAGE_NEW(w, tensor_type);
    tensor->data_type = ir_encodings[type->scalar].package_code;
    tensor->rank = type->rank;
    tensor->n_dims = (size_t)type->rank;
    tensor->dims = package_list(w, tensor->n_dims);
    for (int i = 0; i < type->rank; i++) {
        tensor->dims[i] = PACKAGE_NEW(w, dimension);
        tensor->dims[i]->constant = PACKAGE_NEW(w, size);
        tensor->dims[i]->constant->size = (uint64_t)type->dims[i];
    }
    return out;
}

struct elements {
    enum ir_storage storage;
    const void *data;
    size_t count;
};

static void *convert(struct package_writer *w, struct elements from, enum ir_storage storage)
{
    void *to = new_array(w, ir_storage_packed_bytes(storage, from.count), 1);
    for (int64_t i = 0; i < (int64_t)from.count; i++)
        ir_storage_store(storage, to, i, ir_storage_load(from.storage, from.data, i));
    return to;
}

#define SET_VALUES(w, tensor, field, from, storage)                                     \
    ((tensor)->field = PACKAGE_NEW(w, field), (tensor)->field->n_values = (from).count, \
     (tensor)->field->values = convert(w, from, storage))

static void set_numbers(struct package_writer *w, Coreml__Tensor *tensor, enum ir_storage scalar,
                        struct elements from)
{
    if (scalar == IR_STORE_F32) {
        SET_VALUES(w, tensor, floats, from, IR_STORE_F32);
    } else if (scalar == IR_STORE_F64) {
        SET_VALUES(w, tensor, doubles, from, IR_STORE_F64);
    } else if (scalar == IR_STORE_BOOL) {
        SET_VALUES(w, tensor, bools, from, IR_STORE_I32);
    } else if (scalar == IR_STORE_I32 || scalar == IR_STORE_I16 || scalar == IR_STORE_U16) {
        SET_VALUES(w, tensor, ints, from, IR_STORE_I32);
    } else if (scalar == IR_STORE_I64 || scalar == IR_STORE_U64) {
        SET_VALUES(w, tensor, longs, from, IR_STORE_I64);
    } else {
        tensor->bytes = PACKAGE_NEW(w, bytes);
        tensor->bytes->values = (ProtobufCBinaryData){ir_storage_packed_bytes(scalar, from.count),
                                                      convert(w, from, scalar)};
    }
}

/* Blobs of the wider integers came with ios18. */
static bool stays_a_blob(const struct package_writer *w, const struct mil_type *type)
{
    const struct ir_encoding *encoding = &ir_encodings[type->scalar];
    return mil_type_count(type) >= MIN_BLOB_ELEMENTS && encoding->blob_code &&
           (w->opset >= 18 || encoding->kind == IR_NUMBER_FLOAT || encoding->bits <= 8);
}

static struct elements fetch_blob(struct package_writer *w, const struct mil_value *value)
{
    struct elements elements = {value->type->scalar, NULL, (size_t)mil_type_count(value->type)};
    struct ir_blob_writer writer = {.memory = &w->elements};
    w->elements.length = 0;
    if (!package_write_blob(w->contents, value, &writer, w->codec.err))
        longjmp(w->codec.escape, 1);
    elements.data = w->elements.bytes;
    return elements;
}

static uint64_t place_blob(struct package_writer *w, const struct mil_value *value)
{
    uint64_t size_bytes =
        ir_storage_packed_bytes(value->type->scalar, (uint64_t)mil_type_count(value->type));
    const char *key = package_must(
        &w->codec, ir_arena_printf(&w->model, "%d %" PRIu64 " %" PRIu64 " %s", value->type->scalar,
                                   size_bytes, value->blob.offset, value->blob.path));
    uint64_t *offset = ir_map_get(&w->offsets, key);
    if (!offset) {
        offset = package_array(&w->codec, &w->model, 1, sizeof *offset);
        *offset = ir_blob_next_offset(w->blob_bytes);
        w->blob_bytes = *offset + IR_BLOB_RECORD_BYTES + size_bytes;
        if (!ir_map_put(&w->offsets, key, offset) || !ir_vec_push(&w->blobs, value))
            package_fail(&w->codec, "out of memory");
    }
    return *offset;
}

Coreml__Value *package_write_value(struct package_writer *w, const struct mil_value *value)
{
    Coreml__Value *out = PACKAGE_NEW(w, value);
    out->type = package_write_type(w, value->type);
    if (value->kind == MIL_BLOB && stays_a_blob(w, value->type)) {
        out->blob = PACKAGE_NEW(w, blob_file);
        out->blob->path = IR_BLOB_PATH_PREFIX PACKAGE_WEIGHTS "/" PACKAGE_WEIGHT_FILE;
        out->blob->offset = place_blob(w, value);
        return out;
    }
    out->immediate = PACKAGE_NEW(w, immediate);
    Coreml__Tensor *tensor = out->immediate->tensor = PACKAGE_NEW(w, tensor);
    if (value->kind == MIL_STRINGS) {
        tensor->strings = PACKAGE_NEW(w, strings);
        tensor->strings->n_values = value->count;
        tensor->strings->values = (char **)value->strings;
    } else if (value->kind == MIL_BLOB) {
        set_numbers(w, tensor, value->type->scalar, fetch_blob(w, value));
    } else if (value->kind == MIL_NUMBERS) {
        set_numbers(w, tensor, value->type->scalar,
                    (struct elements){IR_STORE_F64, value->numbers, value->count});
    } else {
        package_fail(&w->codec, "a constant is not a tensor");
    }
    return out;
}

bool package_write_blob(const struct mil_package_contents *contents, const struct mil_value *value,
                        struct ir_blob_writer *writer, struct ir_error *err)
{
    uint64_t end =
        writer->size_bytes +
        ir_storage_packed_bytes(value->type->scalar, (uint64_t)mil_type_count(value->type));
    return contents->write_blob(contents->user, value, writer, err) &&
           (writer->size_bytes == end ||
            ir_fail(err, "a blob of type %s has the wrong size", mil_spell_type(value->type).text));
}
