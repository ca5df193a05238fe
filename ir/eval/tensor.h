/* Dense row-major tensors with values, as the evaluator and the file formats pass them round. */
#ifndef IR_EVAL_TENSOR_H
#define IR_EVAL_TENSOR_H

#include "ir/eval/convert.h"

/* The values are those in storage, whatever the type says: an f16 weight that is stored as f32
 * has not been rounded yet. A zeroed tensor is empty, and safe to release. */
struct ir_tensor {
    struct ir_type type;
    enum ir_storage storage;
    void *data;               /* Aligned to its element size. Only its creator writes to it. */
    struct ir_buffer *buffer; /* Shared with views, on one thread; NULL if `data` is borrowed. */
};

/* Allocates the elements and leaves them unset. */
bool ir_tensor_create(struct ir_tensor *out, const struct ir_type *type, enum ir_storage storage,
                      struct ir_error *err);

/* Borrows `data`, which must outlive the tensor and every view of it. */
struct ir_tensor ir_tensor_borrow(const struct ir_type *type, enum ir_storage storage,
                                  const void *data);

/* The elements from `first` on, under another type. Release it like any tensor. */
struct ir_tensor ir_tensor_view(const struct ir_tensor *of, const struct ir_type *type,
                                int64_t first);

static inline struct ir_tensor ir_tensor_share(const struct ir_tensor *tensor)
{
    return ir_tensor_view(tensor, &tensor->type, 0);
}

/* The same tensor in the given storage: a view if it has that already, else a conversion. */
bool ir_tensor_convert(const struct ir_tensor *tensor, enum ir_storage storage,
                       struct ir_tensor *out, struct ir_error *err);

/* A tensor that borrows nothing. */
bool ir_tensor_copy(const struct ir_tensor *tensor, struct ir_tensor *out, struct ir_error *err);

/* Frees the elements with their last view, and leaves the tensor empty. */
void ir_tensor_release(struct ir_tensor *tensor);

static inline int64_t ir_tensor_count(const struct ir_tensor *tensor)
{
    return ir_type_count(&tensor->type);
}

static inline size_t ir_tensor_bytes(const struct ir_tensor *tensor)
{
    return (size_t)ir_tensor_count(tensor) * ir_storage_bytes(tensor->storage);
}

static inline void *ir_tensor_address(const struct ir_tensor *tensor, int64_t index)
{
    return (char *)tensor->data + (size_t)index * ir_storage_bytes(tensor->storage);
}

double ir_tensor_get(const struct ir_tensor *tensor, int64_t index);
void ir_tensor_set(struct ir_tensor *tensor, int64_t index, double value);

/* Converts `count` elements from `first` on into `out`. */
static inline void ir_tensor_read(const struct ir_tensor *tensor, int64_t first, int64_t count,
                                  enum ir_storage storage, void *out)
{
    ir_convert(storage, out, tensor->storage, ir_tensor_address(tensor, first), (size_t)count);
}

/* The index of the first infinity or NaN, or -1. */
int64_t ir_tensor_find_nonfinite(const struct ir_tensor *tensor);

/* An element's position as a list of indices, such as [0, 7, 0, 3]. */
struct ir_spelling ir_spell_index(const struct ir_type *type, int64_t index);

#endif
