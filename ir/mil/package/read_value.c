/* Types and values, from their messages. */
#include "ir/mil/package/reader.h"

#include "ir/limits.h"

#include <inttypes.h>

/* A number takes 8 bytes in the tree, and may take one bit in the file. */
#define MAX_NUMBERS IR_SCALED(1 << 27)
#define MAX_RANK 32

static void *new_array(struct package_reader *r, size_t count, size_t item_bytes)
{
    return package_array(&r->codec, r->tree, count, item_bytes);
}

static int64_t read_dim(struct package_reader *r, const Coreml__Dimension *dim)
{
    if (!dim || !dim->constant)
        return MIL_UNKNOWN_DIM;
    if (dim->constant->size > UINT32_MAX)
        package_fail(&r->codec, "a size of %" PRIu64 " is too large", dim->constant->size);
    return (int64_t)dim->constant->size;
}

static void read_tensor_type(struct package_reader *r, const Coreml__TensorType *tensor,
                             struct mil_type *out)
{
    out->scalar = ir_storage_from_package(tensor->data_type);
    if (out->scalar == IR_STORE_UNKNOWN)
        package_fail(&r->codec, "there is no element type with the code %d", tensor->data_type);
    if (tensor->rank < 0)
        package_fail(&r->codec, "a tensor has no fixed rank");
    if (tensor->rank > MAX_RANK || (size_t)tensor->rank != tensor->n_dims)
        package_fail(&r->codec, "a tensor of rank %" PRId64 " has %zu sizes; at most %d are read",
                     tensor->rank, tensor->n_dims, MAX_RANK);
    int64_t *dims = new_array(r, tensor->n_dims, sizeof *dims);
    for (size_t i = 0; i < tensor->n_dims; i++)
        dims[i] = read_dim(r, tensor->dims[i]);
    out->rank = (int)tensor->rank;
    out->dims = dims;
}

static const struct mil_type *read_type(struct package_reader *r, const Coreml__Type *type,
                                        int depth);

static void read_members(struct package_reader *r, enum mil_type_kind kind,
                         const ProtobufCBinaryData *members, size_t count, int depth,
                         struct mil_type *out)
{
    const struct mil_type **types = (const struct mil_type **)new_array(r, count, sizeof(void *));
    for (size_t i = 0; i < count; i++)
        types[i] = read_type(
            r,
            package_unpack(&r->codec, &r->scratch[r->depth], &coreml__type__descriptor, members[i]),
            depth + 1);
    out->kind = kind;
    out->members = types;
    out->member_count = (int)count;
}

static const struct mil_type *read_type(struct package_reader *r, const Coreml__Type *type,
                                        int depth)
{
    if (depth > PACKAGE_MAX_DEPTH)
        package_fail(&r->codec, "types are nested more than %d deep", PACKAGE_MAX_DEPTH);
    struct mil_type *out = new_array(r, 1, sizeof *out);
    if (!type || !(type->tensor || type->list || type->tuple || type->dict || type->state))
        package_fail(&r->codec, "a value has no type");
    if (type->tensor) {
        read_tensor_type(r, type->tensor, out);
    } else if (type->list) {
        read_members(r, MIL_LIST, &type->list->element, 1, depth, out);
        int64_t *length = new_array(r, 1, sizeof *length);
        *length = read_dim(r, type->list->length);
        out->rank = 1;
        out->dims = length;
    } else if (type->tuple) {
        read_members(r, MIL_TUPLE, type->tuple->members, type->tuple->n_members, depth, out);
    } else if (type->dict) {
        read_members(r, MIL_DICT, (ProtobufCBinaryData[]){type->dict->key, type->dict->value}, 2,
                     depth, out);
    } else {
        read_members(r, MIL_STATE, &type->state->wrapped, 1, depth, out);
    }
    return out;
}

const struct mil_type *package_read_type(struct package_reader *r, const Coreml__Type *type)
{
    return read_type(r, type, 0);
}

struct elements {
    enum ir_storage storage;
    const void *data;
    uint64_t count;
};

/* Any type may come as bytes. Otherwise the narrow integers come as int32. */
static struct elements find_elements(const Coreml__Tensor *tensor, enum ir_storage scalar,
                                     uint64_t count)
{
    _Static_assert(sizeof(protobuf_c_boolean) == sizeof(int32_t), "bools are read as int32");
    if (tensor->bytes) {
        size_t size = tensor->bytes->values.len;
        bool fits = size == ir_storage_packed_bytes(scalar, count);
        return (struct elements){scalar, tensor->bytes->values.data,
                                 fits ? count : size * 8 / (size_t)ir_encodings[scalar].bits};
    }
    if (tensor->floats)
        return (struct elements){IR_STORE_F32, tensor->floats->values, tensor->floats->n_values};
    if (tensor->doubles)
        return (struct elements){IR_STORE_F64, tensor->doubles->values, tensor->doubles->n_values};
    if (tensor->ints)
        return (struct elements){IR_STORE_I32, tensor->ints->values, tensor->ints->n_values};
    if (tensor->longs)
        return (struct elements){IR_STORE_I64, tensor->longs->values, tensor->longs->n_values};
    if (tensor->bools)
        return (struct elements){IR_STORE_I32, tensor->bools->values, tensor->bools->n_values};
    return (struct elements){0};
}

static void check_count(struct package_reader *r, const struct mil_value *value, uint64_t found)
{
    if (found != value->count)
        package_fail(&r->codec, "a constant of type %s has %" PRIu64 " elements",
                     mil_spell_type(value->type).text, found);
}

static void read_numbers(struct package_reader *r, const Coreml__Tensor *tensor,
                         struct mil_value *out)
{
    enum ir_storage scalar = out->type->scalar;
    struct elements elements = find_elements(tensor, scalar, out->count);
    check_count(r, out, elements.count);
    r->number_count += out->count;
    if (r->number_count > MAX_NUMBERS)
        package_fail(&r->codec, "the constants outside the blob file have more than %d elements",
                     MAX_NUMBERS);
    double *numbers = new_array(r, out->count, sizeof *numbers);
    for (size_t i = 0; i < out->count; i++) {
        double number = ir_storage_load(elements.storage, elements.data, (int64_t)i);
        uint64_t rounded = 0;
        ir_storage_store(scalar, &rounded, 0, number);
        numbers[i] = ir_storage_load(scalar, &rounded, 0);
        if (!ir_storage_is_float(scalar) && numbers[i] != number)
            package_fail(&r->codec, "a constant of type %s holds %.12g",
                         mil_spell_type(out->type).text, number);
    }
    out->kind = MIL_NUMBERS;
    out->numbers = numbers;
}

static void read_strings(struct package_reader *r, const Coreml__Strings *from,
                         struct mil_value *out)
{
    check_count(r, out, from ? from->n_values : 0);
    const char **strings = (const char **)new_array(r, out->count, sizeof *strings);
    for (size_t i = 0; from && i < out->count; i++)
        strings[i] = package_must(&r->codec, ir_arena_strdup(r->tree, from->values[i]));
    out->kind = MIL_STRINGS;
    out->strings = strings;
}

const struct mil_value *package_read_value(struct package_reader *r, const Coreml__Value *value)
{
    if (!value || !(value->immediate || value->blob))
        package_fail(&r->codec, "a constant has no value");
    struct mil_value *out = new_array(r, 1, sizeof *out);
    out->type = package_read_type(r, value->type);
    if (out->type->kind != MIL_TENSOR) {
        /* No op that can be imported takes a list, a tuple or a dictionary. */
        out->kind = MIL_VERBATIM;
        out->verbatim = out->type->kind == MIL_DICT ? "{}" : "[]";
        return out;
    }
    int64_t count = mil_type_count(out->type);
    if (count < 0)
        package_fail(&r->codec, "a constant cannot have the type %s",
                     mil_spell_type(out->type).text);
    if (value->blob) {
        out->kind = MIL_BLOB;
        out->blob.path = package_must(&r->codec, ir_arena_strdup(r->tree, value->blob->path));
        out->blob.offset = value->blob->offset;
        return out;
    }
    const Coreml__Tensor *tensor = value->immediate->tensor;
    if (!tensor)
        package_fail(&r->codec, "a constant of type %s has no elements",
                     mil_spell_type(out->type).text);
    out->count = (size_t)count;
    if (out->type->scalar == IR_STORE_STRING)
        read_strings(r, tensor->strings, out);
    else
        read_numbers(r, tensor, out);
    return out;
}
