/* How much arithmetic an op is. */
#ifndef IR_EVAL_FLOPS_H
#define IR_EVAL_FLOPS_H

#include "ir/graph.h"

/* A multiply-add counts as two, and any function of one element as one. Copies are free. */
double ir_op_flops(const struct ir_op *op);

#endif
