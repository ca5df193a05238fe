/* Loading and destroying models. */
#include "runtime/schedule/model.h"

#include "runtime/schedule/swap.h"
#include "runtime/type.h"

#include <stdlib.h>

static const struct anert_model_options default_options;

static bool has_weights(const struct anert_model_options *options)
{
    return options->weights.path || options->weights.count > 0;
}

static bool adjust_target(struct ir_target *target, const struct anert_model_options *options,
                          struct ir_error *err)
{
    for (size_t i = 0; i < options->allow_count; i++) {
        enum ir_rule rule;
        if (!rt_check_given(options->allow ? options->allow[i] : NULL, "a rule to allow", err) ||
            !ir_rule_from_name(options->allow[i], &rule, err))
            return false;
        ir_target_allow(target, rule);
    }
    return !options->target || ir_chip_from_name(options->target, &target->chip, err);
}

static bool bind_first_weights(struct rt_artifact *artifact,
                               const struct anert_model_options *options, struct ir_error *err)
{
    if (options->check_weights && !ir_store_check_digests(artifact->store, err))
        return false;
    if (has_weights(options)) {
        struct ir_store *store = rt_bind_weights(artifact, &options->weights, err);
        if (!store)
            return false;
        ir_store_destroy(artifact->store);
        artifact->store = store;
    }
    return ir_store_check_bound(artifact->store, err) || ir_fail_in(err, "%s", artifact->path);
}

static bool describe_side(struct anert_model *model, const struct ir_manifest_value *values,
                          size_t count, struct rt_side *side, struct ir_error *err)
{
    side->ios = ir_arena_array(&model->arena, count, sizeof *side->ios);
    if (!side->ios)
        return ir_fail_memory(err);
    side->count = count;
    for (size_t i = 0; i < count; i++) {
        struct anert_tensor *tensor = &side->ios[i].tensor;
        tensor->name = values[i].name;
        tensor->type = rt_public_type(&model->artifact.manifest.tensors[values[i].tensor]);
        if (!ir_map_put(&side->by_name, tensor->name, &side->ios[i]))
            return ir_fail_memory(err);
    }
    return true;
}

static enum anert_status create_launches(struct anert_model *model, struct ir_error *err)
{
    const struct rt_artifact *artifact = &model->artifact;
    size_t count = artifact->manifest.program_count;
    model->launches = ir_arena_array(&model->arena, count, sizeof *model->launches);
    bool ok = model->launches != NULL;
    struct ir_map functions = {0};
    mil_for_each_function (function, artifact->mil)
        ok = ok && ir_map_put(&functions, function->name, function);
    enum anert_status status = ok ? ANERT_OK : rt_fail_memory(err);
    for (size_t i = 0; status == ANERT_OK && i < count; i++) {
        const struct ir_manifest_program *described = &artifact->manifest.programs[i];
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

void rt_model_begin(struct anert_model *model)
{
    model->device->clock++;
    for (size_t i = 0; i < model->launch_count; i++) {
        if (model->launches[i].loaded)
            model->launches[i].loaded->last_needed = model->device->clock;
    }
}

/* A back end knows only of the one program that it was asked for. */
static void explain_budget(const struct anert_model *model, size_t failed, struct ir_error *err)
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
                 cause.message, position, anert_model_get_info(model).kernels);
}

enum anert_status rt_model_load_programs(struct anert_model *model, struct ir_error *err)
{
    /* Claim what is loaded already, or making room for one program could evict the next. */
    for (size_t i = 0; i < model->launch_count; i++) {
        if (!model->launches[i].loaded)
            rt_cache_find(model->device, &model->launches[i].revision.key);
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

static enum anert_status build(struct anert_model *model, const struct anert_model_options *options,
                               struct ir_error *err)
{
    const struct ir_manifest *manifest = &model->artifact.manifest;
    if (!adjust_target(&model->artifact.target, options, err) ||
        !bind_first_weights(&model->artifact, options, err) ||
        !describe_side(model, manifest->inputs, manifest->input_count, &model->inputs, err) ||
        !describe_side(model, manifest->outputs, manifest->output_count, &model->outputs, err))
        return ANERT_INVALID;
    enum anert_status status = create_launches(model, err);
    if (status == ANERT_OK)
        status = rt_model_load_programs(model, err);
    return status == ANERT_OK ? rt_model_plan(model, err) : status;
}

/* Loads from the text if there is one, and else from the path. */
static enum anert_status load(struct anert_device *device, const char *path, const char *text,
                              size_t size_bytes, const struct anert_model_options *options,
                              struct anert_model **out_model, struct ir_error *err)
{
    *out_model = NULL;
    options = options ? options : &default_options;
    if (!rt_check_given(device, "the device", err) ||
        !rt_check_given(path, text ? "the name" : "the path", err) ||
        !rt_check_reserved(options->reserved, IR_COUNT_OF(options->reserved), err))
        return ANERT_INVALID;
    struct anert_model *model = calloc(1, sizeof *model);
    if (!model)
        return rt_fail_memory(err);
    model->device = rt_device_hold(device);
    device->clock++;
    struct rt_artifact *artifact = &model->artifact;
    model->context = (struct rt_context){device, artifact, .arena = &model->arena};
    bool read = text ? rt_artifact_from_text(artifact, path, text, size_bytes, err)
                     : rt_artifact_read(artifact, path, has_weights(options), &device->files, err);
    enum anert_status status = read ? build(model, options, err) : ANERT_INVALID;
    if (status == ANERT_OK)
        *out_model = model;
    else
        anert_model_destroy(model);
    return status;
}

enum anert_status anert_model_load(struct anert_device *device, const char *path,
                                   const struct anert_model_options *options,
                                   struct anert_model **out_model, struct anert_error *err)
{
    struct ir_error cause;
    return rt_report(load(device, path, NULL, 0, options, out_model, &cause), &cause, err);
}

enum anert_status anert_model_load_text(struct anert_device *device, const char *name,
                                        const char *text, size_t size_bytes,
                                        const struct anert_model_options *options,
                                        struct anert_model **out_model, struct anert_error *err)
{
    struct ir_error cause;
    *out_model = NULL;
    if (!rt_check_given(text, "the text", &cause))
        return rt_report(ANERT_INVALID, &cause, err);
    return rt_report(load(device, name, text, size_bytes, options, out_model, &cause), &cause, err);
}

struct anert_model_info anert_model_get_info(const struct anert_model *model)
{
    struct anert_model_info info = {.has_manifest = !model->artifact.bare};
    for (size_t i = 0; i < model->launch_count; i++)
        info.host_programs += model->launches[i].source.host;
    info.kernels = model->launch_count - info.host_programs;
    return info;
}

static void release_side(struct rt_side *side)
{
    for (size_t i = 0; i < side->count; i++) {
        anert_buffer_release(side->ios[i].outside);
        anert_buffer_release(side->ios[i].spare);
    }
    ir_map_fini(&side->by_name);
}

void anert_model_destroy(struct anert_model *model)
{
    if (!model)
        return;
    for (size_t i = model->launch_count; i-- > 0;)
        rt_cache_assign(&model->launches[i], NULL);
    rt_cache_trim(model->device);
    release_side(&model->inputs);
    release_side(&model->outputs);
    for (struct rt_slot *slot = model->slots; slot; slot = slot->next)
        anert_buffer_release(slot->buffer);
    free(model->actions.items);
    rt_artifact_fini(&model->artifact);
    ir_arena_fini(&model->arena);
    anert_device_close(model->device);
    free(model);
}
