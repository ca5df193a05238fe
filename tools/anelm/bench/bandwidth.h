/* A plain sequential read, as the yardstick of decoding: each thread sums its own part of a block
 * from malloc, with no prefetch hints. */
#ifndef TOOLS_ANELM_BENCH_BANDWIDTH_H
#define TOOLS_ANELM_BENCH_BANDWIDTH_H

#include "ir/support/pool.h"

/* A zeroed one is safe to finish. */
struct bench_reader {
    struct ir_pool *pool;
    int threads;
    void *block;
    size_t part_bytes;
    volatile uint64_t *sums;
};

/* 0 threads is one for each core. Finish the reader either way. */
bool bench_reader_init(struct bench_reader *reader, size_t size_bytes, int threads,
                       struct ir_error *err);
void bench_reader_fini(struct bench_reader *reader);

/* In bytes a second: the median of some passes. */
double bench_reader_rate(const struct bench_reader *reader);

#endif
