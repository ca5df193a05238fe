/* A compressed weight, as the integer kernels take it. Its codes stay where the blob is mapped. */
#ifndef RUNTIME_CPU_COMPRESSED_H
#define RUNTIME_CPU_COMPRESSED_H

#include "ir/support/arena.h"
#include "runtime/cpu/kernels/integer/kernels.h"
#include "runtime/load/compressed.h"

/* A row is its scale, times the sum of its planes. Where each table is 8-bit numbers over a power
 * of two, one plane holds it exactly. Otherwise a second plane holds the next 8 bits. */
struct cpu_compressed {
    const uint8_t *codes;
    int64_t rows, row_bytes;
    int bits, planes;
    int64_t group_rows;
    const int8_t *tables; /* For each group and plane; NULL where the codes are the numbers. */
    float scale;
    const float *row_scales; /* Further factors, or NULL. */
    /* A copy of the rows from this one on, after which the kernels may read. */
    int64_t tail_row;
    const uint8_t *tail;
};

/* In all its tables. */
int64_t cpu_entry_count(const struct rt_compressed *weight);

/* Rows must start on bytes, and tables be finite. */
bool cpu_compressed_fits(const struct rt_compressed *weight);

/* For a weight that fits. It borrows the codes alone. Check the arena after. */
const struct cpu_compressed *cpu_compressed_create(struct ir_arena *arena,
                                                   const struct rt_compressed *weight);

/* The rows from `row` on, short of `end`, that a kernel can take at once; from column `k`. */
struct cpu_codes cpu_compressed_codes(const struct cpu_compressed *weight, int plane, int64_t row,
                                      int64_t end, int64_t k);

static inline float cpu_plane_scale(const struct cpu_compressed *weight, int plane)
{
    return plane ? weight->scale / 256 : weight->scale;
}

#endif
