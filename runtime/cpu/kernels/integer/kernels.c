/* Chooses among the sets of integer kernels. */
#include "runtime/cpu/kernels/integer/sets.h"

#if defined(__aarch64__) && !defined(__ARM_FEATURE_DOTPROD)
#include <sys/auxv.h>
#endif

const struct cpu_integer_kernels *cpu_integer_kernels_for(const struct cpu_kernels *kernels)
{
    if (kernels == &cpu_kernels_portable)
        return &cpu_integer_portable;
#if defined(__x86_64__)
    bool has_bytes = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vnni") &&
                     __builtin_cpu_supports("avx512vbmi");
    return kernels == &cpu_kernels_avx512 && has_bytes ? &cpu_integer_avx512 : &cpu_integer_avx2;
#elif defined(__aarch64__) && defined(__ARM_FEATURE_DOTPROD)
    return &cpu_integer_neon;
#elif defined(__aarch64__) && defined(HWCAP_ASIMDDP)
    return getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? &cpu_integer_neon : &cpu_integer_portable;
#else
    return &cpu_integer_portable;
#endif
}
