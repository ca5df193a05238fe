/* The kernels for x86-64 with AVX-512. */
#include "runtime/cpu/kernels/sets.h"

#ifdef __x86_64__
#include <immintrin.h>

#define SET cpu_kernels_avx512
#define SET_NAME "avx512"
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vl,fma")))
#define LANES 16
#define PATCH_VECTORS 4
#define PANEL_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));

#define v_splat _mm512_set1_ps
#define v_fma _mm512_fmadd_ps
#define v_sqrt _mm512_sqrt_ps
#define v_max _mm512_max_ps
#define v_min _mm512_min_ps

INLINE vec v_zip_low(vec a, vec b)
{
    __m512i order = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
    return _mm512_permutex2var_ps(a, order, b);
}

INLINE vec v_zip_high(vec a, vec b)
{
    __m512i order = _mm512_setr_epi32(8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
    return _mm512_permutex2var_ps(a, order, b);
}

INLINE vec v_load_f16(const void *from)
{
    return _mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE void v_store_f16(void *to, vec a)
{
    _mm256_storeu_si256(to, _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
}

#define HAS_MASKS

INLINE vec v_read_some(bool half, const void *from, int64_t index, int64_t count)
{
    __mmask16 mask = (__mmask16)((1U << count) - 1);
    return half ? _mm512_cvtph_ps(_mm256_maskz_loadu_epi16(mask, (const uint16_t *)from + index))
                : _mm512_maskz_loadu_ps(mask, (const float *)from + index);
}

INLINE void v_write_some(bool half, void *to, int64_t index, int64_t count, vec a)
{
    __mmask16 mask = (__mmask16)((1U << count) - 1);
    if (half)
        _mm256_mask_storeu_epi16((uint16_t *)to + index, mask,
                                 _mm512_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT));
    else
        _mm512_mask_storeu_ps((float *)to + index, mask, a);
}

#include "runtime/cpu/kernels/set.h"
#endif
