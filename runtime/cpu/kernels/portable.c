/* The kernels for any processor, in vectors that the compiler maps onto whatever it has. */
#include "ir/support/fp16.h"
#include "runtime/cpu/kernels/sets.h"

#define SET cpu_kernels_portable
#define SET_NAME "portable"
#define TARGET
#define LANES 4
#define PATCH_VECTORS 2
#define PANEL_VECTORS 2

typedef float vec __attribute__((vector_size(4 * LANES)));

INLINE vec v_splat(float x)
{
    return (vec){x, x, x, x};
}

INLINE vec v_fma(vec a, vec b, vec c)
{
    return a * b + c;
}

INLINE vec v_sqrt(vec a)
{
    return (vec){sqrtf(a[0]), sqrtf(a[1]), sqrtf(a[2]), sqrtf(a[3])};
}

INLINE vec v_max(vec a, vec b)
{
    for (int i = 0; i < LANES; i++)
        a[i] = a[i] > b[i] ? a[i] : b[i];
    return a;
}

INLINE vec v_min(vec a, vec b)
{
    return -v_max(-a, -b);
}

INLINE vec v_zip_low(vec a, vec b)
{
    return (vec){a[0], b[0], a[1], b[1]};
}

INLINE vec v_zip_high(vec a, vec b)
{
    return (vec){a[2], b[2], a[3], b[3]};
}

static vec v_load_f16(const void *from)
{
    const uint16_t *halves = from;
    return (vec){ir_f16_to_float(halves[0]), ir_f16_to_float(halves[1]), ir_f16_to_float(halves[2]),
                 ir_f16_to_float(halves[3])};
}

static void v_store_f16(void *to, vec a)
{
    uint16_t *halves = to;
    for (int i = 0; i < LANES; i++)
        halves[i] = ir_f16_from_double(a[i]);
}

#include "runtime/cpu/kernels/set.h"
