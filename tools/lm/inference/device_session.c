#include "tools/lm/inference/device_session.h"

#include "tools/lm/inference/status.h"

bool lm_lane_open(struct lm_lane *out, const struct anert_device_options *options,
                  struct lm_artifacts *artifacts, const struct lm_plan *plan, struct ir_error *err)
{
    *out = (struct lm_lane){.artifacts = artifacts, .plan = plan};
    struct anert_error why;
    return !anert_device_open(options, &out->device, &why) || lm_fail_because(err, &why);
}

void lm_lane_unload(struct lm_lane *lane)
{
    for (size_t i = 0; i < lane->shared.count; i++)
        anert_buffer_release(lane->shared.items[i].buffer);
    free(lane->shared.items);
    ir_map_fini(&lane->shared_by_name);
    for (int i = 0; i < LM_MAX_BUCKETS; i++)
        anert_model_destroy(lane->steps[i]);
    anert_model_destroy(lane->narrow_head);
    anert_model_destroy(lane->wide_head);
    *lane =
        (struct lm_lane){.device = lane->device, .artifacts = lane->artifacts, .plan = lane->plan};
}

void lm_lane_close(struct lm_lane *lane)
{
    lm_lane_unload(lane);
    anert_device_close(lane->device);
    lane->device = NULL;
}

bool lm_lane_is(const struct lm_lane *lane, const char *backend)
{
    return strcmp(anert_device_get_info(lane->device).backend, backend) == 0;
}

static struct anert_model *load(struct lm_lane *lane, const char *graph, int64_t tokens,
                                struct ir_error *err)
{
    const char *path = lm_artifacts_path(lane->artifacts, graph, tokens);
    struct anert_error why = {"out of memory"};
    struct anert_model *model = NULL;
    enum anert_status status =
        path ? anert_model_load(lane->device, path, NULL, &model, &why) : ANERT_NO_MEMORY;
    if (status == ANERT_INVALID) {
        cache_invalidate(&lane->artifacts->entry);
        ir_error_set(err, "%s; the next run will compile afresh", why.message);
    } else if (status != ANERT_OK) {
        lm_fail_because(err, &why);
    }
    return model;
}

/* The first step to be loaded gives the buffers, and keeps their names. */
static bool take_inputs(struct lm_lane *lane, struct anert_model *step, struct ir_error *err)
{
    const struct anert_tensor *input;
    for (size_t i = 0; (input = anert_model_tensor(step, ANERT_INPUT, i)); i++) {
        struct anert_error why;
        if (strcmp(input->name, "tokens") == 0 || strcmp(input->name, "positions") == 0)
            continue;
        if (!ir_vec_push(&lane->shared, (struct lm_shared_input){input->name, NULL}))
            return ir_fail_memory(err);
        if (anert_model_buffer(step, ANERT_INPUT, input->name,
                               &lane->shared.items[lane->shared.count - 1].buffer, &why))
            return lm_fail_because(err, &why);
    }
    for (size_t i = 0; i < lane->shared.count; i++)
        if (!ir_map_put(&lane->shared_by_name, lane->shared.items[i].name, &lane->shared.items[i]))
            return ir_fail_memory(err);
    return true;
}

static bool bind_inputs(const struct lm_lane *lane, struct anert_model *step, struct ir_error *err)
{
    for (size_t i = 0; i < lane->shared.count; i++) {
        const struct lm_shared_input *input = &lane->shared.items[i];
        struct anert_error why;
        if (anert_model_bind(step, ANERT_INPUT, input->name, input->buffer, &why))
            return lm_fail_because(err, &why);
    }
    return true;
}

struct anert_model *lm_lane_step(struct lm_lane *lane, int bucket, struct ir_error *err)
{
    if (lane->steps[bucket])
        return lane->steps[bucket];
    struct anert_model *step = load(lane, "step", lane->plan->buckets[bucket], err);
    if (step && (lane->shared.count ? bind_inputs(lane, step, err) : take_inputs(lane, step, err)))
        return lane->steps[bucket] = step;
    anert_model_destroy(step);
    return NULL;
}

struct anert_model *lm_lane_head(struct lm_lane *lane, bool wide, struct ir_error *err)
{
    struct anert_model **head = wide ? &lane->wide_head : &lane->narrow_head;
    if (!*head)
        *head = load(lane, "head", wide ? LM_SCORED_TOKENS : 1, err);
    return *head;
}

struct lm_shared_input *lm_lane_input(struct lm_lane *lane, const char *name, struct ir_error *err)
{
    struct lm_shared_input *input = ir_map_get(&lane->shared_by_name, name);
    if (!input)
        ir_error_set(err, "the model has no input '%s'", name);
    return input;
}

bool lm_lane_bind(struct lm_lane *lane, const char *name, struct anert_buffer *buffer,
                  struct ir_error *err)
{
    struct lm_shared_input *input = lm_lane_input(lane, name, err);
    if (!input)
        return false;
    for (int i = 0; i < LM_MAX_BUCKETS; i++) {
        struct anert_model *step = lane->steps[i];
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
