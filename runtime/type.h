/* Between the types of anert.h, which stands alone, and the IR's. */
#ifndef RUNTIME_TYPE_H
#define RUNTIME_TYPE_H

#include "ir/type.h"
#include "runtime/anert.h"

enum anert_dtype rt_public_dtype(enum ir_dtype dtype);
struct anert_type rt_public_type(const struct ir_type *type);

/* These take what a caller gave, and so check it. */
bool rt_ir_dtype(enum anert_dtype dtype, enum ir_dtype *out, struct ir_error *err);
bool rt_ir_type(const struct anert_type *type, struct ir_type *out, struct ir_error *err);

#endif
