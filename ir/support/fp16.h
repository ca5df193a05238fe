/* IEEE binary16 numbers, one at a time, with no help from the compiler or the processor. */
#ifndef IR_SUPPORT_FP16_H
#define IR_SUPPORT_FP16_H

#include <math.h>
#include <stdint.h>
#include <string.h>

#define IR_F16_MAX 65504.0

static inline float ir_f16_to_float(uint16_t half)
{
    uint32_t magnitude = half & 0x7fffU;
    float value;
    if (magnitude < 0x400) {
        value = (float)magnitude * 0x1p-24F;
    } else {
        uint32_t bits = (magnitude << 13) + (magnitude >= 0x7c00 ? 0x70000000U : 0x38000000U);
        memcpy(&value, &bits, sizeof value);
    }
    return half & 0x8000 ? -value : value;
}

/* Rounds once, to nearest with ties to even. Overflow gives infinity. */
static inline uint16_t ir_f16_from_double(double value)
{
    uint16_t sign = signbit(value) ? 0x8000 : 0;
    double magnitude = fabs(value);
    if (!(magnitude < 65520.0))
        return sign | (isnan(value) ? 0x7e00 : 0x7c00);
    if (magnitude < 0x1p-14)
        return sign | (uint16_t)lrint(magnitude * 0x1p24);
    uint64_t bits;
    memcpy(&bits, &magnitude, sizeof bits);
    bits += (UINT64_C(1) << 41) - 1 + ((bits >> 42) & 1);
    return sign | (uint16_t)((bits >> 42) - ((1023 - 15) << 10));
}

/* The nearest fp16 number. */
static inline float ir_f16_round(double value)
{
    return ir_f16_to_float(ir_f16_from_double(value));
}

#endif
