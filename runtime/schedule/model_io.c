/* A model's inputs and outputs, as the caller reaches them: by name. */
#include "ir/support/suggest.h"
#include "runtime/memory/transfer.h"
#include "runtime/schedule/model.h"

static const char *noun(enum anert_side side)
{
    return side == ANERT_INPUT ? "input" : "output";
}

struct rt_model_io *rt_model_find(const struct rt_model *model, enum anert_side side,
                                  const char *name, struct ir_error *err)
{
    if ((unsigned)side > ANERT_OUTPUT) {
        ir_error_set(err, "%d is neither ANERT_INPUT nor ANERT_OUTPUT", (int)side);
        return NULL;
    }
    if (!rt_check_given(name, "the tensor's name", err))
        return NULL;
    const struct rt_side *ios = rt_model_side(model, side);
    struct rt_model_io *io = ir_map_get(&ios->by_name, name);
    if (io)
        return io;
    struct ir_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < ios->count; i++)
        ir_suggest(&suggestion, ios->ios[i].tensor.name);
    if (suggestion.best)
        ir_error_set(err, "%s has no %s '%s'; did you mean '%s'?", model->artifact->path,
                     noun(side), name, suggestion.best);
    else
        ir_error_set(err, "%s has no %s '%s'", model->artifact->path, noun(side), name);
    return NULL;
}

/* An input or output whose buffer the caller may use. */
static struct rt_model_io *find(const struct rt_model *model, enum anert_side side,
                                const char *name, struct ir_error *err)
{
    struct rt_model_io *io = rt_model_find(model, side, name, err);
    if (!io || !io->stream.sink)
        return io;
    ir_error_set(err, "the output '%s' is streamed, and so is not kept", name);
    return NULL;
}

enum anert_status rt_model_exchange(struct rt_model *model, enum anert_side side, const char *name,
                                    enum anert_dtype dtype, const void *data, size_t size_bytes,
                                    struct ir_error *err)
{
    const struct rt_model_io *io = find(model, side, name, err);
    if (!io)
        return ANERT_INVALID;
    enum anert_access access = side == ANERT_INPUT ? ANERT_READ_WRITE : ANERT_READ;
    enum anert_status status =
        rt_buffer_exchange(rt_model_io_buffer(io), access, NULL, dtype, data, size_bytes, err);
    if (status != ANERT_OK)
        ir_error_prefix(err, "%s '%s'", noun(side), name);
    return status;
}

enum anert_status rt_model_buffer(struct rt_model *model, enum anert_side side, const char *name,
                                  struct anert_buffer **out_buffer, struct ir_error *err)
{
    const struct rt_model_io *io = find(model, side, name, err);
    if (!io || !rt_check_given(out_buffer, "the place for the buffer", err))
        return ANERT_INVALID;
    *out_buffer = rt_buffer_hold(rt_model_io_buffer(io));
    return ANERT_OK;
}

/* Whether one of a side's tensors has the buffer in its slot, or will have on the next run. */
static bool occupies(const struct rt_side *side, const struct anert_buffer *buffer)
{
    for (size_t i = 0; i < side->count; i++) {
        if (side->ios[i].slot->buffer == buffer || side->ios[i].spare == buffer)
            return true;
    }
    return false;
}

/* A buffer that is in one slot cannot enter another, or a program might write what it reads. */
static bool enter_slot(const struct rt_model *model, struct rt_model_io *io,
                       struct anert_buffer *buffer)
{
    struct rt_slot *slot = io->slot;
    struct rt_model_io *carried = io->carried;
    if (carried && carried->spare == buffer)
        carried->spare = rt_slot_exchange(slot, buffer);
    else if (rt_form_serves(&buffer->form, &slot->form) && !occupies(&model->inputs, buffer) &&
             !occupies(&model->outputs, buffer))
        anert_buffer_release(rt_slot_exchange(slot, rt_buffer_hold(buffer)));
    return slot->buffer == buffer;
}

static enum anert_status attach(const struct rt_model *model, struct rt_model_io *io,
                                struct anert_buffer *buffer, struct ir_error *err)
{
    struct anert_buffer *replaced = io->outside;
    rt_model_io_take_spare(io);
    bool entered = enter_slot(model, io, buffer);
    if (!entered && !replaced) {
        /* Copies will pass through the slot, and the buffer that it has may be someone else's. */
        struct anert_buffer *own;
        enum anert_status status =
            rt_buffer_create(model->device, &buffer->type, &io->slot->form, &own, err);
        if (status != ANERT_OK)
            return status;
        anert_buffer_release(rt_slot_exchange(io->slot, own));
    }
    io->outside = entered ? NULL : rt_buffer_hold(buffer);
    io->stamp = (struct rt_stamp){0};
    anert_buffer_release(replaced);
    return ANERT_OK;
}

static bool check_type(const struct rt_model_io *io, const struct ir_type *type, const char *other,
                       struct ir_error *err)
{
    const struct ir_type *own = &io->slot->buffer->type;
    return ir_type_equal(own, type) ||
           ir_fail(err, "'%s' is %s, but %s is %s", io->tensor.name, ir_spell_type(own).text, other,
                   ir_spell_type(type).text);
}

enum anert_status rt_model_bind(struct rt_model *model, enum anert_side side, const char *name,
                                struct anert_buffer *buffer, struct ir_error *err)
{
    struct rt_model_io *io = find(model, side, name, err);
    if (!io || !rt_check_given(buffer, "the buffer", err) ||
        !check_type(io, &buffer->type, "the buffer", err))
        return ANERT_INVALID;
    return attach(model, io, buffer, err);
}

/* A carried input trades buffers with its output, so it cannot share one, and gets a copy. */
enum anert_status rt_model_inherit(struct rt_model *model, const struct rt_model *old,
                                   struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->inputs.count; i++) {
        struct rt_model_io *to = &model->inputs.ios[i];
        const struct rt_model_io *from = ir_map_get(&old->inputs.by_name, to->tensor.name);
        struct anert_buffer *own = rt_model_io_buffer(to);
        struct anert_buffer *buffer = from ? rt_model_io_buffer(from) : own;
        if (buffer == own || !ir_type_equal(&buffer->type, &own->type))
            continue;
        /* Nor can an input take a buffer that holds fp16 where its own holds f32. */
        if (to->carried || from->carried || buffer->form.layout.dtype != own->form.layout.dtype)
            status =
                rt_buffer_copy(own, NULL, buffer, NULL, &model->device->info.copied_bytes, err);
        else
            status = attach(model, to, buffer, err);
    }
    return status;
}

static bool check_free(const struct rt_model *model, const struct rt_model_io *to,
                       const struct rt_model_io *from, struct ir_error *err)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        const struct rt_model_io *input = &model->inputs.ios[i];
        if (input->carried && (input == to) != (input->carried == from))
            return ir_fail(err, "'%s' is carried to '%s' already", input->carried->tensor.name,
                           input->tensor.name);
    }
    return true;
}

enum anert_status rt_model_carry(struct rt_model *model, const char *output, const char *input,
                                 struct ir_error *err)
{
    struct rt_model_io *from = find(model, ANERT_OUTPUT, output, err);
    struct rt_model_io *to = from ? find(model, ANERT_INPUT, input, err) : NULL;
    if (!to || !check_type(to, &from->slot->buffer->type, "the output", err) ||
        !check_free(model, to, from, err))
        return ANERT_INVALID;
    to->carried = from;
    return ANERT_OK;
}

enum anert_status rt_model_reset(struct rt_model *model, struct ir_error *err)
{
    enum anert_status status = ANERT_OK;
    for (size_t i = 0; status == ANERT_OK && i < model->inputs.count; i++) {
        const struct rt_model_io *input = &model->inputs.ios[i];
        if (input->tensor.is_state && input->slot)
            status = rt_buffer_clear(rt_model_io_buffer(input), err);
    }
    return status;
}
