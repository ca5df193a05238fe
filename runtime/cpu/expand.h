/* How a plan reads compressed weights. A product and a gather read whole rows straight from the
 * codes. Any other reader gets an expansion among the program's values, which each run makes anew.
 */
#ifndef RUNTIME_CPU_EXPAND_H
#define RUNTIME_CPU_EXPAND_H

#include "runtime/cpu/build.h"
#include "runtime/cpu/integer_gemm.h"

/* What a source node has in place of elements. */
struct cpu_stored {
    /* Its scales or tables are the caller's, until a gather or an expansion needs them. */
    struct rt_compressed weight;
    bool owns_numbers;
    const struct cpu_compressed *integers; /* Once a product needs them. */
    struct cpu_node *expansion, *first_to_expand;
};

/* `weight` must last until cpu_route_compressed has returned. */
struct cpu_view cpu_lower_compressed(struct cpu_builder *b, struct cpu_shape dims,
                                     const struct rt_compressed *weight);

/* Comes after all lowering. Check the arena after. */
void cpu_route_compressed(struct cpu_builder *b);

/* Of a product after that. It has no weight if neither factor is compressed. */
struct cpu_coded_operand cpu_coded_factor(const struct cpu_view factors[2]);

void cpu_expand_run(struct cpu_node *node, const struct cpu_frame *frame);

#endif
