#include "tools/lm/inference/device.h"

#include "tools/lm/inference/status.h"

bool lm_device_open(struct lm_device *out, const struct anert_device_options *options,
                    struct lm_artifacts *artifacts, const struct lm_plan *plan,
                    struct ir_error *err)
{
    *out = (struct lm_device){.artifacts = artifacts, .plan = plan};
    struct anert_error why;
    return !anert_device_open(options, &out->handle, &why) || lm_fail_because(err, &why);
}

void lm_device_unload(struct lm_device *device)
{
    for (size_t i = 0; i < device->shared.count; i++)
        anert_buffer_release(device->shared.items[i].buffer);
    free(device->shared.items);
    ir_map_fini(&device->shared_by_name);
    for (int i = 0; i < LM_MAX_BUCKETS; i++)
        anert_model_destroy(device->steps[i]);
    anert_model_destroy(device->narrow_head);
    anert_model_destroy(device->wide_head);
    *device = (struct lm_device){
        .handle = device->handle, .artifacts = device->artifacts, .plan = device->plan};
}

void lm_device_close(struct lm_device *device)
{
    lm_device_unload(device);
    anert_device_close(device->handle);
    device->handle = NULL;
}

bool lm_device_is(const struct lm_device *device, const char *backend)
{
    return strcmp(anert_device_get_info(device->handle).backend, backend) == 0;
}

static struct anert_model *load(struct lm_device *device, const char *graph, int64_t tokens,
                                struct ir_error *err)
{
    const char *path = lm_artifacts_path(device->artifacts, graph, tokens);
    struct anert_error why = {"out of memory"};
    struct anert_model *model = NULL;
    enum anert_status status =
        path ? anert_model_load(device->handle, path, NULL, &model, &why) : ANERT_NO_MEMORY;
    if (status == ANERT_INVALID) {
        cache_invalidate(&device->artifacts->entry);
        ir_error_set(err, "%s; the next run will compile afresh", why.message);
    } else if (status != ANERT_OK) {
        lm_fail_because(err, &why);
    }
    return model;
}

/* The first step to be loaded gives the buffers, and keeps their names. */
static bool take_inputs(struct lm_device *device, struct anert_model *step, struct ir_error *err)
{
    const struct anert_tensor *input;
    for (size_t i = 0; (input = anert_model_tensor(step, ANERT_INPUT, i)); i++) {
        struct anert_error why;
        if (strcmp(input->name, "tokens") == 0 || strcmp(input->name, "positions") == 0)
            continue;
        if (!ir_vec_push(&device->shared, (struct lm_shared_input){input->name, NULL}))
            return ir_fail_memory(err);
        if (anert_model_buffer(step, ANERT_INPUT, input->name,
                               &device->shared.items[device->shared.count - 1].buffer, &why))
            return lm_fail_because(err, &why);
    }
    for (size_t i = 0; i < device->shared.count; i++)
        if (!ir_map_put(&device->shared_by_name, device->shared.items[i].name,
                        &device->shared.items[i]))
            return ir_fail_memory(err);
    return true;
}

static bool bind_inputs(const struct lm_device *device, struct anert_model *step,
                        struct ir_error *err)
{
    for (size_t i = 0; i < device->shared.count; i++) {
        const struct lm_shared_input *input = &device->shared.items[i];
        struct anert_error why;
        if (anert_model_bind(step, ANERT_INPUT, input->name, input->buffer, &why))
            return lm_fail_because(err, &why);
    }
    return true;
}

struct anert_model *lm_device_step(struct lm_device *device, int bucket, struct ir_error *err)
{
    if (device->steps[bucket])
        return device->steps[bucket];
    struct anert_model *step = load(device, "step", device->plan->buckets[bucket], err);
    if (step &&
        (device->shared.count ? bind_inputs(device, step, err) : take_inputs(device, step, err)))
        return device->steps[bucket] = step;
    anert_model_destroy(step);
    return NULL;
}

struct anert_model *lm_device_head(struct lm_device *device, bool wide, struct ir_error *err)
{
    struct anert_model **head = wide ? &device->wide_head : &device->narrow_head;
    if (!*head)
        *head = load(device, "head", wide ? LM_SCORED_TOKENS : 1, err);
    return *head;
}

struct lm_shared_input *lm_device_input(struct lm_device *device, const char *name,
                                        struct ir_error *err)
{
    struct lm_shared_input *input = ir_map_get(&device->shared_by_name, name);
    if (!input)
        ir_error_set(err, "the model has no input '%s'", name);
    return input;
}

bool lm_device_bind(struct lm_device *device, const char *name, struct anert_buffer *buffer,
                    struct ir_error *err)
{
    struct lm_shared_input *input = lm_device_input(device, name, err);
    if (!input)
        return false;
    for (int i = 0; i < LM_MAX_BUCKETS; i++) {
        struct anert_model *step = device->steps[i];
        struct anert_error why;
        if (!step)
            continue;
        anert_buffer_release(input->buffer);
        enum anert_status status = anert_model_bind(step, ANERT_INPUT, name, buffer, &why);
        anert_model_buffer(step, ANERT_INPUT, name, &input->buffer, NULL);
        if (status != ANERT_OK)
            return lm_fail_because(err, &why);
    }
    return true;
}
