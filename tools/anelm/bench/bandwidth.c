#include "tools/anelm/bench/bandwidth.h"

#include "ir/support/clock.h"
#include "tools/anelm/bench/setup.h"

enum { PASSES = 15 };

/* What every processor that we run on loads in one instruction. Four make a cache line. */
typedef uint64_t lanes __attribute__((vector_size(16), aligned(16)));

static void read_part(const void *job, int64_t index, int thread)
{
    (void)thread;
    const struct bench_reader *reader = job;
    size_t count = reader->part_bytes / sizeof(lanes);
    const lanes *at = (const lanes *)reader->block + (size_t)index * count;
    lanes even = {0}, odd = {0};
    for (const lanes *end = at + count; at < end; at += 4) {
        even += at[0] + at[2];
        odd += at[1] + at[3];
    }
    reader->sums[index] = even[0] + even[1] + odd[0] + odd[1];
}

double bench_reader_rate(const struct bench_reader *reader)
{
    double seconds[PASSES];
    for (int i = 0; i < PASSES; i++) {
        double start = ir_seconds();
        ir_pool_run(reader->pool, read_part, reader, reader->threads);
        seconds[i] = ir_seconds() - start;
    }
    return (double)reader->part_bytes * reader->threads / bench_median(seconds, PASSES);
}

bool bench_reader_init(struct bench_reader *reader, size_t size_bytes, int threads,
                       struct ir_error *err)
{
    size_t line_bytes = 4 * sizeof(lanes), parts = (size_t)(threads ? threads : ir_core_count());
    size_t part_bytes = (size_bytes / parts / line_bytes + 1) * line_bytes;
    *reader = (struct bench_reader){ir_pool_create((int)parts, err), (int)parts,
                                    malloc(parts * part_bytes), part_bytes,
                                    calloc(parts, sizeof *reader->sums)};
    if (!reader->pool)
        return false;
    if (!reader->block || !reader->sums)
        return ir_fail_memory(err);
    memset(reader->block, 1, parts * part_bytes);
    return true;
}

void bench_reader_fini(struct bench_reader *reader)
{
    ir_pool_destroy(reader->pool);
    free(reader->block);
    free((void *)reader->sums);
}
