/* A model's inputs and outputs, as the caller reaches them: by name. */
#include "ir/support/suggest.h"
#include "runtime/memory/transfer.h"
#include "runtime/schedule/model.h"

static const struct rt_side *side_of(const struct anert_model *model, enum anert_side side)
{
    return side == ANERT_INPUT ? &model->inputs : &model->outputs;
}

size_t anert_model_count(const struct anert_model *model, enum anert_side side)
{
    return side_of(model, side)->count;
}

const struct anert_tensor *anert_model_tensor(const struct anert_model *model, enum anert_side side,
                                              size_t index)
{
    return index < side_of(model, side)->count ? &side_of(model, side)->terminals[index].tensor
                                               : NULL;
}

static const char *noun(enum anert_side side)
{
    return side == ANERT_INPUT ? "input" : "output";
}

struct rt_terminal *rt_model_find(const struct anert_model *model, enum anert_side side,
                                  const char *name, struct ir_error *err)
{
    if (!rt_check_given(model, "the model", err) || !rt_check_given(name, "the tensor's name", err))
        return NULL;
    const struct rt_side *terminals = side_of(model, side);
    struct rt_terminal *terminal = ir_map_get(&terminals->by_name, name);
    if (terminal)
        return terminal;
    struct ir_suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < terminals->count; i++)
        ir_suggest(&suggestion, terminals->terminals[i].tensor.name);
    if (suggestion.best)
        ir_error_set(err, "%s has no %s '%s'; did you mean '%s'?", model->artifact.path, noun(side),
                     name, suggestion.best);
    else
        ir_error_set(err, "%s has no %s '%s'", model->artifact.path, noun(side), name);
    return NULL;
}

/* A terminal whose buffer the caller may use. */
static struct rt_terminal *find(const struct anert_model *model, enum anert_side side,
                                const char *name, struct ir_error *err)
{
    struct rt_terminal *terminal = rt_model_find(model, side, name, err);
    if (!terminal || !terminal->sink)
        return terminal;
    ir_error_set(err, "the output '%s' is streamed, and so is not kept", name);
    return NULL;
}

enum anert_status anert_model_write(struct anert_model *model, const char *input,
                                    enum anert_dtype dtype, const void *data, size_t size_bytes,
                                    struct anert_error *err)
{
    struct ir_error cause;
    const struct rt_terminal *terminal = find(model, ANERT_INPUT, input, &cause);
    if (!terminal)
        return rt_report(ANERT_INVALID, &cause, err);
    enum anert_status status =
        rt_buffer_write(rt_terminal_buffer(terminal), NULL, dtype, data, size_bytes, &cause);
    if (status != ANERT_OK)
        ir_error_prefix(&cause, "input '%s'", input);
    return rt_report(status, &cause, err);
}

enum anert_status anert_model_read(struct anert_model *model, const char *output,
                                   enum anert_dtype dtype, void *data, size_t size_bytes,
                                   struct anert_error *err)
{
    struct ir_error cause;
    const struct rt_terminal *terminal = find(model, ANERT_OUTPUT, output, &cause);
    if (!terminal)
        return rt_report(ANERT_INVALID, &cause, err);
    enum anert_status status =
        rt_buffer_read(rt_terminal_buffer(terminal), NULL, dtype, data, size_bytes, &cause);
    if (status != ANERT_OK)
        ir_error_prefix(&cause, "output '%s'", output);
    return rt_report(status, &cause, err);
}

enum anert_status anert_model_buffer(struct anert_model *model, enum anert_side side,
                                     const char *name, struct anert_buffer **out_buffer,
                                     struct anert_error *err)
{
    struct ir_error cause;
    const struct rt_terminal *terminal = find(model, side, name, &cause);
    *out_buffer = terminal ? rt_buffer_hold(rt_terminal_buffer(terminal)) : NULL;
    return rt_report(rt_invalid_unless(terminal), &cause, err);
}

/* Whether a terminal has the buffer in its slot, or will have on the next run. */
static bool occupies(const struct rt_side *side, const struct anert_buffer *buffer)
{
    for (size_t i = 0; i < side->count; i++) {
        if (side->terminals[i].slot->buffer == buffer || side->terminals[i].spare == buffer)
            return true;
    }
    return false;
}

/* A buffer that is in one slot cannot enter another, or a program might write what it reads. */
static bool enter_slot(const struct anert_model *model, struct rt_terminal *terminal,
                       struct anert_buffer *buffer)
{
    struct rt_slot *slot = terminal->slot;
    struct rt_terminal *carried = terminal->carried;
    if (carried && carried->spare == buffer)
        carried->spare = rt_slot_exchange(slot, buffer);
    else if (rt_form_serves(&buffer->form, &slot->form) && !occupies(&model->inputs, buffer) &&
             !occupies(&model->outputs, buffer))
        anert_buffer_release(rt_slot_exchange(slot, rt_buffer_hold(buffer)));
    return slot->buffer == buffer;
}

static enum anert_status attach(const struct anert_model *model, struct rt_terminal *terminal,
                                struct anert_buffer *buffer, struct ir_error *err)
{
    struct anert_buffer *replaced = terminal->outside;
    rt_terminal_take_spare(terminal);
    bool entered = enter_slot(model, terminal, buffer);
    if (!entered && !replaced) {
        /* Copies will pass through the slot, and the buffer that it has may be someone else's. */
        struct anert_buffer *own;
        enum anert_status status =
            rt_buffer_create(&buffer->type, &terminal->slot->form, &own, err);
        if (status != ANERT_OK)
            return status;
        anert_buffer_release(rt_slot_exchange(terminal->slot, own));
    }
    terminal->outside = entered ? NULL : rt_buffer_hold(buffer);
    terminal->stamp = (struct rt_stamp){0};
    anert_buffer_release(replaced);
    return ANERT_OK;
}

static bool check_type(const struct rt_terminal *terminal, const struct ir_type *type,
                       const char *other, struct ir_error *err)
{
    const struct ir_type *own = &terminal->slot->buffer->type;
    return ir_type_equal(own, type) ||
           ir_fail(err, "'%s' is %s, but %s is %s", terminal->tensor.name, ir_spell_type(own).text,
                   other, ir_spell_type(type).text);
}

enum anert_status anert_model_bind(struct anert_model *model, enum anert_side side,
                                   const char *name, struct anert_buffer *buffer,
                                   struct anert_error *err)
{
    struct ir_error cause;
    struct rt_terminal *terminal = find(model, side, name, &cause);
    if (!terminal || !rt_check_given(buffer, "the buffer", &cause) ||
        !check_type(terminal, &buffer->type, "the buffer", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    return rt_report(attach(model, terminal, buffer, &cause), &cause, err);
}

static bool check_free(const struct anert_model *model, const struct rt_terminal *to,
                       const struct rt_terminal *from, struct ir_error *err)
{
    for (size_t i = 0; i < model->inputs.count; i++) {
        const struct rt_terminal *input = &model->inputs.terminals[i];
        if (input->carried && (input == to) != (input->carried == from))
            return ir_fail(err, "'%s' is carried to '%s' already", input->carried->tensor.name,
                           input->tensor.name);
    }
    return true;
}

enum anert_status anert_model_carry(struct anert_model *model, const char *output,
                                    const char *input, struct anert_error *err)
{
    struct ir_error cause;
    struct rt_terminal *from = find(model, ANERT_OUTPUT, output, &cause);
    struct rt_terminal *to = from ? find(model, ANERT_INPUT, input, &cause) : NULL;
    if (!to || !check_type(to, &from->slot->buffer->type, "the output", &cause) ||
        !check_free(model, to, from, &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    to->carried = from;
    return ANERT_OK;
}
