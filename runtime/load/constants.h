/* The constants that a function reads from blob files. */
#ifndef RUNTIME_LOAD_CONSTANTS_H
#define RUNTIME_LOAD_CONSTANTS_H

#include "ir/format/blob.h"
#include "ir/mil/tree.h"

/* A BLOBFILE value, and the statement that it is in. */
struct rt_constant {
    const struct mil_value *value;
    const struct mil_statement *statement;
};

struct rt_constants {
    struct rt_constant *items;
    size_t count;
};

bool rt_list_constants(struct ir_arena *arena, const struct mil_function *function,
                       struct rt_constants *out, struct ir_error *err);

/* The size of a constant's data, and where that lies in its file. Errors name the constant. */
bool rt_constant_size(const struct rt_constant *constant, size_t *out_bytes, struct ir_error *err);
bool rt_constant_data(const struct rt_constant *constant, const struct ir_blob_image *image,
                      const void **out_data, struct ir_error *err);

#endif
