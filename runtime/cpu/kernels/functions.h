/* Rounding, logarithms and sines on vectors. */

/* A half goes to the even neighbour. From 2^23 on, a float is whole already. */
INLINE vec v_round(vec x)
{
    const vec whole = v_splat(0x1p23F);
    vec size = v_abs(x);
    vec rounded = (vec)((ivec)((size + whole) - whole) | ((ivec)x & INT32_MIN));
    return v_select(size < whole, rounded, x);
}

INLINE vec v_floor(vec x)
{
    vec nearest = v_round(x);
    return nearest - v_truth(nearest > x);
}

/* log((1 + s) / (1 - s)) by its series, for an s of up to 1/3. */
INLINE vec v_log_of_ratio(vec s)
{
    vec square = s * s, sum = v_splat(2.0F / 13);
    UNROLLED
    for (int power = 11; power > 0; power -= 2)
        sum = v_fma(sum, square, v_splat(2.0F / (float)power));
    return sum * s;
}

/* n log 2 + log m, where x = 2^n m and m is within a factor of sqrt(2) of 1. */
INLINE vec v_log(vec x)
{
    ivec is_denormal = x < v_splat(FLT_MIN);
    ivec bits = (ivec)v_select(is_denormal, x * 0x1p24F, x) & INT32_MAX;
    ivec offset = bits - (ivec)v_splat((float)M_SQRT1_2);
    vec m = (vec)(bits - (offset & -(1 << 23)));
    vec n = __builtin_convertvector((offset >> 23) - (is_denormal & 24), vec);
    vec result = v_fma(n, v_splat((float)M_LN2), v_log_of_ratio((m - 1.0F) / (m + 1.0F)));
    result = v_select(x < v_splat(INFINITY), result, x);
    result = v_select(x == v_splat(0), v_splat(-INFINITY), result);
    return v_select(x < v_splat(0), v_splat(NAN), result);
}

INLINE vec v_softplus(vec x)
{
    vec small = v_exp(-v_abs(x));
    return v_max(v_splat(0), x) + v_log_of_ratio(small / (small + 2.0F));
}

/* The sine of what is left after a multiple of pi, or for the cosine an odd multiple of its half.
 * Pi is in pieces so short that their multiples are exact, as far as the C library takes over. */
INLINE vec v_sine(vec x, bool cosine)
{
    static const float pi[] = {0x1.92p1F, 0x1.fb4p-11F, 0x1.444p-23F, 0x1.68c234p-38F};
    const float most = 8192, half = cosine ? 0.5F : 0;
    const vec rounder = v_splat(0x1.8p23F); /* Adding it leaves an integer in the low bits. */
    vec rounded = v_fma(x, v_splat((float)M_1_PI), v_splat(-half)) + rounder, r = x;
    vec turns = rounded - rounder + half;
    UNROLLED
    for (int i = 0; i < 4; i++)
        r = v_fma(turns, v_splat(-pi[i]), r);

    vec square = r * r, series = v_splat(1.0F / 6227020800.0F);
    series = v_fma(series, square, v_splat(-1.0F / 39916800));
    series = v_fma(series, square, v_splat(1.0F / 362880));
    series = v_fma(series, square, v_splat(-1.0F / 5040));
    series = v_fma(series, square, v_splat(1.0F / 120));
    series = v_fma(series, square, v_splat(-1.0F / 6));
    vec y = v_fma(series * square, r, r);
    /* The series misses 1 by a bit, and a cast to i32 would make 0 of that. */
    y = v_select(v_abs(v_abs(r) - (float)M_PI_2) < v_splat(0x1p-12F), r / v_abs(r), y);
    y = v_select(((ivec)rounded & 1) == (int)cosine, y, -y);
    if (!(v_fold(true, v_abs(x))[0] <= most))
        for (int i = 0; i < LANES; i++)
            if (fabsf(x[i]) > most)
                y[i] = cosine ? cosf(x[i]) : sinf(x[i]);
    return y;
}
