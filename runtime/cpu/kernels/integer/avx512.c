/* The integer kernels for x86-64 with AVX-512's VNNI and VBMI: Ice Lake, Zen 4 and later. */
#include "runtime/cpu/kernels/integer/sets.h"

#ifdef __x86_64__
#include <immintrin.h>

#define SET cpu_integer_avx512
#define SET_NAME "avx512"
#define TARGET __attribute__((target("avx512f,avx512dq,avx512bw,avx512vnni,avx512vbmi")))
#define LANES 16
#define BYTE_PARTS true
#define BIAS 128
#define STREAMS_PARTS false
#define PATCH_ROWS 6
#define PATCH_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

struct decoder {
    __m512i spread; /* Gives each 64-bit lane the bytes of eight codes, */
    __m512i shifts; /* and where each of them starts there. */
    __m512i table[4];
};

INLINE __m512i load_biased(const void *from)
{
    return _mm512_xor_si512(_mm512_loadu_si512(from), _mm512_set1_epi8(-BIAS));
}

INLINE struct decoder decoder_for(enum form form, int bits)
{
    const long long counting = 0x0706050403020100, ones = 0x0101010101010101;
    bits = form == INDICES_OF_4 ? 4 : bits;
    __m512i lanes =
        _mm512_setr_epi64(0, ones, 2 * ones, 3 * ones, 4 * ones, 5 * ones, 6 * ones, 7 * ones);
    return (struct decoder){.spread = _mm512_mullo_epi16(lanes, _mm512_set1_epi16((short)bits)) +
                                      counting,
                            .shifts = _mm512_set1_epi64(counting * bits)};
}

INLINE void load_table(enum form form, struct decoder *d, const int8_t *table)
{
    if (form == INDICES_OF_4)
        d->table[0] =
            _mm512_broadcast_i32x4(_mm_loadu_si128((const void *)table)) ^ _mm512_set1_epi8(-BIAS);
    UNROLLED
    for (int64_t i = 0; i < table_bytes(form) / 64; i++)
        d->table[i] = load_biased(table + 64 * i);
}

/* A look-up heeds six bits. The table repeats, so those that are the next code's do no harm. */
INLINE uvec decode(enum form form, const struct decoder *d, const uint8_t *from)
{
    if (form == NUMBERS)
        return (uvec)load_biased(from);
    __m512i codes = form == INDICES_OF_4
                        ? _mm512_castsi256_si512(_mm256_loadu_si256((const void *)from))
                        : _mm512_loadu_si512(from);
    if (form == INDICES_OF_8)
        return (uvec)_mm512_mask_blend_epi8(
            _mm512_movepi8_mask(codes), _mm512_permutex2var_epi8(d->table[0], codes, d->table[1]),
            _mm512_permutex2var_epi8(d->table[2], codes, d->table[3]));
    codes = _mm512_multishift_epi64_epi8(d->shifts, _mm512_permutexvar_epi8(d->spread, codes));
    return (uvec)_mm512_permutexvar_epi8(codes, d->table[0]);
}

INLINE uvec dot(int part, uvec sums, uvec w, uvec x)
{
    (void)part;
    return (uvec)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)w, (__m512i)x);
}

INLINE four_floats sum_lanes(const vec four[4])
{
    vec even = _mm512_unpacklo_ps(four[0], four[2]) + _mm512_unpackhi_ps(four[0], four[2]);
    vec odd = _mm512_unpacklo_ps(four[1], four[3]) + _mm512_unpackhi_ps(four[1], four[3]);
    vec all = _mm512_unpacklo_ps(even, odd) + _mm512_unpackhi_ps(even, odd);
    __m256 half = _mm512_castps512_ps256(all) + _mm512_extractf32x8_ps(all, 1);
    return _mm256_castps256_ps128(half) + _mm256_extractf128_ps(half, 1);
}

#include "runtime/cpu/kernels/integer/set.h"
#endif
