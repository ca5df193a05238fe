/* Chooses among the kernel sets. */
#include "runtime/cpu/kernels/kernels.h"

#include "ir/support/text.h"
#include "runtime/cpu/kernels/sets.h"

#include <stdlib.h>

#ifdef __x86_64__
#include <cpuid.h>

static bool has_avx2(void)
{
    unsigned eax, ebx, ecx, edx;
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
           __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}
#endif

const struct cpu_kernels *cpu_kernels_available(int index)
{
#if defined(__x86_64__)
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
        __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl") && index-- == 0)
        return &cpu_kernels_avx512;
    if (has_avx2() && index-- == 0)
        return &cpu_kernels_avx2;
#elif defined(__aarch64__)
    if (index-- == 0)
        return &cpu_kernels_neon;
#endif
    return index == 0 ? &cpu_kernels_portable : NULL;
}

const struct cpu_kernels *cpu_kernels_choose(struct ir_error *err)
{
    const char *wanted = getenv("ANERT_CPU_KERNELS");
    if (!wanted || !*wanted)
        return cpu_kernels_available(0);

    struct ir_text names = {0};
    const struct cpu_kernels *set;
    for (int i = 0; (set = cpu_kernels_available(i)) && strcmp(set->name, wanted) != 0; i++)
        ir_text_printf(&names, "%s%s", i ? ", " : "", set->name);
    if (!set)
        ir_error_set(err, "ANERT_CPU_KERNELS is '%s', but this processor runs only: %s", wanted,
                     ir_text_string(&names));
    ir_text_fini(&names);
    return set;
}

void cpu_prefetch_add(struct cpu_prefetch *prefetch, struct cpu_matrix matrix, int64_t rows,
                      int64_t cols)
{
    bool by_rows = matrix.col_stride == 1;
    int64_t size = cpu_element_bytes(matrix.dtype);
    int64_t stride = by_rows ? matrix.row_stride : matrix.col_stride;
    if ((by_rows || matrix.row_stride == 1) && stride != 0 &&
        prefetch->count < (int)IR_COUNT_OF(prefetch->at))
        prefetch->at[prefetch->count++] = (struct cpu_runs){
            matrix.data, by_rows ? rows : cols, (by_rows ? cols : rows) * size, stride * size};
}
