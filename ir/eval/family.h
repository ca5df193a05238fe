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
    struct ir_pool *pool;         /* NULL for this thread alone. */
    const struct ir_tensor *into; /* Memory for the result, if it comes in that storage; or NULL. */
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
bool ir_eval_gather(const struct ir_eval_call *call); /* of every kind */
bool ir_eval_scatter(const struct ir_eval_call *call);
bool ir_eval_port_in(const struct ir_eval_call *call);
bool ir_eval_port_out(const struct ir_eval_call *call);

bool ir_eval_strided_slice(const struct ir_eval_call *call);
bool ir_eval_pad_border(const struct ir_eval_call *call);
bool ir_eval_resize(const struct ir_eval_call *call);

/* These take floats that are stored as f32, and all else as i32. `out` has been created so too. */
bool ir_eval_channel_norm(const struct ir_eval_call *call); /* batch, group and instance */
bool ir_eval_arg(const struct ir_eval_call *call);          /* argmax and argmin */
bool ir_eval_top_k(const struct ir_eval_call *call);
bool ir_eval_cumsum(const struct ir_eval_call *call);
bool ir_eval_pool(const struct ir_eval_call *call);
bool ir_eval_grid_sample(const struct ir_eval_call *call);
bool ir_eval_recurrent(const struct ir_eval_call *call);
bool ir_eval_dequantize(const struct ir_eval_call *call);
bool ir_eval_palette(const struct ir_eval_call *call);
bool ir_eval_sparse(const struct ir_eval_call *call); /* and nonzeros */
bool ir_eval_fit_palette(const struct ir_eval_call *call);
bool ir_eval_error_feedback(const struct ir_eval_call *call);
bool ir_eval_nearest_entry(const struct ir_eval_call *call);

/* Runs tasks 0 to count - 1, on the call's threads if it has any. */
void ir_eval_share(const struct ir_eval_call *call, ir_task *task, const void *job, int64_t count);

/* Replaces `*x` by its entries at `count` indices of one axis. */
bool ir_eval_take(const struct ir_eval_call *call, struct ir_tensor *x, int axis,
                  const int32_t *indices, int64_t count);

/* A tensor as [outer, size, inner] about one axis. */
struct ir_lines {
    int64_t outer, size, inner;
};

static inline struct ir_lines ir_lines_along(const struct ir_type *type, int64_t axis)
{
    return (struct ir_lines){ir_type_span(type, 0, (int)axis), type->dims[axis],
                             ir_type_span(type, (int)axis + 1, type->rank)};
}

/* The storage that holds every value of a type, and that is computed in. */
static inline enum ir_storage ir_wide_storage(enum ir_dtype dtype)
{
    return ir_dtype_is_float(dtype) ? IR_STORE_F32 : IR_STORE_I32;
}

/* An element of a tensor in that storage. A value for an i32 must be one. */
static inline double ir_wide_get(const struct ir_tensor *x, int64_t index)
{
    return x->storage == IR_STORE_F32 ? (double)((const float *)x->data)[index]
                                      : (double)((const int32_t *)x->data)[index];
}

static inline void ir_wide_set(const struct ir_tensor *x, int64_t index, double value)
{
    if (x->storage == IR_STORE_F32)
        ((float *)x->data)[index] = (float)value;
    else
        ((int32_t *)x->data)[index] = (int32_t)value;
}

/* A tensor on the way to the result, which may be the result. `call->out` has what led to it. */
static inline bool ir_eval_create_next(const struct ir_eval_call *call, const struct ir_type *type,
                                       enum ir_storage storage, struct ir_tensor *out)
{
    const struct ir_tensor *into = call->into;
    if (!into || into->storage != storage || !ir_shape_equal(&into->type, type) ||
        call->out->data == into->data)
        return ir_tensor_create(out, type, storage, call->err);
    *out = ir_tensor_borrow(type, storage, into->data);
    return true;
}

static inline bool ir_eval_create(const struct ir_eval_call *call, enum ir_storage storage)
{
    return ir_eval_create_next(call, call->op->type, storage, call->out);
}

/* Adds the op's third operand, if it has one, along an axis of a result that is stored as f32. */
void ir_eval_add_bias(const struct ir_eval_call *call, int axis);

/* In place, over `count` elements that lie `stride` apart. */
void ir_softmax_line(float *line, int64_t count, int64_t stride);

/* Writes the transpose of a matrix. Strides count elements. */
void ir_transpose_matrix(void *to, int64_t to_stride, const void *from, int64_t from_stride,
                         int64_t rows, int64_t columns, size_t element_bytes);

#endif
