/* The numbers of the Neural Engine, as its users report them. docs/sim.md has the sources. */
#ifndef IR_EVAL_ENGINE_H
#define IR_EVAL_ENGINE_H

#include "ir/eval/eval.h"
#include "ir/target/target.h"

#define IR_ENGINE_SUM_LIMIT 32760.0F /* The least sum that rounds to 32768. */
#define IR_ENGINE_SLICE_LIMIT 4094.0
#define IR_ENGINE_LOG_OF_ZERO (-45440.0F)
#define IR_F16_MIN_NORMAL 0x1p-14F

struct ir_arithmetic ir_engine_arithmetic(const struct ir_target *target);

/* Turns results into the engine's: rounded by its tie rule, with NaN and -0 as +0. */
void ir_engine_round(const struct ir_arithmetic *arithmetic, uint16_t *to, const float *from,
                     int64_t count);

/* Turns fp16 data into what the engine sees in it: NaN as +inf, and -0 as +0. Engine arithmetic
 * expects this of inputs and weights. */
void ir_engine_admit(uint16_t *halves, int64_t count);

/* Zeroes what would be an fp16 denormal. */
void ir_engine_flush(float *values, int64_t count);

/* What a faulty slice does to the elements that it copies. */
void ir_engine_overflow_slice(uint16_t *halves, int64_t count);

#endif
