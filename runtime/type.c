#include "runtime/type.h"

#include <string.h>

_Static_assert(ANERT_MAX_RANK == IR_MAX_RANK, "anert.h and ir/type.h must agree");

static const enum ir_dtype ir_dtypes[] = {
    [ANERT_F16] = IR_F16, [ANERT_F32] = IR_F32, [ANERT_I32] = IR_I32, [ANERT_BOOL] = IR_BOOL};

enum anert_dtype rt_public_dtype(enum ir_dtype dtype)
{
    switch (dtype) {
    case IR_F16:
        return ANERT_F16;
    case IR_F32:
        return ANERT_F32;
    case IR_I32:
        return ANERT_I32;
    case IR_BOOL:
        break;
    }
    return ANERT_BOOL;
}

struct anert_type rt_public_type(const struct ir_type *type)
{
    struct anert_type result = {.dtype = rt_public_dtype(type->dtype), .rank = type->rank};
    memcpy(result.dims, type->dims, sizeof result.dims);
    return result;
}

bool rt_ir_dtype(enum anert_dtype dtype, enum ir_dtype *out, struct ir_error *err)
{
    if ((unsigned)dtype >= IR_COUNT_OF(ir_dtypes))
        return ir_fail(err, "%d is not an element type", (int)dtype);
    *out = ir_dtypes[dtype];
    return true;
}

bool rt_ir_type(const struct anert_type *type, struct ir_type *out, struct ir_error *err)
{
    *out = (struct ir_type){.rank = type->rank};
    memcpy(out->dims, type->dims, sizeof out->dims);
    return rt_ir_dtype(type->dtype, &out->dtype, err) && ir_type_check(out, err);
}
