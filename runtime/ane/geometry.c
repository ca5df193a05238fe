#include "runtime/ane/geometry.h"

#include <string.h>

#define MAX_BYTES 0x1p40

struct ane_geometry ane_geometry_of(const struct ir_type *type, size_t align_bytes)
{
    struct rt_layout layout = rt_layout_of(type, type->dtype, align_bytes);
    int64_t length = ir_row_length(type);
    return (struct ane_geometry){.counts = {1, 1, 1, ir_type_count(type) / length},
                                 .stride_bytes = {0, 0, 0, (int64_t)layout.row_stride_bytes},
                                 .row_bytes = length * (int64_t)ir_dtype_bytes(type->dtype)};
}

/* In doubles, which cannot overflow here and are exact for any size that passes. */
bool ane_geometry_fits(const struct ane_geometry *geometry, const struct ir_type *type)
{
    double data_bytes = (double)geometry->row_bytes;
    for (int axis = 0; axis < ANE_OUTER_AXES; axis++) {
        int64_t count = geometry->counts[axis];
        int64_t stride = geometry->stride_bytes[axis];
        if (count < 1 || stride < (count > 1 ? geometry->row_bytes : 0) ||
            (double)count * (double)stride > MAX_BYTES)
            return false;
        data_bytes *= (double)count;
    }
    return data_bytes == (double)ir_type_bytes(type);
}

static int64_t row_count(const struct ane_geometry *geometry)
{
    int64_t count = 1;
    for (int axis = 0; axis < ANE_OUTER_AXES; axis++)
        count *= geometry->counts[axis];
    return count;
}

static int64_t row_offset(const struct ane_geometry *geometry, int64_t row)
{
    int64_t offset = 0;
    for (int axis = ANE_OUTER_AXES - 1; axis >= 0; axis--) {
        offset += row % geometry->counts[axis] * geometry->stride_bytes[axis];
        row /= geometry->counts[axis];
    }
    return offset;
}

size_t ane_geometry_bytes(const struct ane_geometry *geometry)
{
    int64_t size_bytes = row_offset(geometry, row_count(geometry) - 1) + geometry->row_bytes;
    for (int axis = 0; axis < ANE_OUTER_AXES; axis++) {
        int64_t span = geometry->counts[axis] * geometry->stride_bytes[axis];
        if (span > size_bytes)
            size_bytes = span;
    }
    return (size_t)size_bytes;
}

size_t ane_geometry_row_stride(const struct ane_geometry *geometry, const struct ir_type *type)
{
    int64_t element_bytes = (int64_t)ir_dtype_bytes(type->dtype);
    if (geometry->row_bytes != ir_row_length(type) * element_bytes)
        return 0;
    int64_t stride = row_count(geometry) > 1 ? row_offset(geometry, 1) : geometry->row_bytes;
    int64_t inner_rows = 1;
    for (int axis = ANE_OUTER_AXES - 1; axis >= 0; axis--) {
        if (geometry->counts[axis] > 1 && geometry->stride_bytes[axis] != inner_rows * stride)
            return 0;
        inner_rows *= geometry->counts[axis];
    }
    return stride % element_bytes ? 0 : (size_t)stride;
}

void ane_geometry_scatter(const struct ane_geometry *geometry, char *strided, const char *dense)
{
    size_t row_bytes = (size_t)geometry->row_bytes;
    for (int64_t row = 0, count = row_count(geometry); row < count; row++, dense += row_bytes)
        memcpy(strided + row_offset(geometry, row), dense, row_bytes);
}

void ane_geometry_gather(const struct ane_geometry *geometry, char *dense, const char *strided)
{
    size_t row_bytes = (size_t)geometry->row_bytes;
    for (int64_t row = 0, count = row_count(geometry); row < count; row++, dense += row_bytes)
        memcpy(dense, strided + row_offset(geometry, row), row_bytes);
}
