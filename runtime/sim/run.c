/* Runs a loaded function through the evaluator, between buffers whose rows are padded. */
#include "ir/eval/engine.h"
#include "runtime/sim/sim.h"

struct run {
    const struct sim_program *program;
    const struct rt_call *call;
    const struct rt_listener *listener;
    bool warned;
};

static bool read_source(void *user, const struct ir_op *op, struct ir_tensor *out,
                        struct ir_error *err)
{
    const struct run *run = user;
    const struct sim_op *info = &run->program->ops[op->id];
    if (op->opcode == IR_WEIGHT) {
        *out = ir_tensor_share(&info->weight);
        return true;
    }
    const struct rt_layout *layout = &run->program->base.layouts[info->port];
    if (!ir_tensor_create(out, op->type, ir_storage_of(layout->dtype), err))
        return false;
    const char *row = run->call->buffers[info->port]->data;
    int64_t length = ir_row_length(op->type), count = ir_type_count(op->type);
    for (int64_t at = 0; at < count; at += length, row += layout->row_stride_bytes)
        memcpy(ir_tensor_address(out, at), row, (size_t)length * ir_dtype_bytes(layout->dtype));
    if (run->program->arithmetic.engine && out->storage == IR_STORE_F16)
        ir_engine_admit(out->data, count);
    return true;
}

static void write_output(const struct run *run, size_t port, const struct ir_tensor *value)
{
    const struct rt_layout *layout = &run->program->base.layouts[port];
    char *row = run->call->buffers[port]->data;
    int64_t length = ir_row_length(&value->type), count = ir_tensor_count(value);
    for (int64_t at = 0; at < count; at += length, row += layout->row_stride_bytes)
        ir_tensor_read(value, at, length, ir_storage_of(layout->dtype), row);
}

static bool show(const struct rt_listener *listener, size_t statement,
                 const struct ir_tensor *value, struct ir_error *err)
{
    struct ir_tensor floats;
    if (!ir_tensor_convert(value, IR_STORE_F32, &floats, err))
        return false;
    listener->observe(listener->user, statement, &value->type, floats.data);
    ir_tensor_release(&floats);
    return true;
}

static void warn(struct run *run, const struct ir_op *op, const char *message)
{
    if (run->listener && run->listener->warn && !run->warned)
        run->listener->warn(run->listener->user, run->program->ops[op->id].statement, message);
    run->warned = true;
}

static bool fall_off_cliff(void *user, const struct ir_op *op, struct ir_tensor *value,
                           struct ir_error *err)
{
    struct run *run = user;
    float cliff = run->program->ops[op->id].cliff;
    if (cliff == 0)
        return true;
    struct ir_tensor fallen;
    if (!ir_tensor_create(&fallen, &value->type, IR_STORE_F16, err))
        return false;
    bool fell = false;
    for (int64_t i = 0, count = ir_tensor_count(value); i < count; i++) {
        double number = ir_tensor_get(value, i);
        fell |= number > cliff;
        ir_storage_store(IR_STORE_F16, fallen.data, i, number > cliff ? 0 : number);
    }
    ir_tensor_release(value);
    *value = fallen;
    struct ir_error warning;
    ir_error_set(&warning, "results above %g fall to 0 on the engine [softplus-range]", cliff);
    if (fell)
        warn(run, op, warning.message);
    return true;
}

static bool observe(void *user, const struct ir_op *op, const struct ir_tensor *operands,
                    const struct ir_tensor *value, struct ir_error *err)
{
    struct run *run = user;
    const struct sim_op *info = &run->program->ops[op->id];
    const struct rt_listener *listener = run->listener;
    if (op->opcode == IR_OUTPUT)
        write_output(run, info->port, value);
    if (!listener || !ir_region_is_program(op->region))
        return true;

    struct ir_error warning;
    const struct ir_arithmetic *arithmetic = &run->program->arithmetic;
    bool on_engine = arithmetic->engine && (!run->program->mixed || op->type->dtype == IR_F16);
    if (on_engine && listener->warn && !run->warned &&
        (sim_find_overflow(op, operands, value, &warning) ||
         (arithmetic->flush_denormals && sim_find_flush(op, operands, &warning))))
        warn(run, op, warning.message);
    return !listener->observe || !info->is_result || show(listener, info->statement, value, err);
}

enum anert_status sim_run(struct rt_device *device, const struct rt_call *call,
                          const struct rt_listener *listener, struct ir_error *err)
{
    (void)device;
    struct run run = {(const struct sim_program *)call->program, call, listener, false};
    struct ir_evaluation evaluation = {
        .arithmetic = run.program->arithmetic,
        .source = read_source,
        .observe = observe,
        .user = &run,
        .alter = fall_off_cliff,
        .mixed = run.program->mixed,
    };
    return ir_eval_graph(run.program->graph, &evaluation, err) ? ANERT_OK : ANERT_INVALID;
}
