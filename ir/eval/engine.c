/* The engine's rounding, done on the bits so that the loops vectorise. */
#include "ir/eval/engine.h"

#include "ir/eval/family.h"
#include "ir/support/fp16.h"

enum {
    BLOCK_COUNT = 256,
    F32_INFINITY = 0x7f800000,
    F32_ROUNDS_TO_ZERO = 0x33000000, /* 2^-25, half of the least fp16 number. */
    F16_INFINITY = 0x7c00,
    F16_SIGN = 0x8000,
};

/* M1 is the only chip known to round ties to even or to flush denormals. `generic` goes with the
 * others there, since a flush would cost training its small gradients on no better evidence. */
struct ir_arithmetic ir_engine_arithmetic(const struct ir_target *target)
{
    /* Lifting a rule stops the compiler steering round a fault, and does not mend the chip. */
    struct ir_target chip = {.chip = target->chip};
    return (struct ir_arithmetic){
        .engine = true,
        .ties_away = ir_chip_generation(target->chip) != IR_CHIP_M1,
        .flush_denormals = ir_chip_generation(target->chip) == IR_CHIP_M1,
        .slice_overflows = ir_target_obeys(&chip, IR_RULE_SLICE_OFFSET),
    };
}

/* An fp16 tie has its lowest fp32 bit clear. Setting that bit moves a tie away from zero and takes
 * no other number past one, so the processor's rounding does the rest. */
static void prepare_block(int32_t *words, int32_t nudge)
{
    for (int i = 0; i < BLOCK_COUNT; i++) {
        int32_t magnitude = words[i] & INT32_MAX;
        int32_t last_bit = nudge & -(magnitude < F32_INFINITY);
        int32_t keep =
            -((magnitude | last_bit) > F32_ROUNDS_TO_ZERO) & -(magnitude <= F32_INFINITY);
        words[i] = (words[i] | last_bit) & keep;
    }
}

void ir_engine_round(const struct ir_arithmetic *arithmetic, uint16_t *to, const float *from,
                     int64_t count)
{
    for (int64_t first = 0; first < count; first += BLOCK_COUNT) {
        int32_t words[BLOCK_COUNT];
        size_t size = (size_t)ir_min(count - first, BLOCK_COUNT);
        memcpy(words, from + first, size * sizeof *words);
        memset(words + size, 0, (BLOCK_COUNT - size) * sizeof *words);
        prepare_block(words, arithmetic->ties_away);
        ir_convert(IR_STORE_F16, to + first, IR_STORE_F32, words, size);
    }
}

static uint16_t admit(uint16_t half)
{
    int16_t magnitude = (int16_t)(half & ~F16_SIGN);
    uint16_t number = magnitude > F16_INFINITY ? F16_INFINITY : half;
    return magnitude ? number : 0;
}

void ir_engine_admit(uint16_t *halves, int64_t count)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int lane = 0; lane < 8; lane++)
            halves[i + lane] = admit(halves[i + lane]);
    for (; i < count; i++)
        halves[i] = admit(halves[i]);
}

static float flush(float value)
{
    return fabsf(value) < IR_F16_MIN_NORMAL ? 0 : value;
}

void ir_engine_flush(float *values, int64_t count)
{
    int64_t i = 0;
    for (; i + 8 <= count; i += 8)
        for (int lane = 0; lane < 8; lane++)
            values[i + lane] = flush(values[i + lane]);
    for (; i < count; i++)
        values[i] = flush(values[i]);
}

void ir_engine_overflow_slice(uint16_t *halves, int64_t count)
{
    uint16_t limit = ir_f16_from_double(IR_ENGINE_SLICE_LIMIT);
    for (int64_t i = 0; i < count; i++)
        if ((halves[i] & ~F16_SIGN) > limit)
            halves[i] = (halves[i] & F16_SIGN) | F16_INFINITY;
}
