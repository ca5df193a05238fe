#include "runtime/cpu/stream.h"

#include <stdatomic.h>

enum { LEAST_SHARED_BYTES = 48 * 1024, LEAST_STOLEN_BYTES = 32 * 1024, WAVE_UNITS = 1 << 30 };

/* Units are a grain of columns each, numbered through the whole batch. They are shared out in
 * waves, so that a range fits in one word. */
struct range {
    uint32_t first, end;
};

struct job {
    const struct cpu_machine *machine;
    const struct cpu_stream *stream;
    int64_t units_per_batch;
    int threads;
    int64_t first_unit, units; /* Of the wave. */
};

/* What a thread has not begun yet. It alone adds to that, and only when it is empty. */
static _Atomic uint64_t *share_of(const struct job *job, int thread)
{
    return (_Atomic uint64_t *)cpu_scratch(job->machine, CPU_AREA_SHARES, thread);
}

static uint64_t word_of(struct range range)
{
    return (uint64_t)range.end << 32 | range.first;
}

static struct range range_of(uint64_t word)
{
    return (struct range){(uint32_t)word, (uint32_t)(word >> 32)};
}

static uint32_t first_of_share(const struct job *job, int thread)
{
    return (uint32_t)(job->units * thread / job->threads);
}

/* Stealing takes a microsecond, so a thread that has begun is left to finish a small rest. */
static bool is_worth_stealing(const struct job *job, int owner, struct range left)
{
    int64_t unit_bytes = job->stream->grain * job->stream->col_bytes * job->stream->rows;
    return left.first < left.end && (left.first == first_of_share(job, owner) ||
                                     (left.end - left.first) * unit_bytes >= LEAST_STOLEN_BYTES);
}

static bool steal(const struct job *job, int thief)
{
    for (int i = 1; i < job->threads; i++) {
        int owner = (thief + i) % job->threads;
        _Atomic uint64_t *share = share_of(job, owner);
        uint64_t word = *share;
        while (is_worth_stealing(job, owner, range_of(word))) {
            struct range left = range_of(word);
            uint32_t middle = left.first + (left.end - left.first) / 2;
            if (atomic_compare_exchange_weak(share, &word,
                                             word_of((struct range){left.first, middle}))) {
                *share_of(job, thief) = word_of((struct range){middle, left.end});
                return true;
            }
        }
    }
    return false;
}

/* Takes a third of the thread's share, within one batch, and no more than fills a strip. It has no
 * columns once there is nothing left. */
static struct cpu_piece claim(const struct job *job, int thread, int64_t room)
{
    const struct cpu_stream *stream = job->stream;
    _Atomic uint64_t *share = share_of(job, thread);
    for (;;) {
        uint64_t word = *share;
        struct range left = range_of(word);
        if (left.first == left.end && !steal(job, thread))
            return (struct cpu_piece){0};
        int64_t first = job->first_unit + left.first, unit = first % job->units_per_batch;
        int64_t count = ir_min(ir_div_up(left.end - left.first, 3),
                               ir_min(room / stream->grain, job->units_per_batch - unit));
        if (count && atomic_compare_exchange_weak(share, &word, word + (uint64_t)count))
            return (struct cpu_piece){
                first / job->units_per_batch, 0, unit * stream->grain, stream->rows,
                ir_min(count * stream->grain, stream->cols - unit * stream->grain)};
    }
}

static void stream_task(const void *argument, int64_t index, int thread)
{
    (void)index;
    const struct job *job = argument;
    const struct cpu_stream *stream = job->stream;
    struct cpu_piece strip = {.batch = -1};
    for (;;) {
        bool is_full = strip.cols + stream->grain > CPU_STRIP_COLS;
        struct cpu_piece piece = claim(job, thread, CPU_STRIP_COLS - (is_full ? 0 : strip.cols));
        if (!piece.cols || is_full || piece.batch != strip.batch ||
            piece.col != strip.col + strip.cols) {
            if (strip.cols)
                stream->finish(stream->job, &strip, thread);
            if (!piece.cols)
                return;
            if (piece.batch != strip.batch)
                stream->begin(stream->job, piece.batch, thread);
            strip = piece;
            strip.cols = 0;
        }
        stream->compute(stream->job, &piece, strip.cols, thread);
        strip.cols += piece.cols;
    }
}

static void run_wave(const struct job *job)
{
    for (int thread = 0; thread < job->threads; thread++) {
        struct range range = {first_of_share(job, thread), first_of_share(job, thread + 1)};
        atomic_store_explicit(share_of(job, thread), word_of(range), memory_order_relaxed);
    }
    ir_pool_run(job->machine->pool, stream_task, job, ir_min(job->threads, job->units));
}

void cpu_stream_run(const struct cpu_machine *machine, const struct cpu_stream *stream)
{
    bool is_shared =
        stream->batches * stream->cols * stream->rows >= LEAST_SHARED_BYTES / stream->col_bytes;
    struct job job = {machine, stream, ir_div_up(stream->cols, stream->grain),
                      .threads = is_shared ? machine->thread_count : 1};
    int64_t units = stream->batches * job.units_per_batch;
    for (; job.first_unit < units; job.first_unit += WAVE_UNITS) {
        job.units = ir_min(WAVE_UNITS, units - job.first_unit);
        run_wave(&job);
    }
}
