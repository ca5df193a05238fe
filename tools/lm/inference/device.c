#include "tools/lm/inference/device.h"

#include "ir/support/text.h"
#include "tools/lm/model/status.h"

#include <stdlib.h>

bool lm_device_open(struct lm_device *out, const struct anert_device_options *options,
                    struct lm_artifacts *artifacts, struct ir_error *err)
{
    *out = (struct lm_device){.artifacts = artifacts};
    struct anert_error why;
    if (anert_device_open(options, &out->handle, &why))
        return lm_fail_because(err, &why);
    out->processor = lm_device_is(out, "cpu") ? LM_CPU : LM_ENGINE;
    return true;
}

void lm_device_unload(struct lm_device *device)
{
    anert_model_destroy(device->step);
    anert_model_destroy(device->head);
    device->step = device->head = NULL;
    device->tier = NULL;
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

/* A file that the runtime refuses has been damaged in the cache. */
static bool check(struct lm_device *device, enum anert_status status, const struct anert_error *why,
                  struct ir_error *err)
{
    if (status != ANERT_INVALID)
        return status == ANERT_OK || lm_fail_because(err, why);
    cache_invalidate(&device->artifacts->entry);
    return ir_fail(err, "%s; the next run will compile afresh", why->message);
}

/* At the size that `shape` fits, so that no other size's programs are loaded. */
static bool load(struct lm_device *device, const char *path, struct anert_shape shape,
                 struct anert_model **out, struct ir_error *err)
{
    struct anert_model_options options = {.shapes = &shape, .shape_count = 1};
    struct anert_error why;
    return path ? check(device, anert_model_load(device->handle, path, &options, out, &why), &why,
                        err)
                : ir_fail_memory(err);
}

static enum anert_status copy_rows(struct anert_buffer *from, struct anert_model *to,
                                   const struct anert_tensor *input, int64_t tokens,
                                   struct anert_error *why)
{
    struct anert_slice rows = {LM_CACHE_TOKEN_AXIS, 0, tokens};
    size_t size_bytes =
        (size_t)(input->type.dims[1] * tokens * input->type.dims[3]) * sizeof(uint16_t);
    void *values = malloc(size_bytes);
    if (!values) {
        *why = (struct anert_error){"out of memory"};
        return ANERT_NO_MEMORY;
    }
    struct anert_buffer *buffer = NULL;
    enum anert_status status = anert_buffer_read(from, &rows, ANERT_F16, values, size_bytes, why);
    if (status == ANERT_OK)
        status = anert_model_buffer(to, ANERT_INPUT, input->name, &buffer, why);
    if (status == ANERT_OK)
        status = anert_buffer_write(buffer, &rows, ANERT_F16, values, size_bytes, why);
    anert_buffer_release(buffer);
    free(values);
    return status;
}

static bool move_inputs(struct anert_model *from, struct anert_model *to, int64_t kept_tokens,
                        struct ir_error *err)
{
    const struct anert_tensor *input;
    for (size_t i = 0; (input = anert_model_tensor(to, ANERT_INPUT, i)); i++) {
        bool is_cache =
            ir_has_prefix(input->name, "keys.") || ir_has_prefix(input->name, "values.");
        if (input->type.dtype == ANERT_I32 || (is_cache && !kept_tokens))
            continue;
        struct anert_buffer *old;
        struct anert_error why;
        enum anert_status status = anert_model_buffer(from, ANERT_INPUT, input->name, &old, &why);
        if (status == ANERT_OK)
            status = is_cache ? copy_rows(old, to, input, kept_tokens, &why)
                              : anert_model_bind(to, ANERT_INPUT, input->name, old, &why);
        anert_buffer_release(old);
        if (status != ANERT_OK)
            return lm_fail_because(err, &why);
    }
    return true;
}

bool lm_device_move_up(struct lm_device *device, const struct lm_tier *tier, int bucket,
                       int64_t kept_tokens, struct ir_error *err)
{
    if (device->tier && device->tier->capacity >= tier->capacity)
        return true;
    struct anert_model *step = NULL;
    if (!load(device, lm_artifacts_step(device->artifacts, tier, device->processor),
              (struct anert_shape){.name = "tokens",
                                   .rank = 1,
                                   .dims = {tier->buckets[device->processor].tokens[bucket]}},
              &step, err) ||
        (device->step && !move_inputs(device->step, step, kept_tokens, err))) {
        anert_model_destroy(step);
        return false;
    }
    anert_model_destroy(device->step);
    device->step = step;
    device->tier = tier;
    return true;
}

struct anert_model *lm_device_step(struct lm_device *device, int bucket, struct ir_error *err)
{
    struct anert_error why;
    enum anert_status status = anert_model_select(device->step, (size_t)bucket, &why);
    return check(device, status, &why, err) ? device->step : NULL;
}

struct anert_model *lm_device_head(struct lm_device *device, bool wide, struct ir_error *err)
{
    int64_t tokens = wide ? LM_SCORED_TOKENS : device->processor == LM_CPU ? 1 : LM_ENGINE_LANES;
    struct anert_shape shape = {
        .name = "stream", .rank = 4, .dims = {1, device->artifacts->dim, 1, tokens}};
    struct anert_error why;
    bool ok = device->head
                  ? check(device, anert_model_fit(device->head, &shape, 1, &why), &why, err)
                  : load(device, lm_artifacts_head(device->artifacts), shape, &device->head, err);
    return ok ? device->head : NULL;
}
