/* Lets one function use AVX2, FMA and F16C in a program that also runs without them. */
#ifndef IR_EVAL_SIMD_H
#define IR_EVAL_SIMD_H

#include <stdbool.h>

#if defined(__x86_64__)
#define IR_SIMD_X86 1
#define IR_WIDE __attribute__((target("avx2,fma,f16c")))
#else
#define IR_SIMD_X86 0
#define IR_WIDE
#endif

#define IR_INLINE static inline __attribute__((always_inline))

/* Whether IR_WIDE functions may be called. Every processor with AVX2 and FMA has F16C. */
static inline bool ir_simd_is_wide(void)
{
#if IR_SIMD_X86
    return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
#else
    return true;
#endif
}

#endif
