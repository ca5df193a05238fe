/* The kernels for AArch64, all of which has NEON and its fp16 conversions. */
#include "runtime/cpu/kernels/sets.h"

#ifdef __aarch64__
#include <arm_neon.h>

#define SET cpu_kernels_neon
#define SET_NAME "neon"
#define TARGET
#define LANES 4
#define PATCH_VECTORS 4
#define PANEL_VECTORS 4

typedef float vec __attribute__((vector_size(4 * LANES)));

#define v_splat vdupq_n_f32
#define v_fma(a, b, c) vfmaq_f32(c, a, b)
#define v_sqrt vsqrtq_f32
#define v_max vmaxq_f32
#define v_min vminq_f32
#define v_zip_low vzip1q_f32
#define v_zip_high vzip2q_f32

INLINE vec v_load_f16(const void *from)
{
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16((const uint16_t *)from)));
}

INLINE void v_store_f16(void *to, vec a)
{
    vst1_u16((uint16_t *)to, vreinterpret_u16_f16(vcvt_f16_f32(a)));
}

#include "runtime/cpu/kernels/set.h"
#endif
