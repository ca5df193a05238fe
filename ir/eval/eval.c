/* Hands each op to its family, and wraps the engine's rounding round them all. */
#include "ir/eval/engine.h"
#include "ir/eval/family.h"

#include <stdlib.h>

static bool view_operand(const struct ir_eval_call *call)
{
    *call->out = ir_tensor_view(&call->operands[0], call->op->type, 0);
    return true;
}

static bool eval_constant(const struct ir_eval_call *call)
{
    const struct ir_type *type = call->op->type;
    *call->out = ir_tensor_borrow(type, ir_storage_of(type->dtype), call->op->attrs->constant.data);
    return true;
}

static bool eval_cast(const struct ir_eval_call *call)
{
    enum ir_dtype dtype = call->op->type->dtype;
    if (dtype == IR_F32 && ir_dtype_is_float(call->operands[0].type.dtype))
        return view_operand(call);
    bool rounds_later = call->arithmetic->engine && dtype == IR_F16;
    if (!ir_tensor_convert(&call->operands[0], ir_storage_of(rounds_later ? IR_F32 : dtype),
                           call->out, call->err))
        return false;
    call->out->type.dtype = dtype;
    return true;
}

static bool eval_range(const struct ir_eval_call *call)
{
    if (!ir_eval_create(call, IR_STORE_F32))
        return false;
    for (int64_t i = 0; i < call->op->attrs->range.size; i++)
        ir_tensor_set(call->out, i, (double)i);
    return true;
}

static bool dispatch(const struct ir_eval_call *call)
{
    enum ir_opcode opcode = call->op->opcode;
    // clang-format off
    switch (opcode) {
    case IR_CONST:          return eval_constant(call);
    case IR_OUTPUT:
    case IR_RESHAPE:        return view_operand(call);
    case IR_CAST:           return eval_cast(call);
    case IR_RANGE:          return eval_range(call);
    case IR_SOFTMAX:
    case IR_RMS_NORM:
    case IR_LAYER_NORM:     return ir_eval_normalize(call);
    case IR_CONV:           return ir_eval_conv(call);
    case IR_CONV_TRANSPOSE: return ir_eval_conv_transpose(call);
    case IR_MATMUL:
    case IR_LINEAR:         return ir_eval_matmul(call);
    case IR_SDPA:           return ir_eval_sdpa(call);
    case IR_TRANSPOSE:      return ir_eval_transpose(call);
    case IR_TILE:           return ir_eval_tile(call);
    case IR_PAD:            return ir_eval_pad(call);
    case IR_SLICE:
    case IR_PART:           return ir_eval_slice(call);
    case IR_CONCAT:
    case IR_JOIN:           return ir_eval_concat(call);
    case IR_GATHER:         return ir_eval_gather(call);
    case IR_SCATTER_ADD:    return ir_eval_scatter_add(call);
    case IR_PORT_IN:        return ir_eval_port_in(call);
    case IR_PORT_OUT:       return ir_eval_port_out(call);
    default:                break;
    }
    // clang-format on
    if ((opcode >= IR_FLOOR_DIV && opcode <= IR_FMOD) ||
        (opcode >= IR_GREATER_EQUAL && opcode <= IR_LOGICAL_NOT) ||
        (opcode >= IR_TAN && opcode <= IR_HARD_SWISH) || opcode == IR_REDUCE_MIN ||
        opcode == IR_REDUCE_PROD || (opcode == IR_POW && call->op->type->dtype == IR_I32))
        return ir_fail(call->err, "'%s' cannot be evaluated", ir_op_table[opcode].name);
    if (ir_opcode_is(opcode, IR_OP_ELEMENTWISE))
        return ir_eval_elementwise(call);
    if (ir_opcode_is(opcode, IR_OP_REDUCES))
        return ir_eval_reduce(call);
    return ir_fail(call->err, "'%s' cannot be evaluated on its own", ir_op_table[opcode].name);
}

static bool round_result(const struct ir_eval_call *call)
{
    if (!ir_dtype_is_float(call->op->type->dtype) || call->out->storage != IR_STORE_F32)
        return true;
    struct ir_tensor exact = *call->out;
    bool ok = ir_eval_create(call, IR_STORE_F16);
    if (ok)
        ir_engine_round(call->arithmetic, call->out->data, exact.data, ir_tensor_count(&exact));
    ir_tensor_release(&exact);
    return ok;
}

/* An f16 operand that is still stored wider is rounded first, as it would be in a blob. */
static bool dispatch_to_engine(struct ir_eval_call call)
{
    int count = call.op->operand_count;
    struct ir_tensor *operands = calloc((size_t)count + 1, sizeof *operands);
    if (!operands)
        return ir_fail_memory(call.err);
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        const struct ir_tensor *x = &call.operands[i];
        ok = ir_tensor_convert(x, ir_storage_of(x->type.dtype), &operands[i], call.err);
    }
    call.operands = operands;
    ok = ok && dispatch(&call) && round_result(&call);
    for (int i = 0; i < count; i++)
        ir_tensor_release(&operands[i]);
    free(operands);
    return ok;
}

bool ir_eval_op(const struct ir_op *op, const struct ir_tensor *operands,
                const struct ir_arithmetic *arithmetic, struct ir_tensor *out, struct ir_error *err)
{
    static const struct ir_arithmetic reference;
    struct ir_eval_call call = {op, operands, arithmetic ? arithmetic : &reference, out, err};
    *out = (struct ir_tensor){0};
    if (call.arithmetic->engine ? dispatch_to_engine(call) : dispatch(&call))
        return true;
    ir_tensor_release(out);
    return false;
}
