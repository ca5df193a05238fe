/* Where the engine keeps the rows of a port. */
#ifndef RUNTIME_ANE_GEOMETRY_H
#define RUNTIME_ANE_GEOMETRY_H

#include "runtime/backend.h"

#define ANE_OUTER_AXES 4

/* Rows are dense, and lie along up to four axes, outermost first. */
struct ane_geometry {
    int64_t counts[ANE_OUTER_AXES], stride_bytes[ANE_OUTER_AXES];
    int64_t row_bytes;
};

/* Evenly spaced rows, each padded to a multiple of `align_bytes`. */
struct ane_geometry ane_geometry_of(const struct ir_type *type, size_t align_bytes);

/* Whether numbers that came from Apple's side are sane, and hold exactly the elements of `type`.
 * The functions below assume so. */
bool ane_geometry_fits(const struct ane_geometry *geometry, const struct ir_type *type);

size_t ane_geometry_bytes(const struct ane_geometry *geometry);

/* The one stride from each row of `type` to the next, or 0 if there is none. */
size_t ane_geometry_row_stride(const struct ane_geometry *geometry, const struct ir_type *type);

void ane_geometry_scatter(const struct ane_geometry *geometry, char *strided, const char *dense);
void ane_geometry_gather(const struct ane_geometry *geometry, char *dense, const char *strided);

#endif
