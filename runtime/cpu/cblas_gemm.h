/* The route of large products through a CBLAS. */
#ifndef RUNTIME_CPU_CBLAS_GEMM_H
#define RUNTIME_CPU_CBLAS_GEMM_H

#include "runtime/cpu/gemm.h"

/* A smaller product is not worth the calls. */
bool cpu_cblas_suits(struct cpu_sizes sizes);

/* Where the machine has not chosen yet, times a product both ways. Then, if the CBLAS is on,
 * reserves its memory. False when memory runs out. */
bool cpu_cblas_reserve(struct cpu_machine *machine);

void cpu_cblas_run(const struct cpu_machine *machine, const struct cpu_product *product);

#endif
