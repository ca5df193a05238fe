/* The port ops: a conversion, and rows that are padded on the way in and cut on the way out. */
#include "ir/eval/family.h"

static bool convert(const struct ir_eval_call *call, const struct ir_tensor *x,
                    struct ir_tensor *out)
{
    enum ir_dtype from = x->type.dtype, to = call->op->type->dtype;
    enum ir_storage storage = ir_storage_of(to);
    if (ir_dtype_is_float(to) && call->arithmetic->exact_ports)
        storage = ir_dtype_is_float(from) ? x->storage : IR_STORE_F32;
    else if (ir_dtype_is_float(to) && from == IR_F16)
        storage = IR_STORE_F16;
    return ir_tensor_convert(x, storage, out, call->err);
}

/* Gives each row of x, seen with `from_width` elements, `to_width` instead. */
static bool resize_rows(const struct ir_eval_call *call, int64_t from_width, int64_t to_width)
{
    struct ir_tensor x;
    if (!convert(call, &call->operands[0], &x))
        return false;
    bool ok = true;
    if (from_width == to_width) {
        *call->out = ir_tensor_view(&x, call->op->type, 0);
    } else if ((ok = ir_eval_create(call, x.storage))) {
        memset(call->out->data, 0, ir_tensor_bytes(call->out));
        for (int64_t row = 0, rows = ir_tensor_count(&x) / from_width; row < rows; row++)
            ir_tensor_read(&x, row * from_width, ir_min(from_width, to_width), x.storage,
                           ir_tensor_address(call->out, row * to_width));
    }
    ir_tensor_release(&x);
    return ok;
}

bool ir_eval_port_in(const struct ir_eval_call *call)
{
    const struct ir_ints *view = &call->op->attrs->port_in.view;
    return resize_rows(call, view->count ? view->at[view->count - 1] : 1,
                       ir_row_length(call->op->type));
}

bool ir_eval_port_out(const struct ir_eval_call *call)
{
    return resize_rows(call, ir_row_length(&call->operands[0].type),
                       call->op->attrs->port_out.width);
}
