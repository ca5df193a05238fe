/* The integer kernels for x86-64 with AVX2. Its product of bytes saturates, so they use words. */
#include "runtime/cpu/kernels/integer/sets.h"

#ifdef __x86_64__
#include <immintrin.h>

#define SET cpu_integer_avx2
#define SET_NAME "avx2"
#define TARGET __attribute__((target("avx2")))
#define LANES 8
#define BYTE_PARTS false
#define BIAS 128
#define STREAMS_PARTS true
#define PATCH_ROWS 4
#define PATCH_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));
typedef uint16_t wvec __attribute__((vector_size(4 * LANES)));

struct decoder {
    int bits;
    wvec spread; /* Gives each word the bytes of two codes, */
    wvec raise;  /* and the factor that moves them to its top. */
    __m256i table[16];
};

INLINE struct decoder decoder_for(enum form form, int bits)
{
    struct decoder d = {.bits = bits};
    for (int word = 0; form == INDICES_UP_TO_6 && word < 2 * LANES; word++) {
        int bit = word % LANES * 2 * bits;
        d.spread[word] = (uint16_t)(bit / 8 * 0x0101 + 0x0100);
        d.raise[word] = (uint16_t)(1 << (16 - 2 * bits - bit % 8));
    }
    return d;
}

INLINE void load_table(enum form form, struct decoder *d, const int8_t *table)
{
    UNROLLED
    for (int i = 0; i < table_bytes(form) / 16; i++)
        d->table[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)table + i)) ^
                      _mm256_set1_epi8(-BIAS);
}

/* One in each byte. */
INLINE wvec indices_at(enum form form, const struct decoder *d, const uint8_t *from)
{
    if (form == INDICES_OF_8)
        return (wvec)_mm256_loadu_si256((const void *)from);
    if (form == INDICES_OF_4) {
        wvec pairs = (wvec)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)from));
        return (pairs | pairs << 4) & 0x0f0f;
    }
    __m256i halves = _mm256_loadu2_m128i((const void *)(from + 2L * d->bits), (const void *)from);
    wvec pairs = (wvec)_mm256_shuffle_epi8(halves, (__m256i)d->spread) * d->raise;
    return (pairs << d->bits >> (16 - d->bits)) | (pairs >> (16 - d->bits) << 8);
}

/* A shuffle looks up sixteen entries, and each higher bit of an index chooses between results. */
INLINE uvec decode(enum form form, const struct decoder *d, const uint8_t *from)
{
    if (form == NUMBERS)
        return (uvec)(_mm256_loadu_si256((const void *)from) ^ _mm256_set1_epi8(-BIAS));
    wvec indices = indices_at(form, d, from);
    __m256i low = (__m256i)(form == INDICES_OF_8 ? indices & 0x0f0f : indices), found[16];
    UNROLLED
    for (int i = 0; i < table_bytes(form) / 16; i++)
        found[i] = _mm256_shuffle_epi8(d->table[i], low);
    UNROLLED
    for (int bit = 0; bit < 4; bit++) {
        int apart = 1 << bit, end = table_bytes(form) / 16 - apart;
        UNROLLED
        for (int i = 0; i < end; i += 2 * apart)
            found[i] =
                _mm256_blendv_epi8(found[i], found[i + apart], (__m256i)(indices << (3 - bit)));
    }
    return (uvec)found[0];
}

INLINE uvec dot(int part, uvec sums, uvec w, uvec x)
{
    wvec words = part ? (wvec)w >> 8 : (wvec)w & 255;
    return sums + (uvec)_mm256_madd_epi16((__m256i)words, (__m256i)x);
}

INLINE four_floats sum_lanes(const vec four[4])
{
    vec all = _mm256_hadd_ps(_mm256_hadd_ps(four[0], four[1]), _mm256_hadd_ps(four[2], four[3]));
    return _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1);
}

#include "runtime/cpu/kernels/integer/set.h"
#endif
