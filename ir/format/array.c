/* Elements that the IR can store go through the bulk conversions; the rest, one at a time. */
#include "ir/format/array.h"

#include "ir/format/bytes.h"
#include "ir/support/fp16.h"

#include <float.h>
#include <inttypes.h>

int64_t ir_array_count(const struct ir_array *array)
{
    int64_t count = 1;
    for (int axis = 0; axis < array->rank; axis++) {
        int64_t size = array->dims[axis];
        if (size < 0 || (size > 0 && count > IR_MAX_ELEMENTS / size))
            return -1;
        count *= size;
    }
    return count;
}

static int skip_unit_axes(const int64_t *dims, int rank, int axis)
{
    while (axis < rank && dims[axis] == 1)
        axis++;
    return axis;
}

bool ir_array_fits(const struct ir_array *array, const struct ir_type *type)
{
    for (int ours = 0, theirs = 0;; ours++, theirs++) {
        ours = skip_unit_axes(type->dims, type->rank, ours);
        theirs = skip_unit_axes(array->dims, array->rank, theirs);
        if (ours == type->rank || theirs == array->rank)
            return ours == type->rank && theirs == array->rank;
        if (type->dims[ours] != array->dims[theirs])
            return false;
    }
}

bool ir_array_storage(const struct ir_array *array, enum ir_storage *out_storage)
{
    struct ir_encoding encoding = array->encoding;
    if (encoding.kind == IR_NUMBER_FLOAT && encoding.bytes == 2)
        *out_storage = IR_STORE_F16;
    else if (encoding.kind == IR_NUMBER_FLOAT && encoding.bytes == 4)
        *out_storage = IR_STORE_F32;
    else if (encoding.kind == IR_NUMBER_BFLOAT)
        *out_storage = IR_STORE_BF16;
    else if (encoding.kind == IR_NUMBER_SIGNED && encoding.bytes == 4)
        *out_storage = IR_STORE_I32;
    else
        return false; /* Bools too, since a file's may be other than 0 and 1. */
    return !encoding.big_endian;
}

static double decode_float(uint64_t bits, size_t size_bytes)
{
    if (size_bytes == 2)
        return ir_f16_to_float((uint16_t)bits);
    float narrow;
    double wide;
    memcpy(&narrow, &bits, sizeof narrow);
    memcpy(&wide, &bits, sizeof wide);
    return size_bytes == 4 ? narrow : wide;
}

static double load(const struct ir_array *array, int64_t index)
{
    size_t size = array->encoding.bytes;
    uint64_t bits = ir_load_le((const char *)array->data + (size_t)index * size, size);
    unsigned spare_bits = (unsigned)(64 - 8 * size) % 64;
    if (array->encoding.big_endian)
        bits = __builtin_bswap64(bits) >> spare_bits;
    switch (array->encoding.kind) {
    case IR_NUMBER_FLOAT:
        return decode_float(bits, size);
    case IR_NUMBER_BFLOAT:
        return decode_float(bits << 16, 4);
    case IR_NUMBER_SIGNED:
        return (double)((int64_t)(bits << spare_bits) >> spare_bits);
    case IR_NUMBER_UNSIGNED:
        return (double)bits;
    case IR_NUMBER_BOOL:
        break;
    }
    return bits != 0;
}

/* Why a storage cannot hold a number, or NULL. */
static const char *objection(enum ir_storage storage, double value)
{
    if (storage == IR_STORE_BOOL)
        return value == 0 || value == 1 ? NULL : "a bool is 0 or 1";
    if (storage != IR_STORE_I32)
        return isfinite(value) && fabs(value) > FLT_MAX ? "it is out of fp32's range" : NULL;
    if (value != trunc(value))
        return "an i32 is a whole number";
    return value < INT32_MIN || value > INT32_MAX ? "it is out of i32's range" : NULL;
}

bool ir_array_read(const struct ir_array *array, int64_t first, int64_t count,
                   enum ir_storage storage, void *out, struct ir_error *err)
{
    enum ir_storage own;
    bool is_float = storage != IR_STORE_I32 && storage != IR_STORE_BOOL;
    if (ir_array_storage(array, &own) && (is_float || own == storage)) {
        const char *from = (const char *)array->data + (size_t)first * array->encoding.bytes;
        ir_convert(storage, out, own, from, (size_t)count);
        return true;
    }
    for (int64_t i = 0; i < count; i++) {
        double value = load(array, first + i);
        const char *reason = objection(storage, value);
        if (reason)
            return ir_fail(err, "element %" PRId64 " is %.12g, but %s", first + i, value, reason);
        ir_storage_store(storage, out, i, value);
    }
    return true;
}
