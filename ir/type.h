/* The type of a value: an element type and a static shape. */
#ifndef IR_TYPE_H
#define IR_TYPE_H

#include "ir/support/error.h"

#include <stdint.h>

#define IR_MAX_RANK 6
#define IR_MAX_DIM INT32_MAX               /* MIL spells shapes as int32. */
#define IR_MAX_ELEMENTS (INT64_C(1) << 36) /* Keeps every byte count far from overflow. */

/* In memory: binary16 bits, float, int32_t, and one byte that is 0 or 1. */
enum ir_dtype { IR_F16, IR_F32, IR_I32, IR_BOOL };

struct ir_type {
    enum ir_dtype dtype;
    int rank;
    int64_t dims[IR_MAX_RANK];
};

/* A type as GIR spells it, by value, so that `ir_spell_type(t).text` can be a printf argument. */
struct ir_spelling {
    char text[16 + 22 * 2 * IR_MAX_RANK];
};

const char *ir_dtype_name(enum ir_dtype dtype);
bool ir_dtype_from_name(const char *name, enum ir_dtype *out_dtype);
size_t ir_dtype_bytes(enum ir_dtype dtype);

static inline bool ir_dtype_is_float(enum ir_dtype dtype)
{
    return dtype == IR_F16 || dtype == IR_F32;
}

/* The size of the last axis; a scalar's is 1. */
static inline int64_t ir_row_length(const struct ir_type *type)
{
    return type->rank ? type->dims[type->rank - 1] : 1;
}

/* One element of an array at any address. A store rounds to nearest, or for i32 towards zero. */
double ir_load_element(enum ir_dtype dtype, const void *data, int64_t index);
void ir_store_element(enum ir_dtype dtype, void *data, int64_t index, double value);

/* Checks the rank and the sizes against the limits above. The functions below assume it. */
bool ir_type_check(const struct ir_type *type, struct ir_error *err);

int64_t ir_type_count(const struct ir_type *type);
int64_t ir_type_span(const struct ir_type *type, int first, int end); /* Product of dims. */
size_t ir_type_bytes(const struct ir_type *type);
bool ir_shape_equal(const struct ir_type *a, const struct ir_type *b);
bool ir_type_equal(const struct ir_type *a, const struct ir_type *b);

/* NumPy's rule; the result has a's element type. `out` may be `a`. False when the shapes clash. */
bool ir_broadcast(const struct ir_type *a, const struct ir_type *b, struct ir_type *out);

struct ir_spelling ir_spell_type(const struct ir_type *type);      /* f16[1, 768] */
struct ir_spelling ir_spell_list(const int64_t *items, int count); /* [1, 768] */

#endif
