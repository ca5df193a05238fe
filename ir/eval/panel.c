#include "ir/eval/panel.h"

#include "ir/eval/simd.h"

#include <stddef.h>
#include <string.h>

#if IR_SIMD_X86
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

void ir_panel_fill(ir_panel_row *panel, const float *from, int64_t stride, int64_t lanes,
                   int64_t depth)
{
    for (int64_t k = 0; k < depth; k++)
        for (int64_t lane = 0; lane < IR_PANEL_LANES; lane++)
            panel[k][lane] = lane < lanes ? from[lane * stride + k] : 0;
}

/* The sums stay in registers only if the two inner loops are unrolled. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `vector` is a type. */
#define DEFINE_PRODUCT(name, vector, multiply_add)                                                \
    static void name(ir_panel_row *out, const float *const *a, const float *panel, int64_t depth) \
    {                                                                                             \
        enum { WIDTH = sizeof(vector) / sizeof(float), PARTS = IR_PANEL_LANES / WIDTH };          \
        vector sums[IR_PANEL_ROWS][PARTS] = {0};                                                  \
        for (int64_t k = 0; k < depth; k++, panel += IR_PANEL_LANES) {                            \
            _Pragma("GCC unroll 6") for (int row = 0; row < IR_PANEL_ROWS; row++)                 \
            {                                                                                     \
                _Pragma("GCC unroll 4") for (ptrdiff_t part = 0; part < PARTS; part++)            \
                {                                                                                 \
                    vector lanes;                                                                 \
                    memcpy(&lanes, panel + part * WIDTH, sizeof lanes);                           \
                    sums[row][part] = multiply_add(sums[row][part], lanes, a[row][k]);            \
                }                                                                                 \
            }                                                                                     \
        }                                                                                         \
        _Pragma("GCC unroll 6") for (int row = 0; row < IR_PANEL_ROWS; row++)                     \
        {                                                                                         \
            _Pragma("GCC unroll 4") for (ptrdiff_t part = 0; part < PARTS; part++)                \
            {                                                                                     \
                vector sum = sums[row][part];                                                     \
                memcpy(out[row] + part * WIDTH, &sum, sizeof sum);                                \
            }                                                                                     \
        }                                                                                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#ifdef __aarch64__
DEFINE_PRODUCT(narrow_product, float32x4_t, vfmaq_n_f32)
#else
typedef float floats4 __attribute__((vector_size(16)));
#define UNFUSED(sum, lanes, number) ((sum) + (lanes) * (number))
DEFINE_PRODUCT(narrow_product, floats4, UNFUSED)
#endif

#if IR_SIMD_X86
#define FUSED(sum, lanes, number) _mm256_fmadd_ps(lanes, _mm256_set1_ps(number), sum)
IR_WIDE DEFINE_PRODUCT(wide_product, __m256, FUSED)
#else
#define wide_product narrow_product
#endif

    void ir_panel_product(ir_panel_row sums[IR_PANEL_ROWS], const float *a, int64_t stride,
                          int64_t rows, const float *panel, int64_t depth)
{
    const float *starts[IR_PANEL_ROWS];
    for (int64_t row = 0; row < IR_PANEL_ROWS; row++)
        starts[row] = a + (row < rows ? row : 0) * stride;
    (ir_simd_is_wide() ? wide_product : narrow_product)(sums, starts, panel, depth);
}
