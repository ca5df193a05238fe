/* Two-dimensional windows on memory: matrices, which are anyone's, and tiles, which are ours. */
#ifndef RUNTIME_CPU_MATRIX_H
#define RUNTIME_CPU_MATRIX_H

#include "ir/support/integers.h"
#include "ir/type.h"

/* The floats in the widest vector, and in a cache line. */
#define CPU_LANES 16
#define CPU_LINE_BYTES 64

/* Elements of any type, at any strides. A stride counts elements, and 0 repeats. */
struct cpu_matrix {
    void *data;
    enum ir_dtype dtype;
    int64_t row_stride, col_stride;
};

/* Floats in scratch memory. Rows are padded to CPU_LANES, so kernels work in whole vectors and
 * leave rubbish in the padding. A bool is 0 or 1, and an i32 keeps its bits.
 *
 * A tile that is the same in every row has one, and a stride of 0. One that is the same in every
 * column is `splat`: each row is one value, CPU_LANES times over. */
struct cpu_tile {
    float *data;
    int64_t stride;
    bool splat;
};

/* As ir_dtype_bytes, for inner loops. */
static inline int64_t cpu_element_bytes(enum ir_dtype dtype)
{
    if (dtype == IR_BOOL)
        return 1;
    return dtype == IR_F16 ? 2 : 4;
}

/* Into the L2 cache. gcc drops calls to a function that only prefetches, unless it is inlined. */
static inline __attribute__((always_inline)) void cpu_prefetch_line(const char *line)
{
    __builtin_prefetch(line, 0, 2);
}

static inline __attribute__((always_inline)) void cpu_prefetch_bytes(const char *first,
                                                                     int64_t size_bytes)
{
    for (int64_t byte = 0; byte < size_bytes; byte += CPU_LINE_BYTES)
        cpu_prefetch_line(first + byte);
}

/* The part of a matrix that starts at a given element. */
static inline struct cpu_matrix cpu_matrix_at(struct cpu_matrix m, int64_t row, int64_t col)
{
    m.data =
        (char *)m.data + (row * m.row_stride + col * m.col_stride) * cpu_element_bytes(m.dtype);
    return m;
}

static inline struct cpu_matrix cpu_matrix_transposed(struct cpu_matrix m)
{
    return (struct cpu_matrix){m.data, m.dtype, m.col_stride, m.row_stride};
}

static inline struct cpu_tile cpu_tile_of(float *data, int64_t stride)
{
    return (struct cpu_tile){data, stride, false};
}

static inline struct cpu_tile cpu_tile_at(struct cpu_tile tile, int64_t row, int64_t col)
{
    tile.data += row * tile.stride + (tile.splat ? 0 : col);
    return tile;
}

static inline struct cpu_matrix cpu_matrix_of(struct cpu_tile tile)
{
    return (struct cpu_matrix){tile.data, IR_F32, tile.stride, tile.splat ? 0 : 1};
}

#endif
