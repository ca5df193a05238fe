/* The matrix product behind matmul, linear, conv and sdpa. */
#ifndef IR_EVAL_GEMM_H
#define IR_EVAL_GEMM_H

#include "ir/eval/eval.h"

/* A dense row-major matrix in any float storage, which is read where it lies. */
struct ir_matrix {
    const void *data;
    enum ir_storage storage;
    bool transposed; /* It is stored with rows and columns exchanged. */
};

/* out[rows, columns] = a[rows, depth] b[depth, columns] */
struct ir_product {
    struct ir_matrix a, b;
    int64_t rows, columns, depth;
    float *out;
    int64_t out_stride; /* Between its rows. */
};

static inline struct ir_matrix ir_matrix_at(const struct ir_tensor *tensor, int64_t first,
                                            bool transposed)
{
    return (struct ir_matrix){ir_tensor_address(tensor, first), tensor->storage, transposed};
}

/* Adds the terms of each sum in order: in double, or for the engine in fp32 under its limit. A
 * term is exact in either, so the result does not depend on the processor. */
bool ir_gemm(const struct ir_product *product, const struct ir_arithmetic *arithmetic,
             struct ir_error *err);

#endif
