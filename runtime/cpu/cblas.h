/* A CBLAS that is found at run time: Accelerate on macOS, and elsewhere OpenBLAS. */
#ifndef RUNTIME_CPU_CBLAS_H
#define RUNTIME_CPU_CBLAS_H

#include "ir/support/error.h"
#include "runtime/anert.h"

/* CBLAS's own numbers. */
enum { CBLAS_ROW_MAJOR = 101, CBLAS_AS_IT_IS = 111, CBLAS_TRANSPOSED = 112 };

struct cpu_cblas {
    enum anert_cblas use; /* ANERT_CBLAS_AUTO until a trial settles it. */
    void *library;
    void (*sgemm)(int order, int transpose_a, int transpose_b, int rows, int cols, int depth,
                  float alpha, const float *a, int a_stride, const float *b, int b_stride,
                  float beta, float *c, int c_stride);
    /* OpenBLAS's, or else NULL. */
    int (*get_threads)(void);
    void (*set_threads)(int count);
};

/* Follows `use`, or where that is auto the environment. Fails if it is to be on and cannot be. */
bool cpu_cblas_init(struct cpu_cblas *cblas, enum anert_cblas use, struct ir_error *err);

bool cpu_cblas_load(struct cpu_cblas *cblas, struct ir_error *err);

/* Leaves it off. */
void cpu_cblas_fini(struct cpu_cblas *cblas);

#endif
