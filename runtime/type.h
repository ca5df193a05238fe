/* The public types are the IR's, restated so that anert.h can stand alone. */
#ifndef RUNTIME_TYPE_H
#define RUNTIME_TYPE_H

#include "ir/type.h"
#include "runtime/anert.h"

#include <string.h>

_Static_assert(ANERT_MAX_RANK == IR_MAX_RANK && (int)ANERT_F16 == IR_F16 &&
                   (int)ANERT_F32 == IR_F32 && (int)ANERT_I32 == IR_I32 &&
                   (int)ANERT_BOOL == IR_BOOL,
               "anert.h and ir/type.h must agree");

static inline struct anert_type rt_public_type(const struct ir_type *type)
{
    struct anert_type result = {.dtype = (enum anert_dtype)type->dtype, .rank = type->rank};
    memcpy(result.dims, type->dims, sizeof result.dims);
    return result;
}

static inline struct ir_type rt_ir_type(const struct anert_type *type)
{
    struct ir_type result = {.dtype = (enum ir_dtype)type->dtype, .rank = type->rank};
    memcpy(result.dims, type->dims, sizeof result.dims);
    return result;
}

#endif
