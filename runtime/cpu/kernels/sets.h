/* The kernel sets, and the scalar code that they share.
 *
 * A set is a file that defines the vector layer below, and then includes "set.h":
 *
 *   SET, SET_NAME               the table to define, and its name
 *   TARGET                      the attribute that lets a function use the instructions
 *   LANES, vec                  the floats in a vector, and its type
 *   PATCH_VECTORS               up to 4: six rows of so many sums fit in registers
 *   PANEL_VECTORS               the width of a packed panel, which divides that
 *   v_splat(x)                  x in every lane
 *   v_fma(a, b, c), v_sqrt(a)   a * b + c, fused where possible; the square root
 *   v_max(a, b), v_min(a, b)    NaN if b is, and unspecified if only a is
 *   v_zip_low, v_zip_high       the lanes of the low or high halves of a and b, alternately
 *   v_load_f16, v_store_f16     between a vector and LANES fp16 numbers, which need no alignment
 *   HAS_MASKS                   if it has its own v_read_some and v_write_some; see vector.h
 *   HAS_TRANSPOSE               if it has its own v_transpose
 *
 * All other arithmetic is spelled with the compilers' vector operators. */
#ifndef RUNTIME_CPU_KERNELS_SETS_H
#define RUNTIME_CPU_KERNELS_SETS_H

#include "runtime/cpu/kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline)) TARGET
#define TWICE_UNROLLED _Pragma("GCC unroll 2")

/* For loops of a fixed count over arrays of vectors, which then stay in registers. */
#ifdef __clang__
#pragma clang diagnostic ignored "-Wpass-failed" /* Sanitizers get in the way of unrolling. */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif

extern const struct cpu_kernels cpu_kernels_avx512, cpu_kernels_avx2, cpu_kernels_neon,
    cpu_kernels_portable;

/* As the kernels of these names, for the types, strides and functions that have no vector form. */
void cpu_scalar_load(struct cpu_tile to, struct cpu_matrix from, int64_t rows, int64_t cols);
void cpu_scalar_store(struct cpu_matrix to, struct cpu_tile from, int64_t rows, int64_t cols);
void cpu_scalar_map(enum cpu_function function, struct cpu_tile to, const struct cpu_tile *operands,
                    int64_t rows, int64_t cols);

/* Combines `count` elements, `step` apart. */
float cpu_scalar_fold(enum cpu_function function, const float *first, int64_t count, int64_t step);

#endif
