/* Ops that copy elements. They keep their operand's storage, and give a view where they can. */
#include "ir/eval/engine.h"
#include "ir/eval/family.h"

static int64_t span_after(const struct ir_type *type, int axis)
{
    return ir_type_span(type, axis + 1, type->rank);
}

/* Copies `count` indices of an axis. The tensors agree in every other axis. */
static void copy_range(const struct ir_tensor *to, int64_t to_start, const struct ir_tensor *from,
                       int64_t from_start, int axis, int64_t count)
{
    int64_t inner = span_after(&to->type, axis), outer = ir_type_span(&to->type, 0, axis);
    for (int64_t i = 0; i < outer; i++)
        ir_tensor_read(from, (i * from->type.dims[axis] + from_start) * inner, count * inner,
                       to->storage,
                       ir_tensor_address(to, (i * to->type.dims[axis] + to_start) * inner));
}

/* Fills `total_bytes` with copies of the `size_bytes` at its start. */
static void repeat(char *bytes, size_t size_bytes, size_t total_bytes)
{
    for (size_t done = size_bytes; done < total_bytes; done *= 2)
        memcpy(bytes + done, bytes, done < total_bytes - done ? done : total_bytes - done);
}

bool ir_eval_slice(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0];
    int axis = (int)call->op->attrs->slice.axis;
    int64_t start = call->op->attrs->slice.start, size = call->op->attrs->slice.size;
    bool overflows = call->arithmetic->engine && call->arithmetic->slice_overflows && start > 0 &&
                     axis == x->type.rank - 1 && x->storage == IR_STORE_F16;
    if (!overflows && (ir_type_span(&x->type, 0, axis) == 1 || size == x->type.dims[axis])) {
        *call->out = ir_tensor_view(x, call->op->type, start * span_after(&x->type, axis));
        return true;
    }
    if (!ir_eval_create(call, x->storage))
        return false;
    copy_range(call->out, 0, x, start, axis, size);
    if (overflows)
        ir_engine_overflow_slice(call->out->data, ir_tensor_count(call->out));
    return true;
}

bool ir_eval_concat(const struct ir_eval_call *call)
{
    enum ir_storage storage = call->operands[0].storage;
    for (int i = 1; i < call->op->operand_count; i++)
        if (call->operands[i].storage != storage)
            storage = ir_wide_storage(call->op->type->dtype);
    if (!ir_eval_create(call, storage))
        return false;
    int axis = (int)call->op->attrs->concat.axis;
    int64_t start = 0;
    for (int i = 0; i < call->op->operand_count; i++) {
        const struct ir_tensor *x = &call->operands[i];
        copy_range(call->out, start, x, 0, axis, x->type.dims[axis]);
        start += x->type.dims[axis];
    }
    return true;
}

/* Copies x into the part of a larger tensor that starts at `corner`. */
static void place(const struct ir_tensor *out, const struct ir_tensor *x, const int64_t *corner)
{
    int last = x->type.rank - 1;
    while (last > 0 && x->type.dims[last] == out->type.dims[last])
        last--;
    int64_t inner = span_after(&x->type, last), run = x->type.dims[last] * inner;
    for (int64_t i = 0, count = ir_tensor_count(x) / run; i < count; i++) {
        int64_t at = corner[last] * inner, stride = inner, rest = i;
        for (int axis = last - 1; axis >= 0; axis--) {
            stride *= out->type.dims[axis + 1];
            at += (corner[axis] + rest % x->type.dims[axis]) * stride;
            rest /= x->type.dims[axis];
        }
        ir_tensor_read(x, i * run, run, out->storage, ir_tensor_address(out, at));
    }
}

bool ir_eval_pad(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0];
    const union ir_attrs *attrs = call->op->attrs;
    if (ir_tensor_count(x) == ir_type_count(call->op->type)) {
        *call->out = ir_tensor_share(x);
        return true;
    }
    uint32_t fill;
    ir_storage_store(x->storage, &fill, 0, attrs->pad.value);
    bool would_round = ir_dtype_is_float(x->type.dtype) &&
                       ir_storage_load(x->storage, &fill, 0) != attrs->pad.value;
    if (!ir_eval_create(call, would_round ? IR_STORE_F32 : x->storage))
        return false;
    ir_tensor_set(call->out, 0, attrs->pad.value);
    repeat(call->out->data, ir_storage_bytes(call->out->storage), ir_tensor_bytes(call->out));
    int64_t corner[IR_MAX_RANK] = {0};
    for (ptrdiff_t axis = 0; axis < x->type.rank; axis++)
        corner[axis] = attrs->pad.pad.at[2 * axis];
    place(call->out, x, corner);
    return true;
}

/* Writes the tiled form of one block of x, which spans `axis` and those after it. */
static void tile_block(const struct ir_tensor *out, int64_t at, const struct ir_tensor *x,
                       int64_t from, int axis)
{
    int64_t size = x->type.dims[axis];
    int64_t inner = span_after(&out->type, axis), x_inner = span_after(&x->type, axis);
    if (inner == x_inner)
        ir_tensor_read(x, from, size * inner, x->storage, ir_tensor_address(out, at));
    else
        for (int64_t i = 0; i < size; i++)
            tile_block(out, at + i * inner, x, from + i * x_inner, axis + 1);
    size_t inner_bytes = (size_t)inner * ir_storage_bytes(x->storage);
    repeat(ir_tensor_address(out, at), (size_t)size * inner_bytes,
           (size_t)out->type.dims[axis] * inner_bytes);
}

bool ir_eval_tile(const struct ir_eval_call *call)
{
    const struct ir_tensor *x = &call->operands[0];
    if (ir_tensor_count(x) == ir_type_count(call->op->type)) {
        *call->out = ir_tensor_share(x);
        return true;
    }
    if (!ir_eval_create(call, x->storage))
        return false;
    tile_block(call->out, 0, x, 0, 0);
    return true;
}
