/* Building a model at one size: its signature, its launches and their programs. */
#include "runtime/schedule/model.h"

#include "runtime/type.h"

#include <stdlib.h>

static bool describe_side(struct rt_model *model, const struct ir_manifest_value *values,
                          size_t count, struct rt_side *side, struct ir_error *err)
{
    side->ios = ir_arena_array(&model->arena, count, sizeof *side->ios);
    if (!side->ios)
        return ir_fail_memory(err);
    side->count = count;
    for (size_t i = 0; i < count; i++) {
        struct anert_tensor *tensor = &side->ios[i].tensor;
        tensor->name = values[i].name;
        tensor->type = rt_public_type(&model->artifact->manifest->tensors[values[i].tensor]);
        if (!ir_map_put(&side->by_name, tensor->name, &side->ios[i]))
            return ir_fail_memory(err);
    }
    return true;
}

bool rt_model_init(struct rt_model *model, struct anert_device *device,
                   struct rt_artifact *artifact, struct ir_error *err)
{
    *model = (struct rt_model){.device = device,
                               .artifact = artifact,
                               .context = {device, .artifact = artifact, .arena = &model->arena}};
    const struct ir_manifest *manifest = artifact->manifest;
    if (!describe_side(model, manifest->inputs, manifest->input_count, &model->inputs, err) ||
        !describe_side(model, manifest->outputs, manifest->output_count, &model->outputs, err))
        return false;
    for (size_t i = 0; i < manifest->input_count; i++) {
        if (!manifest->inputs[i].state)
            continue;
        struct rt_model_io *input = &model->inputs.ios[i];
        input->carried = ir_map_get(&model->outputs.by_name, input->tensor.name);
        input->tensor.is_state = input->carried->tensor.is_state = true;
    }
    return true;
}

static enum anert_status create_launches(struct rt_model *model, struct ir_error *err)
{
    const struct rt_artifact *artifact = model->artifact;
    size_t count = artifact->manifest->program_count;
    model->launches = ir_arena_array(&model->arena, count, sizeof *model->launches);
    bool ok = model->launches != NULL;
    struct ir_map functions = {0};
    mil_for_each_function (function, artifact->mil)
        ok = ok && ir_map_put(&functions, function->name, function);
    enum anert_status status = ok ? ANERT_OK : rt_fail_memory(err);
    for (size_t i = 0; status == ANERT_OK && i < count; i++) {
        const struct ir_manifest_program *described = &artifact->manifest->programs[i];
        struct mil_function *function = ir_map_get(&functions, described->function);
        if (function)
            status = rt_launch_init(&model->launches[model->launch_count++], &model->context,
                                    described, function, err);
        else
            status = rt_fail(err, ANERT_INVALID, "%s: the manifest's function '%s' is not there",
                             artifact->path, described->function);
    }
    ir_map_fini(&functions);
    return status;
}

void rt_model_claim_programs(struct rt_model *model)
{
    for (size_t i = 0; i < model->launch_count; i++) {
        if (model->launches[i].loaded)
            model->launches[i].loaded->last_needed = model->device->clock;
    }
}

/* A back end knows only of the one program that it was asked for. */
static void explain_budget(const struct rt_model *model, size_t failed, struct ir_error *err)
{
    size_t position = 0;
    for (size_t i = 0; i <= failed; i++)
        position += !model->launches[i].source.host;
    if (position == 1)
        return;
    struct ir_error cause = *err;
    ir_error_set(err,
                 "%s\nnote: that is kernel %zu of this model's %zu; merge kernels, or compile with "
                 "--weight-inputs, so that those of one shape share a program",
                 cause.message, position, rt_model_info(model).kernels);
}

enum anert_status rt_model_load_programs(struct rt_model *model, struct ir_error *err)
{
    /* Claim what is loaded already, or making room for one program could evict the next. */
    for (size_t i = 0; i < model->launch_count; i++) {
        if (!model->launches[i].loaded)
            rt_cache_find(&model->launches[i], &model->launches[i].revision);
    }
    for (size_t i = 0; i < model->launch_count; i++) {
        struct rt_launch *launch = &model->launches[i];
        if (launch->loaded)
            continue;
        struct rt_loaded *loaded;
        enum anert_status status = rt_cache_load(launch, &launch->revision, &loaded, err);
        if (status == ANERT_COMPILE_BUDGET || status == ANERT_PROGRAM_BUDGET)
            explain_budget(model, i, err);
        if (status != ANERT_OK)
            return status;
        rt_cache_assign(launch, loaded);
    }
    return ANERT_OK;
}

enum anert_status rt_model_build(struct rt_model *model, struct rt_processor *engine,
                                 struct ir_error *err)
{
    model->device->clock++;
    model->context.engine = engine;
    enum anert_status status = create_launches(model, err);
    if (status == ANERT_OK)
        status = rt_model_load_programs(model, err);
    return status == ANERT_OK ? rt_model_plan(model, err) : status;
}

struct anert_model_info rt_model_info(const struct rt_model *model)
{
    const struct rt_processor *engine = model->context.engine;
    struct anert_model_info info = {.has_manifest = !model->artifact->bare,
                                    .backend = engine->backend->name,
                                    .route = engine->device->route,
                                    .description = engine->device->description};
    for (size_t i = 0; i < model->launch_count; i++) {
        const struct rt_launch *launch = &model->launches[i];
        info.host_programs += launch->source.host;
        info.engine_ops += launch->placement.engine_ops;
        info.cpu_ops += launch->placement.cpu_ops;
        info.unplaced_ops += launch->placement.unplaced_ops;
    }
    info.kernels = model->launch_count - info.host_programs;
    return info;
}

static void release_side(struct rt_side *side)
{
    for (size_t i = 0; i < side->count; i++) {
        struct rt_model_io *io = &side->ios[i];
        anert_buffer_release(io->outside);
        anert_buffer_release(io->spare);
        io->outside = io->spare = NULL;
        io->slot = NULL;
    }
}

void rt_model_unbuild(struct rt_model *model)
{
    if (!model->context.engine)
        return;
    while (model->launch_count > 0)
        rt_cache_assign(&model->launches[--model->launch_count], NULL);
    rt_cache_trim(model->device);
    release_side(&model->inputs);
    release_side(&model->outputs);
    for (; model->slots; model->slots = model->slots->next)
        anert_buffer_release(model->slots->buffer);
    model->actions.count = 0;
    model->context.engine = NULL;
}

void rt_model_fini(struct rt_model *model)
{
    rt_model_unbuild(model);
    ir_map_fini(&model->inputs.by_name);
    ir_map_fini(&model->outputs.by_name);
    free(model->actions.items);
    ir_arena_fini(&model->arena);
}
