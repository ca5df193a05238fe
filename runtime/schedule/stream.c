/* Outputs that go to a sink and are not kept. Host programs run one at a time, and each calls its
 * sinks before it ends, so the streamed outputs of different programs can lie in one buffer. */
#include "runtime/schedule/model.h"

/* The host program that writes an output, if the output is all that uses the result. */
static struct rt_launch *find_writer(const struct rt_model *model, const struct rt_model_io *output)
{
    struct rt_launch *writer = NULL;
    for (size_t i = 0; i < model->actions.count; i++) {
        const struct rt_action *action = &model->actions.items[i];
        if (rt_action_reads(action, output->slot))
            return NULL;
        if (rt_action_writes(action, output->slot))
            writer = action->launch;
    }
    return writer && writer->source.host ? writer : NULL;
}

static bool is_spoken_for(const struct rt_model *model, const struct rt_model_io *output)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        if (model->inputs.ios[i].carried == output)
            return true;
    }
    return output->stream.sink || output->outside;
}

static bool streams_from(const struct rt_launch *launch, const struct anert_buffer *buffer)
{
    const struct rt_stream *stream = launch->streams;
    while (stream && stream->slot->buffer != buffer)
        stream = stream->next;
    return stream != NULL;
}

/* Held for the caller: another program's buffer if one will do, or else a new one, since the
 * output's present buffer may be someone else's too. */
static enum anert_status take_buffer(const struct rt_side *outputs, const struct rt_launch *writer,
                                     const struct rt_slot *slot, struct anert_buffer **out_buffer,
                                     struct ir_error *err)
{
    for (size_t i = 0; i < outputs->count; i++) {
        struct anert_buffer *buffer = outputs->ios[i].slot->buffer;
        if (outputs->ios[i].stream.sink && ir_type_equal(&buffer->type, &slot->buffer->type) &&
            rt_form_serves(&buffer->form, &slot->form) && !streams_from(writer, buffer)) {
            *out_buffer = rt_buffer_hold(buffer);
            return ANERT_OK;
        }
    }
    return rt_buffer_create(writer->context->device, &slot->buffer->type, &slot->form, out_buffer,
                            err);
}

enum anert_status rt_model_stream(struct rt_model *model, const char *name, anert_sink *sink,
                                  void *user, struct ir_error *err)
{
    struct rt_model_io *output = rt_model_find(model, ANERT_OUTPUT, name, err);
    if (!output)
        return ANERT_INVALID;
    if (!sink)
        return rt_fail(err, ANERT_INVALID, "'%s' needs a sink to be streamed to", name);
    if (is_spoken_for(model, output))
        return rt_fail(err, ANERT_INVALID, "'%s' is streamed, bound or carried already", name);
    struct rt_launch *writer = find_writer(model, output);
    if (!writer)
        return rt_fail(err, ANERT_INVALID,
                       "cannot stream '%s': it must come from a host block, and nothing else may "
                       "read it",
                       name);
    struct anert_buffer *buffer;
    enum anert_status status = take_buffer(&model->outputs, writer, output->slot, &buffer, err);
    if (status != ANERT_OK)
        return status;
    anert_buffer_release(rt_slot_exchange(output->slot, buffer));
    output->stream = (struct rt_stream){writer->streams, output->slot, sink, user};
    writer->streams = &output->stream;
    return ANERT_OK;
}
