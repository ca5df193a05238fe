/* What the files of the evaluator share. Each evaluates one family of ops. */
#ifndef IR_EVAL_FAMILY_H
#define IR_EVAL_FAMILY_H

#include "ir/eval/eval.h"
#include "ir/support/integers.h"

/* A family sets `out`, which the caller releases even after a failure. It may leave a float result
 * unrounded: ir_eval_op applies the engine's rounding to whatever is not stored as f16. */
struct ir_eval_call {
    const struct ir_op *op;
    const struct ir_tensor *operands;
    const struct ir_arithmetic *arithmetic;
    struct ir_tensor *out;
    struct ir_error *err;
};

bool ir_eval_elementwise(const struct ir_eval_call *call);
bool ir_eval_reduce(const struct ir_eval_call *call);
bool ir_eval_normalize(const struct ir_eval_call *call); /* softmax and the norms */
bool ir_eval_matmul(const struct ir_eval_call *call);    /* and linear */
bool ir_eval_conv(const struct ir_eval_call *call);
bool ir_eval_conv_transpose(const struct ir_eval_call *call);
bool ir_eval_sdpa(const struct ir_eval_call *call);
bool ir_eval_transpose(const struct ir_eval_call *call);
bool ir_eval_tile(const struct ir_eval_call *call);
bool ir_eval_pad(const struct ir_eval_call *call);
bool ir_eval_slice(const struct ir_eval_call *call);
bool ir_eval_concat(const struct ir_eval_call *call);
bool ir_eval_gather(const struct ir_eval_call *call);
bool ir_eval_scatter_add(const struct ir_eval_call *call);
bool ir_eval_port_in(const struct ir_eval_call *call);
bool ir_eval_port_out(const struct ir_eval_call *call);

static inline bool ir_eval_create(const struct ir_eval_call *call, enum ir_storage storage)
{
    return ir_tensor_create(call->out, call->op->type, storage, call->err);
}

/* Adds the op's third operand, if it has one, along an axis of a result that is stored as f32. */
void ir_eval_add_bias(const struct ir_eval_call *call, int axis);

/* In place, over `count` elements that lie `stride` apart. */
void ir_softmax_line(float *line, int64_t count, int64_t stride);

/* Writes the transpose of a matrix. Strides count elements. */
void ir_transpose_matrix(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                         int64_t rows, int64_t columns, size_t element_bytes);

#endif
