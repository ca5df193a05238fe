#include "runtime/cpu/machine.h"

#include <stdlib.h>
#include <sys/mman.h>

enum { MAX_THREADS = 1024, HUGE_PAGE_BYTES = 2 << 20 };

bool cpu_machine_init(struct cpu_machine *machine, int thread_count, struct ir_error *err)
{
    *machine = (struct cpu_machine){.cblas.use = ANERT_CBLAS_OFF};
    if (thread_count < 0 || thread_count > MAX_THREADS)
        return ir_fail(err, "cannot run %d threads; the most is %d", thread_count, MAX_THREADS);
    machine->thread_count = thread_count ? thread_count : ir_core_count();
    machine->kernels = cpu_kernels_choose(err);
    machine->integer = cpu_integer_kernels_for(machine->kernels);
    machine->pool = machine->kernels ? ir_pool_create(machine->thread_count, err) : NULL;
    if (!machine->pool)
        return false;
    /* Processors fetch cache lines in pairs. */
    if (cpu_reserve(machine, CPU_AREA_SHARES, 2 * (int64_t)CPU_LANES))
        return true;
    cpu_machine_fini(machine);
    return ir_fail_memory(err);
}

void cpu_machine_fini(struct cpu_machine *machine)
{
    ir_pool_destroy(machine->pool);
    cpu_cblas_fini(&machine->cblas);
    for (int area = 0; area < CPU_AREA_COUNT; area++)
        free(machine->areas[area].data);
    *machine = (struct cpu_machine){0};
}

static float *allocate(size_t size_bytes)
{
    bool large = size_bytes >= HUGE_PAGE_BYTES / 4;
    size_t alignment = large ? HUGE_PAGE_BYTES : CPU_LANES * sizeof(float);
    size_bytes = (size_t)ir_round_up((int64_t)size_bytes, (int64_t)alignment);
    void *data;
    if (posix_memalign(&data, alignment, size_bytes) != 0)
        return NULL;
#ifdef MADV_HUGEPAGE
    /* Only a hint. It saves misses in the TLB, and spreads a block evenly over the L2 cache. */
    if (large)
        (void)madvise(data, size_bytes, MADV_HUGEPAGE);
#endif
    return data;
}

bool cpu_reserve(struct cpu_machine *machine, enum cpu_area area, int64_t floats)
{
    if (floats <= machine->areas[area].floats)
        return true;
    floats = ir_round_up(floats, CPU_LANES);
    int parts = area == CPU_AREA_VALUES || area == CPU_AREA_PACKED ? 1 : machine->thread_count;
    float *data = allocate((size_t)(floats * parts) * sizeof(float));
    if (!data)
        return false;
    free(machine->areas[area].data);
    machine->areas[area].data = data;
    machine->areas[area].floats = floats;
    return true;
}
