/* Hands each op to its family, and wraps the engine's rounding round them all. */
#include "ir/eval/engine.h"
#include "ir/eval/family.h"
#include "ir/op_labels.h"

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

void ir_eval_share(const struct ir_eval_call *call, ir_task *task, const void *job, int64_t count)
{
    if (call->pool)
        ir_pool_run(call->pool, task, job, count);
    else
        for (int64_t i = 0; i < count; i++)
            task(job, i, 0);
}

/* Runs a family that takes wide operands and a result that is ready. */
static bool widened(const struct ir_eval_call *call, bool (*family)(const struct ir_eval_call *))
{
    struct ir_tensor operands[IR_MAX_NAMED_OPERANDS] = {0};
    struct ir_eval_call wide = *call;
    wide.operands = operands;
    bool ok = ir_eval_create(call, ir_wide_storage(call->op->type->dtype));
    for (int i = 0; ok && i < call->op->operand_count; i++) {
        const struct ir_tensor *x = &call->operands[i];
        ok = ir_tensor_convert(x, ir_wide_storage(x->type.dtype), &operands[i], call->err);
    }
    ok = ok && family(&wide);
    for (int i = 0; i < call->op->operand_count; i++)
        ir_tensor_release(&operands[i]);
    return ok;
}

static bool dispatch(const struct ir_eval_call *call)
{
    // clang-format off
    switch (call->op->opcode) {
    case IR_EVERY_ELEMENTWISE_OP:
        return call->op->opcode == IR_CAST ? eval_cast(call) : ir_eval_elementwise(call);
    case IR_REDUCE_SUM: case IR_REDUCE_MEAN: case IR_REDUCE_MAX: case IR_REDUCE_MIN:
    case IR_REDUCE_PROD:
        return ir_eval_reduce(call);
    case IR_SOFTMAX: case IR_LOG_SOFTMAX: case IR_RMS_NORM: case IR_LAYER_NORM:
        return ir_eval_normalize(call);
    case IR_BATCH_NORM: case IR_GROUP_NORM: case IR_INSTANCE_NORM:
        return widened(call, ir_eval_channel_norm);
    case IR_MAX_POOL: case IR_AVG_POOL: case IR_ARGMAX_POOL:
        return widened(call, ir_eval_pool);
    case IR_LSTM: case IR_GRU: case IR_RNN:
        return widened(call, ir_eval_recurrent);
    case IR_GATHER: case IR_GATHER_ALONG_AXIS: case IR_GATHER_ND:
        return ir_eval_gather(call);
    case IR_SCATTER: case IR_SCATTER_ADD: case IR_SCATTER_ALONG_AXIS: case IR_SCATTER_ND:
        return ir_eval_scatter(call);
    case IR_CONV_TRANSPOSE: case IR_CONV3D_TRANSPOSE:
        return ir_eval_conv_transpose(call);
    case IR_CONV: case IR_CONV3D:    return ir_eval_conv(call);
    case IR_MATMUL: case IR_LINEAR:  return ir_eval_matmul(call);
    case IR_ARGMAX: case IR_ARGMIN:  return widened(call, ir_eval_arg);
    case IR_OUTPUT: case IR_RESHAPE: return view_operand(call);
    case IR_SLICE: case IR_PART:     return ir_eval_slice(call);
    case IR_CONCAT: case IR_JOIN:    return ir_eval_concat(call);
    case IR_ARG_TOP_K:               return widened(call, ir_eval_top_k);
    case IR_CUMSUM:                  return widened(call, ir_eval_cumsum);
    case IR_GRID_SAMPLE:             return widened(call, ir_eval_grid_sample);
    case IR_DEQUANTIZE:              return widened(call, ir_eval_dequantize);
    case IR_PALETTE:                 return widened(call, ir_eval_palette);
    case IR_SPARSE: case IR_NONZEROS: return widened(call, ir_eval_sparse);
    case IR_FIT_PALETTE:             return widened(call, ir_eval_fit_palette);
    case IR_ERROR_FEEDBACK:          return widened(call, ir_eval_error_feedback);
    case IR_NEAREST_ENTRY:           return widened(call, ir_eval_nearest_entry);
    case IR_RESIZE:                  return ir_eval_resize(call);
    case IR_CONST:                   return eval_constant(call);
    case IR_RANGE:                   return eval_range(call);
    case IR_SDPA:                    return ir_eval_sdpa(call);
    case IR_TRANSPOSE:               return ir_eval_transpose(call);
    case IR_TILE:                    return ir_eval_tile(call);
    case IR_PAD:                     return ir_eval_pad(call);
    case IR_PAD_BORDER:              return ir_eval_pad_border(call);
    case IR_STRIDED_SLICE:           return ir_eval_strided_slice(call);
    case IR_PORT_IN:                 return ir_eval_port_in(call);
    case IR_PORT_OUT:                return ir_eval_port_out(call);
    case IR_INPUT: case IR_WEIGHT:   break;
    }
    // clang-format on
    return ir_fail(call->err, "'%s' cannot be evaluated on its own",
                   ir_op_table[call->op->opcode].name);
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

static bool evaluate(struct ir_eval_call call)
{
    static const struct ir_arithmetic reference;
    call.arithmetic = call.arithmetic ? call.arithmetic : &reference;
    *call.out = (struct ir_tensor){0};
    if (call.arithmetic->engine ? dispatch_to_engine(call) : dispatch(&call))
        return true;
    ir_tensor_release(call.out);
    return false;
}

bool ir_eval_op(const struct ir_op *op, const struct ir_tensor *operands,
                const struct ir_arithmetic *arithmetic, struct ir_tensor *out, struct ir_error *err)
{
    return evaluate((struct ir_eval_call){op, operands, arithmetic, out, err, NULL, NULL});
}

bool ir_eval_op_on(struct ir_pool *pool, const struct ir_op *op, const struct ir_tensor *operands,
                   const struct ir_tensor *into, struct ir_error *err)
{
    struct ir_tensor result;
    if (!evaluate((struct ir_eval_call){op, operands, NULL, &result, err, pool, into}))
        return false;
    if (result.data != into->data)
        ir_tensor_read(&result, 0, ir_tensor_count(&result), into->storage, into->data);
    ir_tensor_release(&result);
    return true;
}
