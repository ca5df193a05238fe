/* The integer kernels for AArch64 with the dot-product instructions, which all of Apple's have. */
#include "runtime/cpu/kernels/integer/sets.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define SET cpu_integer_neon
#define SET_NAME "neon"
#ifdef __ARM_FEATURE_DOTPROD
#define TARGET
#elif defined(__clang__)
#define TARGET __attribute__((target("dotprod")))
#else
#define TARGET __attribute__((target("arch=armv8.2-a+dotprod")))
#endif
#define LANES 4
#define BYTE_PARTS true
#define BIAS 0
#define STREAMS_PARTS false
#define PATCH_ROWS 6
#define PATCH_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));
typedef uint32_t uvec __attribute__((vector_size(4 * LANES)));

struct decoder {
    uint8x16_t spread; /* Gives each word the bytes of two codes, */
    int16x8_t shifts;  /* and the shift that takes the first to its bottom. */
    int16x8_t second;  /* Then takes the second to the high byte. */
    uint8x16_t mask;
    int8x16x4_t table[4];
};

INLINE struct decoder decoder_for(enum form form, int bits)
{
    (void)form;
    int16x8_t starts = vmulq_n_s16((int16x8_t){0, 2, 4, 6, 8, 10, 12, 14}, (int16_t)bits);
    return (struct decoder){.spread = (uint8x16_t)((starts >> 3) * 0x0101 + 0x0100),
                            .shifts = -(starts & 7),
                            .second = vdupq_n_s16((int16_t)(8 - bits)),
                            .mask = vdupq_n_u8((uint8_t)((1 << bits) - 1))};
}

INLINE void load_table(enum form form, struct decoder *d, const int8_t *table)
{
    if (form == INDICES_OF_4)
        d->table[0].val[0] = vld1q_s8(table);
    UNROLLED
    for (int64_t i = 0; i < table_bytes(form) / 64; i++)
        d->table[i] = vld1q_s8_x4(table + 64 * i);
}

INLINE uvec decode(enum form form, const struct decoder *d, const uint8_t *from)
{
    uint8x16_t codes =
        form == INDICES_OF_4 ? vcombine_u8(vld1_u8(from), vdup_n_u8(0)) : vld1q_u8(from);
    if (form == NUMBERS)
        return (uvec)codes;
    if (form == INDICES_OF_4)
        return (uvec)vqtbl1q_s8(d->table[0].val[0], vzip1q_u8(codes, codes >> 4) & 15);
    if (form == INDICES_UP_TO_6) {
        uint16x8_t pairs = vshlq_u16((uint16x8_t)vqtbl1q_u8(codes, d->spread), d->shifts);
        pairs = vbslq_u16(vdupq_n_u16(255), pairs, vshlq_u16(pairs, d->second));
        return (uvec)vqtbl4q_s8(d->table[0], (uint8x16_t)pairs & d->mask);
    }
    int8x16_t found = vqtbl4q_s8(d->table[0], codes);
    UNROLLED
    for (int i = 1; i < 4; i++)
        found = vqtbx4q_s8(found, d->table[i], codes -= 64);
    return (uvec)found;
}

/* clang before 16 declares the intrinsic only where the whole file is built for it. */
INLINE uvec dot(int part, uvec sums, uvec w, uvec x)
{
    (void)part;
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(w), "w"(x));
    return sums;
}

INLINE four_floats sum_lanes(const vec four[4])
{
    return vpaddq_f32(vpaddq_f32(four[0], four[1]), vpaddq_f32(four[2], four[3]));
}

#include "runtime/cpu/kernels/integer/set.h"
#endif
