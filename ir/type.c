#include "ir/type.h"

#include "ir/support/fp16.h"

#include <inttypes.h>
#include <stdio.h>

static const struct {
    const char *name;
    size_t size_bytes;
} dtypes[] = {
    [IR_F16] = {"f16", 2},
    [IR_F32] = {"f32", 4},
    [IR_I32] = {"i32", 4},
    [IR_BOOL] = {"bool", 1},
};

const char *ir_dtype_name(enum ir_dtype dtype)
{
    return dtypes[dtype].name;
}

bool ir_dtype_from_name(const char *name, enum ir_dtype *out_dtype)
{
    for (size_t i = 0; i < IR_COUNT_OF(dtypes); i++) {
        if (strcmp(name, dtypes[i].name) == 0) {
            *out_dtype = (enum ir_dtype)i;
            return true;
        }
    }
    return false;
}

size_t ir_dtype_bytes(enum ir_dtype dtype)
{
    return dtypes[dtype].size_bytes;
}

/* A file may hold its elements at any address. */
typedef uint16_t unaligned_f16 __attribute__((aligned(1)));
typedef float unaligned_f32 __attribute__((aligned(1)));
typedef int32_t unaligned_i32 __attribute__((aligned(1)));

double ir_load_element(enum ir_dtype dtype, const void *data, int64_t index)
{
    switch (dtype) {
    case IR_F16:
        return ir_f16_to_float(((const unaligned_f16 *)data)[index]);
    case IR_F32:
        return ((const unaligned_f32 *)data)[index];
    case IR_I32:
        return ((const unaligned_i32 *)data)[index];
    case IR_BOOL:
        break;
    }
    return ((const uint8_t *)data)[index] != 0;
}

void ir_store_element(enum ir_dtype dtype, void *data, int64_t index, double value)
{
    switch (dtype) {
    case IR_F16:
        ((unaligned_f16 *)data)[index] = ir_f16_from_double(value);
        break;
    case IR_F32:
        ((unaligned_f32 *)data)[index] = (float)value;
        break;
    case IR_I32:
        ((unaligned_i32 *)data)[index] =
            isnan(value) ? 0 : (int32_t)fmin(fmax(value, INT32_MIN), INT32_MAX);
        break;
    case IR_BOOL:
        ((uint8_t *)data)[index] = value != 0;
        break;
    }
}

bool ir_type_check(const struct ir_type *type, struct ir_error *err)
{
    if (type->rank < 0 || type->rank > IR_MAX_RANK)
        return ir_fail(err, "a tensor has at most %d axes, found %d", IR_MAX_RANK, type->rank);
    int64_t count = 1;
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i] < 1)
            return ir_fail(err, "every size must be at least 1, found %s",
                           ir_spell_type(type).text);
        if (type->dims[i] > IR_MAX_DIM || __builtin_mul_overflow(count, type->dims[i], &count) ||
            count > IR_MAX_ELEMENTS)
            return ir_fail(err,
                           "%s is too large: the limits are %d for an axis and %" PRId64
                           " elements in all",
                           ir_spell_type(type).text, IR_MAX_DIM, IR_MAX_ELEMENTS);
    }
    return true;
}

int64_t ir_type_span(const struct ir_type *type, int first, int end)
{
    int64_t count = 1;
    for (int i = first; i < end; i++)
        count *= type->dims[i];
    return count;
}

int64_t ir_type_count(const struct ir_type *type)
{
    return ir_type_span(type, 0, type->rank);
}

size_t ir_type_bytes(const struct ir_type *type)
{
    return (size_t)ir_type_count(type) * ir_dtype_bytes(type->dtype);
}

bool ir_shape_equal(const struct ir_type *a, const struct ir_type *b)
{
    if (a->rank != b->rank)
        return false;
    for (int i = 0; i < a->rank; i++)
        if (a->dims[i] != b->dims[i])
            return false;
    return true;
}

bool ir_type_equal(const struct ir_type *a, const struct ir_type *b)
{
    return a == b || (a->dtype == b->dtype && ir_shape_equal(a, b));
}

bool ir_broadcast(const struct ir_type *a, const struct ir_type *b, struct ir_type *out)
{
    struct ir_type result = {a->dtype, a->rank > b->rank ? a->rank : b->rank, {0}};
    for (int back = 1; back <= result.rank; back++) {
        int64_t x = back <= a->rank ? a->dims[a->rank - back] : 1;
        int64_t y = back <= b->rank ? b->dims[b->rank - back] : 1;
        if (x != y && x != 1 && y != 1)
            return false;
        result.dims[result.rank - back] = x == 1 ? y : x;
    }
    *out = result;
    return true;
}

static struct ir_spelling spell(const char *prefix, const int64_t *items, int count)
{
    struct ir_spelling out;
    char *at = out.text, *end = out.text + sizeof out.text;
    at += snprintf(at, (size_t)(end - at), "%s[", prefix);
    for (int i = 0; i < count && i < 2 * IR_MAX_RANK; i++)
        at += snprintf(at, (size_t)(end - at), "%s%" PRId64, i ? ", " : "", items[i]);
    snprintf(at, (size_t)(end - at), "]");
    return out;
}

struct ir_spelling ir_spell_type(const struct ir_type *type)
{
    return spell(ir_dtype_name(type->dtype), type->dims, type->rank);
}

struct ir_spelling ir_spell_list(const int64_t *items, int count)
{
    return spell("", items, count);
}
