/* Matrix products, summed in fp32. Operands are fp16 or fp32, at any strides, and are read where
 * they lie. The order of each sum depends on the shapes and the kernel set, never on the threads.
 */
#ifndef RUNTIME_CPU_GEMM_H
#define RUNTIME_CPU_GEMM_H

#include "runtime/cpu/machine.h"

/* Up to this many rows, reading the right operand costs more than the arithmetic. */
#define CPU_FEW_ROWS 24

/* No piece of a result is wider. */
#define CPU_STRIP_COLS 256

/* [rows, depth] times [depth, cols]. */
struct cpu_sizes {
    int64_t rows, cols, depth;
};

/* A rectangle in one of a batch of matrices. */
struct cpu_piece {
    int64_t batch, row, col, rows, cols;
};

/* A batch of products whose results are handed over in pieces, while those are in the cache.
 * Threads call the functions at the same time. */
struct cpu_product {
    int64_t batches;
    struct cpu_sizes sizes;
    void (*operands)(const void *user, int64_t batch, struct cpu_matrix *out_a,
                     struct cpu_matrix *out_b);
    /* Adds the memory that `finish` will touch. */
    void (*prefetch)(const void *user, const struct cpu_piece *piece,
                     struct cpu_prefetch *prefetch);
    void (*finish)(const void *user, const struct cpu_piece *piece, struct cpu_tile result,
                   int thread);
    const void *user;
    const struct cpu_windows *windows; /* See conv.h. */
};

/* Reserves what a later cpu_product_run needs. False when memory runs out. */
bool cpu_product_reserve(struct cpu_machine *machine, int64_t batches, struct cpu_sizes sizes);
void cpu_product_run(struct cpu_machine *machine, const struct cpu_product *product);

/* c = a b, or with `add` c += a b, within a task and for at most CPU_BLOCK_ROWS rows. `c` has that
 * many, and room for whole panels of columns. cpu_block_reserve comes first. */
bool cpu_block_reserve(struct cpu_machine *machine);
void cpu_block_multiply(const struct cpu_machine *machine, int thread, struct cpu_tile c,
                        struct cpu_matrix a, struct cpu_matrix b, struct cpu_sizes sizes, bool add);

/* The same in two steps, for a `b` that many blocks share. See cpu_packed. */
void cpu_block_pack(const struct cpu_kernels *kernels, float *block, struct cpu_matrix b,
                    int64_t depth, int64_t cols);
void cpu_block_multiply_packed(const struct cpu_machine *machine, int thread, struct cpu_tile c,
                               struct cpu_matrix a, struct cpu_panels b, struct cpu_sizes sizes,
                               bool add);

#endif
