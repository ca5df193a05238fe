/* Shares out a streamed product: one that reads each weight once, and is bound by memory.
 *
 * Each thread starts on its own part of the columns, so it reads one long run of memory, whose
 * start it may have fetched while it waited. Cores are seldom equally fast, so a thread that is
 * done takes over half of what another has left. */
#ifndef RUNTIME_CPU_STREAM_H
#define RUNTIME_CPU_STREAM_H

#include "runtime/cpu/gemm.h"

/* A thread builds up a strip of results, at most CPU_STRIP_COLS wide, from adjacent pieces. */
struct cpu_stream {
    int64_t batches, rows, cols;
    int64_t grain;     /* Pieces start at multiples of this, which is one of CPU_LANES. */
    int64_t col_bytes; /* Of the weights. */
    /* Comes before a thread's pieces of a batch. */
    void (*begin)(const void *job, int64_t batch, int thread);
    void (*compute)(const void *job, const struct cpu_piece *piece, int64_t col_in_strip,
                    int thread);
    void (*finish)(const void *job, const struct cpu_piece *strip, int thread);
    const void *job;
};

void cpu_stream_run(const struct cpu_machine *machine, const struct cpu_stream *stream);

#endif
