#include "tools/anelm/bench/bandwidth.h"

#include "ir/support/clock.h"
#include "ir/support/pool.h"
#include "tools/anelm/bench/setup.h"

enum { PASSES = 21 };

/* What every processor that we run on loads in one instruction. Four make a cache line. */
typedef uint64_t lanes __attribute__((vector_size(16), aligned(16)));

struct reading {
    const lanes *block;
    size_t part_count; /* Of lanes, and a multiple of 4. */
    volatile uint64_t *sums;
};

static void read_part(const void *job, int64_t index, int thread)
{
    (void)thread;
    const struct reading *reading = job;
    const lanes *at = reading->block + (size_t)index * reading->part_count;
    lanes even = {0}, odd = {0};
    for (const lanes *end = at + reading->part_count; at < end; at += 4) {
        even += at[0] + at[2];
        odd += at[1] + at[3];
    }
    reading->sums[index] = even[0] + even[1] + odd[0] + odd[1];
}

static double time_passes(struct ir_pool *pool, const struct reading *reading, int threads)
{
    double seconds[PASSES];
    for (int i = 0; i < PASSES; i++) {
        double start = ir_seconds();
        ir_pool_run(pool, read_part, reading, threads);
        seconds[i] = ir_seconds() - start;
    }
    return bench_median(seconds, PASSES);
}

bool bench_read_bandwidth(size_t size_bytes, int threads, double *out_rate, struct ir_error *err)
{
    threads = threads ? threads : ir_core_count();
    size_t part_count = (size_bytes / (size_t)threads / sizeof(lanes) / 4 + 1) * 4;
    size_bytes = part_count * sizeof(lanes) * (size_t)threads;
    struct ir_pool *pool = ir_pool_create(threads, err);
    lanes *block = malloc(size_bytes);
    uint64_t *sums = calloc((size_t)threads, sizeof *sums);
    bool ok = pool && ((block && sums) || ir_fail_memory(err));
    if (ok) {
        memset(block, 1, size_bytes);
        *out_rate = (double)size_bytes /
                    time_passes(pool, &(struct reading){block, part_count, sums}, threads);
    }
    free(sums);
    free(block);
    if (pool)
        ir_pool_destroy(pool);
    return ok;
}
