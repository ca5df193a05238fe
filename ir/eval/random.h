/* Tensors of seeded random numbers. */
#ifndef IR_EVAL_RANDOM_H
#define IR_EVAL_RANDOM_H

#include "ir/eval/tensor.h"
#include "ir/support/random.h"

/* Fills a tensor that the caller has created, by its type: floats are normal with the given
 * deviation, and i32 and bool elements are 0 or 1. */
void ir_random_fill(struct ir_random *random, struct ir_tensor *tensor, double deviation);

#endif
