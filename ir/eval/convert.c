/* Bulk conversion. The common pairs go through fp32, which holds every f16 and bf16 exactly. */
#include "ir/eval/convert.h"

#include "ir/eval/simd.h"

#include <string.h>

#if defined(__aarch64__)
#include <arm_neon.h>
#elif IR_SIMD_X86
#include <immintrin.h>
#endif

enum { STAGE_COUNT = 1024 };

/* Each of these converts whole vectors only, and returns how many elements that was. */
#if defined(__aarch64__)

static size_t widen_f16(uint8_t *to, const uint8_t *from, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        float32x4_t wide = vcvt_f32_f16(vreinterpret_f16_u8(vld1_u8(from + 2 * i)));
        vst1q_u8(to + 4 * i, vreinterpretq_u8_f32(wide));
    }
    return i;
}

static size_t narrow_f16(uint8_t *to, const uint8_t *from, size_t count)
{
    size_t i = 0;
    for (; i + 4 <= count; i += 4) {
        float16x4_t narrow = vcvt_f16_f32(vreinterpretq_f32_u8(vld1q_u8(from + 4 * i)));
        vst1_u8(to + 2 * i, vreinterpret_u8_f16(narrow));
    }
    return i;
}

#elif IR_SIMD_X86

IR_WIDE static size_t widen_f16(uint8_t *to, const uint8_t *from, size_t count)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 wide = _mm256_cvtph_ps(_mm_loadu_si128((const void *)(from + 2 * i)));
        _mm256_storeu_ps((void *)(to + 4 * i), wide);
    }
    return i;
}

IR_WIDE static size_t narrow_f16(uint8_t *to, const uint8_t *from, size_t count)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        __m256 wide = _mm256_loadu_ps((const void *)(from + 4 * i));
        _mm_storeu_si128((void *)(to + 2 * i), _mm256_cvtps_ph(wide, _MM_FROUND_TO_NEAREST_INT));
    }
    return i;
}

#else

static size_t widen_f16(uint8_t *to, const uint8_t *from, size_t count)
{
    (void)to, (void)from, (void)count;
    return 0;
}

#define narrow_f16 widen_f16

#endif

static size_t widen_bf16(uint8_t *to, const uint8_t *from, size_t count)
{
    size_t i = 0;
    for (; i + 8 <= count; i += 8) {
        uint16_t halves[8];
        uint32_t words[8];
        memcpy(halves, from + 2 * i, sizeof halves);
        for (int lane = 0; lane < 8; lane++)
            words[lane] = (uint32_t)halves[lane] << 16;
        memcpy(to + 4 * i, words, sizeof words);
    }
    return i;
}

static size_t bf16_to_f16(uint8_t *to, const uint8_t *from, size_t count)
{
    uint8_t stage[4 * STAGE_COUNT];
    size_t done = 0;
    while (count - done >= 8) {
        size_t step = count - done < STAGE_COUNT ? count - done : STAGE_COUNT;
        step = narrow_f16(to + 2 * done, stage, widen_bf16(stage, from + 2 * done, step));
        if (!step)
            break;
        done += step;
    }
    return done;
}

/* Stops at the first number that has to be held within range. */
static size_t truncate_f32(uint8_t *to, const uint8_t *from, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float number;
        memcpy(&number, from + 4 * i, sizeof number);
        if (!(number > -0x1p31F && number < 0x1p31F))
            return i;
        memcpy(to + 4 * i, &(int32_t){(int32_t)number}, sizeof(int32_t));
    }
    return count;
}

static size_t convert_vectors(enum ir_storage to_storage, void *to, enum ir_storage from_storage,
                              const void *from, size_t count)
{
    if (from_storage == IR_STORE_BF16 && to_storage == IR_STORE_F32)
        return widen_bf16(to, from, count);
    if (from_storage == IR_STORE_F32 && to_storage == IR_STORE_I32)
        return truncate_f32(to, from, count);
    if (!ir_simd_is_wide())
        return 0;
    if (from_storage == IR_STORE_F16 && to_storage == IR_STORE_F32)
        return widen_f16(to, from, count);
    if (from_storage == IR_STORE_F32 && to_storage == IR_STORE_F16)
        return narrow_f16(to, from, count);
    if (from_storage == IR_STORE_BF16 && to_storage == IR_STORE_F16)
        return bf16_to_f16(to, from, count);
    return 0;
}

void ir_convert(enum ir_storage to_storage, void *to, enum ir_storage from_storage,
                const void *from, size_t count)
{
    if (to_storage == from_storage) {
        memcpy(to, from, count * ir_storage_bytes(to_storage));
        return;
    }
    size_t done = convert_vectors(to_storage, to, from_storage, from, count);
    for (int64_t i = (int64_t)done; i < (int64_t)count; i++)
        ir_storage_store(to_storage, to, i, ir_storage_load(from_storage, from, i));
}
