/* What calibration gathers: for each weight, the second moments of what it multiplies. */
#ifndef COMPILER_ANALYSIS_STATISTICS_H
#define COMPILER_ANALYSIS_STATISTICS_H

#include "ir/format/safetensors.h"
#include "ir/support/pool.h"

/* Zeroed, it is empty. */
struct statistics {
    struct ir_checkpoint moments; /* As "NAME.moments". Weights with one input share a tensor. */
    IR_VEC(float *) sums;         /* What those tensors borrow. */
    struct ir_pool *pool;
};

/* Adds the samples x[inputs][count] to the moments of each named weight. */
bool statistics_add(struct statistics *statistics, const char *const *weights, size_t weight_count,
                    const float *x, int64_t inputs, int64_t count, struct ir_error *err);

/* The moments of a weight, or NULL. */
const struct ir_named_array *statistics_find(const struct statistics *statistics,
                                             const char *weight);

bool statistics_save(const struct statistics *statistics, const char *path, struct ir_error *err);

void statistics_fini(struct statistics *statistics);

#endif
