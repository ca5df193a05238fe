/* The processor as products and programs see it: kernels, threads and scratch memory. It does one
 * thing at a time, so all that runs on it shares that memory. */
#ifndef RUNTIME_CPU_MACHINE_H
#define RUNTIME_CPU_MACHINE_H

#include "ir/support/pool.h"
#include "runtime/cpu/cblas.h"
#include "runtime/cpu/kernels/integer/kernels.h"

enum cpu_area {
    CPU_AREA_VALUES, /* A program's intermediate values. */
    CPU_AREA_PACKED, /* The right operand of a product. */
    CPU_AREA_BLOCKS, /* The blocks of a product, for each thread. */
    CPU_AREA_TILES,  /* Any other tiles, for each thread. */
    CPU_AREA_SHARES, /* What each thread has left of a streamed product. */
    CPU_AREA_COUNT,
};

struct cpu_machine {
    const struct cpu_kernels *kernels;
    const struct cpu_integer_kernels *integer;
    struct cpu_prefetch_tuner tuner;
    struct cpu_cblas cblas; /* Off, until cpu_cblas_init. */
    struct ir_pool *pool;
    int thread_count;
    struct {
        float *data;
        int64_t floats; /* Of one thread's part, where each has its own. */
    } areas[CPU_AREA_COUNT];
};

/* A `thread_count` of 0 is one for each core. */
bool cpu_machine_init(struct cpu_machine *machine, int thread_count, struct ir_error *err);
void cpu_machine_fini(struct cpu_machine *machine);

/* Grows an area to at least this size, and may lose its contents. False when memory runs out,
 * with the area as it was. */
bool cpu_reserve(struct cpu_machine *machine, enum cpu_area area, int64_t floats);

/* Aligned to CPU_LANES. `thread` is 0 for an area that the threads share. */
static inline float *cpu_scratch(const struct cpu_machine *machine, enum cpu_area area, int thread)
{
    return machine->areas[area].data + machine->areas[area].floats * thread;
}

#endif
