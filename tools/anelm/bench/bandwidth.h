/* The yardstick for decoding on the CPU, which reads every weight once for each token. */
#ifndef TOOLS_ANELM_BENCH_BANDWIDTH_H
#define TOOLS_ANELM_BENCH_BANDWIDTH_H

#include "ir/support/error.h"

/* The median bytes a second at which threads read a block from malloc, each its own part from
 * start to end. With 0 threads there is one for each core. */
bool bench_read_bandwidth(size_t size_bytes, int threads, double *out_rate, struct ir_error *err);

#endif
