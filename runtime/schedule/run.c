/* One run of a model: its actions in order, and the traffic with the caller's buffers. */
#include "runtime/memory/transfer.h"
#include "runtime/schedule/model.h"
#include "runtime/schedule/overlap.h"
#include "runtime/type.h"

void rt_model_io_take_spare(struct rt_model_io *output)
{
    if (output->spare)
        anert_buffer_release(rt_slot_exchange(output->slot, output->spare));
    output->spare = NULL;
}

static enum anert_status refresh(struct rt_model *model, struct anert_buffer *to,
                                 struct anert_buffer *from, const struct anert_slice *from_slice,
                                 struct rt_stamp *stamp, struct ir_error *err)
{
    if (to == from || (stamp->to == to->version && stamp->from == from->version))
        return ANERT_OK;
    enum anert_status status =
        rt_buffer_copy(to, NULL, from, from_slice, &model->device->info.copied_bytes, err);
    if (status == ANERT_OK)
        *stamp = (struct rt_stamp){to->version, from->version};
    return status;
}

static enum anert_status fill(const struct rt_model *model, struct rt_action *action,
                              struct ir_error *err)
{
    struct anert_buffer *to = action->to->buffer;
    enum anert_status status = rt_buffer_exchange(
        to, ANERT_READ_WRITE, NULL, rt_public_dtype(to->type.dtype),
        ir_store_entry(model->artifact->store, action->entry), ir_type_bytes(&to->type), err);
    action->stale = status != ANERT_OK;
    return status;
}

static enum anert_status perform(struct rt_model *model, struct rt_action *action,
                                 struct ir_error *err)
{
    switch (action->kind) {
    case RT_ACTION_RUN:
        return rt_launch_run(action->launch, err);
    case RT_ACTION_COPY:
    case RT_ACTION_PART:
        return refresh(model, action->to->buffer, action->from->buffer,
                       action->kind == RT_ACTION_PART ? &action->slice : NULL, &action->stamp, err);
    case RT_ACTION_JOIN:
        return rt_buffer_copy(action->to->buffer, &action->slice, action->from->buffer, NULL,
                              &model->device->info.copied_bytes, err);
    case RT_ACTION_FILL:
        return action->stale ? fill(model, action, err) : ANERT_OK;
    }
    return ANERT_OK;
}

static enum anert_status perform_first(struct rt_model *model, size_t count, struct ir_error *err)
{
    struct rt_overlap overlap = {0};
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < count; i++) {
        struct rt_action *action = &model->actions.items[i];
        if (overlap.launch && rt_overlap_blocks(overlap.launch, action))
            status = rt_overlap_wait(&overlap, status, err);
        if (status != ANERT_OK)
            break;
        if (i + 1 < count && rt_overlap_pays(action, action + 1))
            status = rt_overlap_start(&overlap, action->launch, err);
        else
            status = perform(model, action, err);
    }
    return rt_overlap_wait(&overlap, status, err);
}

static bool check_unmapped(const struct rt_side *side, struct ir_error *err)
{
    for (size_t i = 0; i < side->count; i++) {
        const struct rt_model_io *io = &side->ios[i];
        if (rt_model_io_buffer(io)->mapped || io->slot->buffer->mapped ||
            (io->spare && io->spare->mapped))
            return ir_fail(err, "the buffer of '%s' is mapped; unmap it before the run",
                           io->tensor.name);
    }
    return true;
}

static enum anert_status take_inputs(struct rt_model *model, struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->inputs.count; i++) {
        struct rt_model_io *input = &model->inputs.ios[i];
        if (input->carried)
            rt_model_io_take_spare(input->carried);
        if (input->outside)
            status = refresh(model, input->slot->buffer, input->outside, NULL, &input->stamp, err);
    }
    return status;
}

/* Where it can, the input takes the output's buffer, and its own becomes the next output's. A port
 * cannot be read and written at once, so the state goes back and forth between the two. */
static enum anert_status carry(struct rt_model *model, struct rt_model_io *input,
                               struct ir_error *err)
{
    struct rt_model_io *output = input->carried;
    struct anert_buffer *result = output->slot->buffer;
    if (!input->outside && !output->outside && rt_form_serves(&result->form, &input->slot->form) &&
        rt_form_serves(&input->slot->buffer->form, &output->slot->form)) {
        output->spare = rt_slot_exchange(input->slot, rt_buffer_hold(result));
        return ANERT_OK;
    }
    return refresh(model, rt_model_io_buffer(input), result, NULL, &(struct rt_stamp){0}, err);
}

static enum anert_status deliver_outputs(struct rt_model *model, struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->outputs.count; i++) {
        struct rt_model_io *output = &model->outputs.ios[i];
        if (output->outside)
            status =
                refresh(model, output->outside, output->slot->buffer, NULL, &output->stamp, err);
    }
    return status;
}

static enum anert_status carry_outputs(struct rt_model *model, struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->inputs.count; i++) {
        if (model->inputs.ios[i].carried)
            status = carry(model, &model->inputs.ios[i], err);
    }
    return status;
}

static enum anert_status run_first(struct rt_model *model, size_t count, struct ir_error *err)
{
    if (!check_unmapped(&model->inputs, err) || !check_unmapped(&model->outputs, err))
        return ANERT_INVALID;
    model->device->clock++;
    rt_model_claim_programs(model);
    model->context.warned = false;
    enum anert_status status = rt_model_load_programs(model, err);
    if (status == ANERT_OK)
        status = take_inputs(model, err);
    if (status == ANERT_OK)
        status = perform_first(model, count, err);
    return status == ANERT_OK ? deliver_outputs(model, err) : status;
}

enum anert_status rt_model_run(struct rt_model *model, struct ir_error *err)
{
    enum anert_status status = run_first(model, model->actions.count, err);
    return status == ANERT_OK ? carry_outputs(model, err) : status;
}

enum anert_status rt_model_run_until(struct rt_model *model, const char *output,
                                     struct ir_error *err)
{
    const struct rt_model_io *io = rt_model_find(model, ANERT_OUTPUT, output, err);
    if (!io)
        return ANERT_INVALID;
    size_t count = model->actions.count;
    while (count > 0 && !rt_action_writes(&model->actions.items[count - 1], io->slot))
        count--;
    return run_first(model, count, err);
}
