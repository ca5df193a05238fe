/* Arithmetic on one vector, over a set's vector layer. */
#include <float.h>
#include <math.h>
#include <string.h>

typedef int32_t ivec __attribute__((vector_size(4 * LANES)));

INLINE vec v_load(const void *from)
{
    vec a;
    memcpy(&a, from, sizeof a);
    return a;
}

INLINE void v_store(void *to, vec a)
{
    memcpy(to, &a, sizeof a);
}

/* `half` is a constant wherever it matters, so these cost no branch. */
INLINE vec v_read(bool half, const void *from, int64_t index)
{
    return half ? v_load_f16((const uint16_t *)from + index) : v_load((const float *)from + index);
}

INLINE void v_write(bool half, void *to, int64_t index, vec a)
{
    if (half)
        v_store_f16((uint16_t *)to + index, a);
    else
        v_store((float *)to + index, a);
}

#ifndef HAS_MASKS
/* The first `count` lanes alone, so as to stay inside a matrix. The others read as 0. */
static TARGET vec v_read_some(bool half, const void *from, int64_t index, int64_t count)
{
    size_t size = half ? 2 : 4;
    char lanes[sizeof(vec)] __attribute__((aligned(4))) = {0};
    memcpy(lanes, (const char *)from + (size_t)index * size, (size_t)count * size);
    return v_read(half, lanes, 0);
}

static TARGET void v_write_some(bool half, void *to, int64_t index, int64_t count, vec a)
{
    size_t size = half ? 2 : 4;
    char lanes[sizeof(vec)] __attribute__((aligned(4)));
    v_write(half, lanes, 0, a);
    memcpy((char *)to + (size_t)index * size, lanes, (size_t)count * size);
}
#endif

INLINE vec v_select(ivec mask, vec a, vec b)
{
    return (vec)((mask & (ivec)a) | (~mask & (ivec)b));
}

/* The first `count` lanes of `a`, then `filler`. */
INLINE vec v_first(vec a, int64_t count, float filler)
{
    static const float numbers[CPU_LANES] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return v_select(v_load(numbers) < v_splat((float)count), a, v_splat(filler));
}

INLINE vec v_truth(ivec mask)
{
    return (vec)(mask & (ivec)v_splat(1));
}

INLINE vec v_abs(vec a)
{
    return (vec)((ivec)a & INT32_MAX);
}

INLINE ivec v_is_nan(vec a)
{
    return (ivec)v_abs(a) > (ivec)v_splat(INFINITY);
}

/* These two give NaN if either operand is. */
INLINE vec v_maximum(vec a, vec b)
{
    return v_select(v_is_nan(a), a, v_max(a, b));
}

INLINE vec v_minimum(vec a, vec b)
{
    return v_select(v_is_nan(a), a, v_min(a, b));
}

INLINE vec v_combine(bool maximum, vec a, vec b)
{
    return maximum ? v_maximum(a, b) : a + b;
}

/* Combines the two halves of `a`, and those of `b`, and interleaves the results. */
INLINE vec v_halve(bool maximum, vec a, vec b)
{
    return v_combine(maximum, v_zip_low(a, b), v_zip_high(a, b));
}

/* The sum or maximum of the lanes, in every lane. */
INLINE vec v_fold(bool maximum, vec a)
{
    UNROLLED
    for (int width = 1; width < LANES; width *= 2)
        a = v_halve(maximum, a, a);
    return a;
}

/* The sum of each vector's lanes, in a quarter of the result. */
INLINE vec v_sum_four(const vec four[4])
{
    vec a = v_halve(false, v_halve(false, four[0], four[2]), v_halve(false, four[1], four[3]));
    UNROLLED
    for (int width = 4; width < LANES; width *= 2)
        a = v_halve(false, a, a);
    return a;
}

INLINE vec v_round_to_f16(vec a)
{
    uint16_t halves[LANES];
    v_store_f16(halves, a);
    return v_load_f16(halves);
}

/* 2^n e^r, where x = n ln 2 + r and e^r is a Taylor series. Results below 3e-38 are 0, since
 * denormals are slow on some processors and every masked score would make one. */
INLINE vec v_exp(vec x)
{
    const vec lowest = v_splat(-86.5F);
    const vec rounder = v_splat(0x1.8p23F); /* Adding it leaves an integer in the low bits. */
    vec held = v_min(v_splat(89), v_max(lowest, x));
    vec rounded = v_fma(held, v_splat(1.44269504F), rounder);
    vec n = rounded - rounder;
    vec r = v_fma(n, v_splat(-0x1.62e4p-1F), held);
    r = v_fma(n, v_splat(-0x1.7f7d1cp-20F), r);

    /* Twice the series and half the power, because 2^128 is no float. */
    vec series = v_fma(r, v_splat(2.0F / 720), v_splat(2.0F / 120));
    series = v_fma(series, r, v_splat(2.0F / 24));
    series = v_fma(series, r, v_splat(2.0F / 6));
    series = v_fma(series, r, v_splat(1));
    series = v_fma(series, r, v_splat(2));
    series = v_fma(series, r, v_splat(2));
    vec power = (vec)((((ivec)rounded + 126) & 255) << 23);
    return v_select(x < lowest, v_splat(0), series * power);
}

INLINE vec v_sigmoid(vec x)
{
    return 1.0F / (1.0F + v_exp(-x));
}

/* Near 0 the formula cancels, and a Taylor series takes over. */
INLINE vec v_tanh(vec x)
{
    vec square = x * x;
    vec series = v_fma(square, v_splat(62.0F / 2835), v_splat(-17.0F / 315));
    series = v_fma(series, square, v_splat(2.0F / 15));
    series = v_fma(series, square, v_splat(-1.0F / 3));
    vec formula = 1.0F - 2.0F / (v_exp(x + x) + 1.0F);
    return v_select(square < v_splat(0.09F), v_fma(series * square, x, x), formula);
}

/* erfc(|x|), as exp(-x^2) times a polynomial in 1 / (1 + 0.4 |x|). That is a least-squares fit up
 * to where the result underflows, with a relative error of 5e-7. */
INLINE vec v_erfc_of_size(vec x)
{
    static const float terms[] = {-0.305352569F, 0.517514288F, -0.205436409F, 0.309764862F,
                                  0.173452079F,  0.230241403F, 0.22542201F};
    vec t = 1.0F / v_fma(v_abs(x), v_splat(0.4F), v_splat(1)), sum = v_splat(0.0543940291F);
    UNROLLED
    for (int i = 0; i < 7; i++)
        sum = v_fma(sum, t, v_splat(terms[i]));
    return sum * t * v_exp(-x * x);
}

/* Near 0 the formula cancels, and a Taylor series takes over. */
INLINE vec v_erf(vec x)
{
    vec square = x * x;
    vec series = v_fma(square, v_splat(-1.0F / 1320), v_splat(1.0F / 216));
    series = v_fma(series, square, v_splat(-1.0F / 42));
    series = v_fma(series, square, v_splat(1.0F / 10));
    series = v_fma(series, square, v_splat(-1.0F / 3));
    vec formula = (vec)((ivec)(1.0F - v_erfc_of_size(x)) | ((ivec)x & INT32_MIN));
    return v_select(square < v_splat(0.25F), v_fma(series * square, x, x) * (float)M_2_SQRTPI,
                    formula);
}

/* Both forms avoid 1 + erf and 1 + tanh, which cancel for negative x, and give 0 for -inf. */
INLINE vec v_gelu(vec x)
{
    vec tail = 0.5F * v_erfc_of_size(x * (float)M_SQRT1_2);
    return v_max(v_splat(-FLT_MAX), x) * v_select(x < v_splat(0), tail, 1.0F - tail);
}

INLINE vec v_gelu_tanh(vec x)
{
    const float slope = (float)(M_2_SQRTPI * M_SQRT2);
    vec gate = x * v_fma(x * x, v_splat(slope * 0.044715F), v_splat(slope));
    return v_max(v_splat(-FLT_MAX), x) / (1.0F + v_exp(-gate));
}

#ifndef HAS_TRANSPOSE
INLINE void v_transpose(vec rows[LANES])
{
    UNROLLED
    for (int width = 1; width < LANES; width *= 2) {
        vec zipped[LANES];
        UNROLLED
        for (int i = 0; i < LANES; i += 2) {
            zipped[i] = v_zip_low(rows[i / 2], rows[(i + LANES) / 2]);
            zipped[i + 1] = v_zip_high(rows[i / 2], rows[(i + LANES) / 2]);
        }
        UNROLLED
        for (int i = 0; i < LANES; i++)
            rows[i] = zipped[i];
    }
}
#endif
