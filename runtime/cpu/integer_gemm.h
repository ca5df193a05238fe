/* Products with a compressed weight, straight from its codes. kernels/integer/kernels.h describes
 * the arithmetic. Results do not depend on the threads. */
#ifndef RUNTIME_CPU_INTEGER_GEMM_H
#define RUNTIME_CPU_INTEGER_GEMM_H

#include "runtime/cpu/compressed.h"
#include "runtime/cpu/gemm.h"

/* One operand of every product of a batch: whole rows of a weight, from `first_row` on. They are
 * the rows of `a`, or else the columns of `b`. */
struct cpu_coded_operand {
    const struct cpu_compressed *weight;
    int64_t first_row;
    bool is_left;
};

/* As cpu_product_reserve and cpu_product_run. What `operands` gives for the weight is ignored. */
bool cpu_integer_product_reserve(struct cpu_machine *machine, int64_t batches,
                                 struct cpu_sizes sizes, const struct cpu_coded_operand *coded);
void cpu_integer_product_run(struct cpu_machine *machine, const struct cpu_product *product,
                             const struct cpu_coded_operand *coded);

#endif
