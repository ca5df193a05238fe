/* Elements that the IR can store go through the bulk conversions; the rest, one at a time. */
#include "ir/format/array.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>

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
    enum ir_storage storage = *out_storage = array->storage;
    /* Not bools, since a file's may be other than 0 and 1. */
    return !array->big_endian && (storage == IR_STORE_F16 || storage == IR_STORE_F32 ||
                                  storage == IR_STORE_BF16 || storage == IR_STORE_I32);
}

static double load(const struct ir_array *array, int64_t index)
{
    if (!array->big_endian)
        return ir_storage_load(array->storage, array->data, index);
    size_t size = ir_storage_bytes(array->storage);
    char swapped[sizeof(uint64_t)];
    for (size_t i = 0; i < size; i++)
        swapped[i] = ((const char *)array->data)[(size_t)(index + 1) * size - 1 - i];
    return ir_storage_load(array->storage, swapped, 0);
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
    if (ir_array_storage(array, &own) && (ir_storage_is_float(storage) || own == storage)) {
        const char *from =
            (const char *)array->data + (size_t)first * ir_storage_bytes(array->storage);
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
