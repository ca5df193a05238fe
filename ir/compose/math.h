/* Functions that the IR has no op for. Each is as safe in fp16 as an op of its own would be: no
 * step overflows or vanishes where the result fits. */
#ifndef IR_COMPOSE_MATH_H
#define IR_COMPOSE_MATH_H

#include "ir/build.h"

/* alpha * x + beta. */
struct ir_op *ir_affine(struct ir_builder *b, struct ir_op *x, double alpha, double beta);

/* An empty `axes` stands for all of them. */
struct ir_op *ir_reduce_over(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                             struct ir_ints axes, bool keep_dims);
/* The mean of integers is rounded towards 0, and exact even where their sum would overflow. */
struct ir_op *ir_reduce_mean(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                             bool keep_dims);
struct ir_op *ir_reduce_l2_norm(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims);
struct ir_op *ir_reduce_root_mean_square(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                         bool keep_dims);
struct ir_op *ir_reduce_lp_norm(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims, double p);
struct ir_op *ir_reduce_sum_square(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                   bool keep_dims);
struct ir_op *ir_reduce_log_sum(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                bool keep_dims);
struct ir_op *ir_reduce_log_sum_exp(struct ir_builder *b, struct ir_op *x, struct ir_ints axes,
                                    bool keep_dims);

/* A layer_norm or rms_norm over the axes from `first` to before `end`, taken together. `gain` and
 * `bias` have an entry for each element of those axes, or are NULL. */
struct ir_op *ir_norm_over(struct ir_builder *b, enum ir_opcode opcode, struct ir_op *x,
                           struct ir_op *gain, struct ir_op *bias, int first, int end, double eps);

#endif
