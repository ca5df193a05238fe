/* Decides where each tensor lives, and so which copies a run must make.
 *
 * A tensor's home is the slot that its value first lands in. That is in the form of a port that
 * reads it wherever this loses nothing, so a caller writes straight into the port, and one
 * program's output is the next one's input. A port that wants another form gets a copy. */
#include "runtime/schedule/model.h"

#include "ir/mil/tree.h"

#include <stdlib.h>

struct tensor_plan {
    const struct ir_type *type;
    struct rt_form wanted; /* By the reading port that suits best; no rows if there is none. */
    bool needs_own_dtype;  /* Its readers would not all be content with the wanted one. */
    bool reaches_kernel;
    bool spoken_for; /* Its home is the caller's input or output, or holds a static value. */
    struct rt_slot *home, *copy;
};

struct planner {
    struct rt_model *model;
    const struct ir_manifest *manifest;
    struct tensor_plan *tensors;
    enum anert_status status; /* After a failure, nothing more is made. */
    struct ir_error *err;
};

static struct rt_form port_form(const struct rt_launch *launch, size_t index)
{
    const struct ir_manifest_program *program = launch->described;
    const struct ir_manifest_port *port = index < program->input_count
                                              ? &program->inputs[index]
                                              : &program->outputs[index - program->input_count];
    const struct rt_processor *processor = launch->processor;
    return (struct rt_form){launch->layouts[index], port->width,
                            processor->backend->buffer_create ? processor : NULL};
}

static bool is_lossless(const struct tensor_plan *tensor, const struct rt_form *form)
{
    enum ir_dtype dtype = tensor->type->dtype;
    return form->layout.dtype == dtype || (form->layout.dtype == IR_F32 && dtype == IR_F16);
}

/* For a tensor that no port has a claim on. The fp32 reference must not round it on the way. */
static struct rt_form plain_form(const struct planner *p, const struct ir_type *type)
{
    bool widens = type->dtype == IR_F16 && p->model->device->options.exact;
    return (struct rt_form){rt_layout_of(type, widens ? IR_F32 : type->dtype, 1),
                            ir_row_length(type), NULL};
}

/* Losing nothing counts most; after that, a device's buffer can also serve the host. */
static int merit(const struct tensor_plan *tensor, const struct rt_form *form)
{
    if (form->row_length == 0)
        return -1;
    return 2 * is_lossless(tensor, form) + (form->owner != NULL);
}

/* A function of Core ML computes in several types, so there it takes a cast. */
static bool is_read_as_f16(const struct rt_launch *launch, size_t input)
{
    if (launch->source.host || !launch->source.mixed)
        return !launch->source.host;
    const struct mil_block *body = &launch->source.function->body;
    mil_for_each_statement (statement, body) {
        if (statement->opcode == MIL_CAST && statement->result_count &&
            statement->results[0].type->scalar == IR_STORE_F16 &&
            mil_operand(statement, "x") == body->inputs[input].var)
            return true;
    }
    return false;
}

static void survey_ports(struct planner *p, const struct rt_launch *launch)
{
    for (size_t i = 0; i < launch->described->input_count; i++) {
        struct tensor_plan *tensor = &p->tensors[launch->described->inputs[i].tensor];
        struct rt_form form = port_form(launch, i);
        if (tensor->wanted.row_length && tensor->wanted.layout.dtype != form.layout.dtype)
            tensor->needs_own_dtype = true;
        if (merit(tensor, &form) >= merit(tensor, &tensor->wanted))
            tensor->wanted = form;
        tensor->reaches_kernel |= is_read_as_f16(launch, i);
    }
}

/* Backwards, so that what holds of a join or a part is known before its operands are met. */
static void survey_readers(struct planner *p)
{
    const struct ir_manifest *manifest = p->manifest;
    for (size_t i = 0; i < manifest->tensor_count; i++)
        p->tensors[i].type = &manifest->tensors[i];
    for (size_t i = 0; i < manifest->output_count; i++)
        p->tensors[manifest->outputs[i].tensor].needs_own_dtype = true;
    for (size_t i = manifest->step_count; i-- > 0;) {
        const struct ir_manifest_step *step = &manifest->steps[i];
        if (step->kind == IR_STEP_RUN)
            survey_ports(p, &p->model->launches[step->program]);
        for (size_t j = 0; j < step->operand_count; j++) {
            struct tensor_plan *operand = &p->tensors[step->operands[j]];
            operand->needs_own_dtype = true;
            operand->reaches_kernel |= p->tensors[step->result].reaches_kernel;
        }
    }
}

static struct rt_slot *add_slot(struct planner *p, const struct ir_type *type, struct rt_form form)
{
    if (p->status != ANERT_OK)
        return NULL;
    struct rt_slot *slot = ir_arena_alloc(&p->model->arena, sizeof *slot);
    p->status = slot ? rt_buffer_create(p->model->device, type, &form, &slot->buffer, p->err)
                     : rt_fail_memory(p->err);
    if (p->status != ANERT_OK)
        return NULL;
    slot->form = form;
    slot->next = p->model->slots;
    return p->model->slots = slot;
}

static void add_action(struct planner *p, struct rt_action action)
{
    if (p->status == ANERT_OK && !ir_vec_push(&p->model->actions, action))
        p->status = rt_fail_memory(p->err);
}

static void add_copy(struct planner *p, struct rt_slot *to, struct rt_slot *from)
{
    add_action(p, (struct rt_action){.kind = RT_ACTION_COPY, .to = to, .from = from});
}

/* For a tensor that the runtime or the caller writes, and so can write in any form. */
static struct rt_slot *add_home(struct planner *p, struct tensor_plan *tensor)
{
    bool suits = tensor->wanted.row_length &&
                 (!tensor->needs_own_dtype || is_lossless(tensor, &tensor->wanted));
    tensor->home = add_slot(p, tensor->type, suits ? tensor->wanted : plain_form(p, tensor->type));
    return tensor->home;
}

static struct rt_slot *slot_for_reading(struct planner *p, struct tensor_plan *tensor,
                                        struct rt_form form)
{
    if (rt_form_serves(&tensor->home->form, &form))
        return tensor->home;
    if (!tensor->copy || !rt_form_serves(&tensor->copy->form, &form)) {
        tensor->copy = add_slot(p, tensor->type, form);
        add_copy(p, tensor->copy, tensor->home);
    }
    return tensor->copy;
}

static void plan_result(struct planner *p, struct rt_launch *launch, size_t port,
                        struct tensor_plan *tensor)
{
    struct rt_form form = port_form(launch, port);
    if (tensor->wanted.row_length && rt_form_serves(&tensor->wanted, &form))
        form = tensor->wanted;
    launch->slots[port] = add_slot(p, tensor->type, form);
    /* Conversion between floats can be left to each reader. Any other changes the value. */
    enum ir_dtype dtype = tensor->type->dtype;
    if (form.layout.dtype == dtype ||
        (ir_dtype_is_float(form.layout.dtype) && ir_dtype_is_float(dtype))) {
        tensor->home = launch->slots[port];
    } else {
        tensor->needs_own_dtype = true;
        add_copy(p, add_home(p, tensor), launch->slots[port]);
    }
}

static void plan_run(struct planner *p, struct rt_launch *launch)
{
    const struct ir_manifest_program *program = launch->described;
    for (size_t i = 0; i < program->input_count; i++)
        launch->slots[i] =
            slot_for_reading(p, &p->tensors[program->inputs[i].tensor], port_form(launch, i));
    add_action(p, (struct rt_action){.kind = RT_ACTION_RUN, .launch = launch});
    for (size_t i = 0; i < program->output_count; i++)
        plan_result(p, launch, program->input_count + i, &p->tensors[program->outputs[i].tensor]);
}

static void plan_glue(struct planner *p, const struct ir_manifest_step *step)
{
    struct tensor_plan *result = &p->tensors[step->result];
    bool joins = step->kind == IR_STEP_JOIN;
    struct rt_action action = {
        .kind = joins ? RT_ACTION_JOIN : RT_ACTION_PART,
        .to = add_home(p, result),
        .slice = {.axis = (int)step->axis, .start = joins ? 0 : step->start}};
    for (size_t i = 0; i < step->operand_count; i++) {
        const struct tensor_plan *operand = &p->tensors[step->operands[i]];
        action.from = operand->home;
        action.slice.count = (joins ? operand : result)->type->dims[step->axis];
        add_action(p, action);
        action.slice.start += action.slice.count;
    }
}

static void plan_step(struct planner *p, const struct ir_manifest_step *step)
{
    switch (step->kind) {
    case IR_STEP_RUN:
        plan_run(p, &p->model->launches[step->program]);
        break;
    case IR_STEP_JOIN:
    case IR_STEP_PART:
        plan_glue(p, step);
        break;
    case IR_STEP_LOAD:
        p->tensors[step->result].spoken_for = true;
        add_action(p, (struct rt_action){.kind = RT_ACTION_FILL,
                                         .to = add_home(p, &p->tensors[step->result]),
                                         .entry = step->entry,
                                         .stale = true});
        break;
    }
}

static void plan_input(struct planner *p, struct rt_model_io *input, struct tensor_plan *tensor)
{
    input->slot = add_home(p, tensor);
    input->tensor.needs_f16_range = tensor->type->dtype == IR_F16 || tensor->reaches_kernel;
    tensor->spoken_for = true;
}

static void plan_output(struct planner *p, struct rt_model_io *output, struct tensor_plan *tensor)
{
    output->slot = tensor->home;
    if (tensor->spoken_for) {
        output->slot = add_slot(p, tensor->type, plain_form(p, tensor->type));
        add_copy(p, output->slot, tensor->home);
    }
    tensor->spoken_for = true;
}

static bool has_slot(const struct rt_launch *launch, size_t first, size_t end,
                     const struct rt_slot *slot)
{
    while (first < end && launch->slots[first] != slot)
        first++;
    return first < end;
}

bool rt_action_reads(const struct rt_action *action, const struct rt_slot *slot)
{
    const struct rt_launch *launch = action->launch;
    return launch ? has_slot(launch, 0, launch->source.input_count, slot) : action->from == slot;
}

bool rt_action_writes(const struct rt_action *action, const struct rt_slot *slot)
{
    const struct rt_launch *launch = action->launch;
    return launch ? has_slot(launch, launch->source.input_count, rt_launch_port_count(launch), slot)
                  : action->to == slot;
}

enum anert_status rt_model_plan(struct rt_model *model, struct ir_error *err)
{
    const struct ir_manifest *manifest = model->artifact->manifest;
    struct planner p = {.model = model, .manifest = manifest, .err = err};
    p.tensors = calloc(manifest->tensor_count + 1, sizeof *p.tensors);
    if (!p.tensors)
        return rt_fail_memory(err);
    survey_readers(&p);
    for (size_t i = 0; i < manifest->input_count; i++)
        plan_input(&p, &model->inputs.ios[i], &p.tensors[manifest->inputs[i].tensor]);
    for (size_t i = 0; p.status == ANERT_OK && i < manifest->step_count; i++)
        plan_step(&p, &manifest->steps[i]);
    for (size_t i = 0; p.status == ANERT_OK && i < manifest->output_count; i++)
        plan_output(&p, &model->outputs.ios[i], &p.tensors[manifest->outputs[i].tensor]);
    free(p.tensors);
    return p.status;
}
