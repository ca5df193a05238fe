/* Tensors share their elements by counting views, so that reshapes and slices copy nothing. */
#include "ir/eval/tensor.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct ir_buffer {
    size_t view_count;
    max_align_t elements[];
};

bool ir_tensor_create(struct ir_tensor *out, const struct ir_type *type, enum ir_storage storage,
                      struct ir_error *err)
{
    struct ir_tensor tensor = {.type = *type, .storage = storage};
    tensor.buffer = malloc(sizeof *tensor.buffer + ir_tensor_bytes(&tensor));
    if (!tensor.buffer) {
        *out = (struct ir_tensor){0};
        return ir_fail(err, "out of memory for a tensor of %s", ir_spell_type(&tensor.type).text);
    }
    tensor.buffer->view_count = 1;
    tensor.data = tensor.buffer->elements;
    *out = tensor;
    return true;
}

struct ir_tensor ir_tensor_borrow(const struct ir_type *type, enum ir_storage storage,
                                  const void *data)
{
    return (struct ir_tensor){.type = *type, .storage = storage, .data = (void *)data};
}

struct ir_tensor ir_tensor_view(const struct ir_tensor *of, const struct ir_type *type,
                                int64_t first)
{
    if (of->buffer)
        of->buffer->view_count++;
    return (struct ir_tensor){*type, of->storage, ir_tensor_address(of, first), of->buffer};
}

static bool copy_as(const struct ir_tensor *tensor, enum ir_storage storage, struct ir_tensor *out,
                    struct ir_error *err)
{
    if (!ir_tensor_create(out, &tensor->type, storage, err))
        return false;
    ir_tensor_read(tensor, 0, ir_tensor_count(tensor), storage, out->data);
    return true;
}

bool ir_tensor_convert(const struct ir_tensor *tensor, enum ir_storage storage,
                       struct ir_tensor *out, struct ir_error *err)
{
    if (tensor->storage != storage)
        return copy_as(tensor, storage, out, err);
    *out = ir_tensor_share(tensor);
    return true;
}

bool ir_tensor_copy(const struct ir_tensor *tensor, struct ir_tensor *out, struct ir_error *err)
{
    return copy_as(tensor, tensor->storage, out, err);
}

void ir_tensor_release(struct ir_tensor *tensor)
{
    if (tensor->buffer && --tensor->buffer->view_count == 0)
        free(tensor->buffer);
    *tensor = (struct ir_tensor){0};
}

double ir_tensor_get(const struct ir_tensor *tensor, int64_t index)
{
    return ir_storage_load(tensor->storage, tensor->data, index);
}

void ir_tensor_set(struct ir_tensor *tensor, int64_t index, double value)
{
    ir_storage_store(tensor->storage, tensor->data, index, value);
}

/* Skips blocks of finite numbers, and returns how many bytes that was. Adding one to an
 * exponent carries into the sign bit just when the exponent is all ones. */
static size_t skip_finite(const char *bytes, size_t size_bytes, uint64_t exponents)
{
    typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
    uint64_t ones = exponents & ~(exponents << 1);
    size_t at = 0;
    for (; at + 8 * sizeof(pair) <= size_bytes; at += 8 * sizeof(pair)) {
        pair carries = {0};
#pragma GCC unroll 8
        for (int i = 0; i < 8; i++)
            carries |= (((const pair *)(bytes + at))[i] & exponents) + ones;
        if ((carries[0] | carries[1]) & ~exponents)
            break;
    }
    return at;
}

int64_t ir_tensor_find_nonfinite(const struct ir_tensor *tensor)
{
    static const uint64_t exponents[IR_STORAGE_COUNT] = {
        [IR_STORE_F16] = UINT64_C(0x7c007c007c007c00),
        [IR_STORE_F32] = UINT64_C(0x7f8000007f800000),
        [IR_STORE_BF16] = UINT64_C(0x7f807f807f807f80),
    };
    if (!exponents[tensor->storage])
        return -1;
    size_t skipped = skip_finite(tensor->data, ir_tensor_bytes(tensor), exponents[tensor->storage]);
    int64_t count = ir_tensor_count(tensor);
    for (int64_t i = (int64_t)(skipped / ir_storage_bytes(tensor->storage)); i < count; i++)
        if (!isfinite(ir_tensor_get(tensor, i)))
            return i;
    return -1;
}

struct ir_spelling ir_spell_index(const struct ir_type *type, int64_t index)
{
    int64_t indices[IR_MAX_RANK] = {0};
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        indices[axis] = index % type->dims[axis];
        index /= type->dims[axis];
    }
    return ir_spell_list(indices, type->rank);
}
