/* Convs and pools, as products whose left operand is the windows of an image. A result has a row
 * for each place and a column for each channel, so it is an image too. */
#ifndef RUNTIME_CPU_CONV_H
#define RUNTIME_CPU_CONV_H

#include "runtime/cpu/gemm.h"

/* No piece of a result is wider. */
#define CPU_CONV_COLS 128

/* Whether Winograd's method can do a conv with so many outputs, and saves time. */
bool cpu_winograd_pays(const struct cpu_windows *windows, int64_t outputs);

/* As cpu_product_reserve and cpu_product_run, for a product that has windows. */
bool cpu_conv_reserve(struct cpu_machine *machine, const struct cpu_windows *windows);
void cpu_conv_run(struct cpu_machine *machine, const struct cpu_product *product);

#endif
