/* The kernels for x86-64 with AVX2, FMA and F16C. */
#include "runtime/cpu/kernels/sets.h"

#ifdef __x86_64__
#include <immintrin.h>

#define SET cpu_kernels_avx2
#define SET_NAME "avx2"
#define TARGET __attribute__((target("avx2,fma,f16c")))
#define LANES 8
#define PATCH_VECTORS 2
#define PANEL_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));

#define v_splat _mm256_set1_ps
#define v_fma _mm256_fmadd_ps
#define v_sqrt _mm256_sqrt_ps
#define v_max _mm256_max_ps
#define v_min _mm256_min_ps

INLINE vec v_zip_low(vec a, vec b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}

INLINE vec v_zip_high(vec a, vec b)
{
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

/* Zips would cross the halves of a register three times as often. */
#define HAS_TRANSPOSE
INLINE void v_transpose(vec rows[LANES])
{
    vec pairs[LANES], quads[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED
    for (int i = 0; i < LANES; i += 2) {
        int first = i / 4 * 4 + i % 4 / 2;
        quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    UNROLLED
    for (int i = 0; i < LANES / 2; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
}

INLINE vec v_load_f16(const void *from)
{
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE void v_store_f16(void *to, vec a)
{
    _mm_storeu_si128(to, _mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

#include "runtime/cpu/kernels/set.h"
#endif
