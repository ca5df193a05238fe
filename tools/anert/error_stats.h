/* How far a tensor is from what it should be. */
#ifndef TOOLS_ANERT_ERROR_STATS_H
#define TOOLS_ANERT_ERROR_STATS_H

#include "ir/eval/tensor.h"

struct error_stats {
    int64_t count;
    double min, max;       /* Of the finite elements of the reference; NaN if it has none. */
    double largest_error;  /* Absolute. */
    double relative_error; /* The length of the difference over that of the reference. */
    double tiny_error;     /* The part of that from elements below fp16's least normal number. */
    double cosine;
    int64_t overflows; /* Infinite, where the reference is finite. */
    int64_t positive_overflows;
    int64_t undefined; /* NaN in the reference alone. These count in no error. */
};

/* The tensors have one shape. */
struct error_stats error_stats_between(const struct ir_tensor *value,
                                       const struct ir_tensor *reference);

/* The columns that follow a row's label, and their headings. */
void error_stats_print_headings(void);
void error_stats_print(const struct error_stats *stats);

#endif
