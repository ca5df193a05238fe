/* Arithmetic on sizes. */
#ifndef IR_SUPPORT_INTEGERS_H
#define IR_SUPPORT_INTEGERS_H

#include <stdint.h>

static inline int64_t ir_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ir_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ir_div_up(int64_t size, int64_t unit)
{
    return (size + unit - 1) / unit;
}

static inline int64_t ir_round_up(int64_t size, int64_t unit)
{
    return ir_div_up(size, unit) * unit;
}

static inline int64_t ir_gcd(int64_t a, int64_t b)
{
    while (b) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

#endif
