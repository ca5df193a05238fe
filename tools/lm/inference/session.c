/* Opening a session, and what it offers besides running tokens. */
#include "ir/support/integers.h"
#include "tools/lm/inference/state.h"
#include "tools/lm/model/status.h"

#include <inttypes.h>

static bool choose_context(struct lm_session *s, int64_t wanted, struct ir_error *err)
{
    int64_t limit = s->model->context_limit;
    if (wanted < 0 || wanted > limit)
        return ir_fail(err, "a context of %" PRId64 " tokens is beyond the model's %" PRId64,
                       wanted, limit);
    s->context = wanted ? wanted : limit < LM_DEFAULT_CONTEXT ? limit : LM_DEFAULT_CONTEXT;
    s->plan = lm_plan_for(s->model, s->context);
    return true;
}

/* The route is for `ane`, whichever device that is. */
static bool open_device(struct lm_session *s, struct anert_device_options device,
                        const char *backend, struct ir_error *err)
{
    device.backend = backend;
    if (backend && strcmp(backend, "ane") != 0 && strcmp(backend, "auto") != 0)
        device.route = NULL;
    return lm_device_open(&s->devices[s->device_count++], &device, &s->artifacts, err);
}

static bool open_devices(struct lm_session *s, const struct lm_session_options *options,
                         struct ir_error *err)
{
    const char *prefill = options->prefill_backend;
    if (!open_device(s, options->device, options->device.backend, err))
        return false;
    if (!prefill || lm_device_is(&s->devices[0], prefill))
        return true;
    if (!open_device(s, options->device, prefill, err))
        return false;
    /* "auto" has chosen the decoder's back end. One device will do: the one that can say
     * why. */
    if (lm_device_is(&s->devices[0], anert_device_get_info(s->devices[1].handle).backend)) {
        lm_device_close(&s->devices[0]);
        s->devices[0] = s->devices[--s->device_count];
    }
    return true;
}

/* Up to the engine's limit on an axis, all back ends share one set of artifacts. */
static bool open_artifacts(struct lm_session *s, const struct lm_session_options *options,
                           struct ir_error *err)
{
    s->plan.for_cpu_alone =
        s->context > LM_ENGINE_AXIS && s->device_count == 1 && lm_device_is(&s->devices[0], "cpu");
    if (!lm_artifacts_open(&s->artifacts, s->model, &s->plan, options, err))
        return false;
    s->weight_bytes = lm_artifacts_weight_bytes(&s->artifacts);
    return true;
}

static void report_loading(const struct lm_session *s, double fraction)
{
    bool on_engine = false;
    for (int i = 0; i < s->device_count; i++)
        on_engine |= lm_device_is(&s->devices[i], "ane");
    if (s->progress && on_engine)
        s->progress(s->user, "loading the engine's programs", fraction);
}

/* Each device needs a step for its cache to exist. The engine's programs are all loaded now, since
 * each may take a compile; the CPU loads its other buckets as they are needed. */
bool lm_session_reserve(struct lm_session *s, int64_t tokens, struct ir_error *err)
{
    const struct lm_tier *tier = lm_plan_tier(&s->plan, ir_min(tokens, s->context));
    struct lm_device *decode = lm_decode_device(s), *prefill = lm_prefill_device(s);
    if (prefill->tier && prefill->tier->capacity >= tier->capacity)
        return true;
    report_loading(s, 0);
    bool ok =
        lm_device_move_up(decode, tier, 0, s->position, err) && lm_device_head(decode, false, err);
    report_loading(s, 0.5);
    int bucket = prefill->processor == LM_CPU ? 0 : tier->buckets[LM_ENGINE].block;
    ok = ok && lm_device_move_up(prefill, tier, bucket, s->position, err) &&
         lm_device_step(prefill, bucket, err);
    report_loading(s, 1);
    return ok;
}

static bool allocate(struct lm_session *s, struct ir_error *err)
{
    const struct lm_model *model = s->model;
    int64_t key_channels = model->kv_heads * model->head_size;
    int64_t channels = model->dim > key_channels ? model->dim : key_channels;
    s->tokens = ir_arena_array(&s->arena, (size_t)s->context, sizeof *s->tokens);
    s->logits = ir_arena_array(&s->arena, (size_t)model->vocabulary, sizeof *s->logits);
    s->scratch = ir_arena_array(&s->arena, (size_t)(channels * LM_MOST_TOKENS), sizeof(float));
    return !s->arena.failed || ir_fail_memory(err);
}

struct lm_session *lm_session_open(const struct lm_model *model,
                                   const struct lm_session_options *options, struct ir_error *err)
{
    struct lm_session *s = calloc(1, sizeof *s);
    if (!s) {
        ir_error_set(err, "out of memory");
        return NULL;
    }
    s->model = model;
    s->progress = options->progress;
    s->user = options->device.user;
    if (choose_context(s, options->context, err) && open_devices(s, options, err) &&
        open_artifacts(s, options, err) && lm_session_reserve(s, 1, err) && allocate(s, err))
        return s;
    lm_session_close(s);
    return NULL;
}

void lm_session_close(struct lm_session *session)
{
    if (!session)
        return;
    /* A device may hold a buffer of the other's device. */
    for (int i = 0; i < session->device_count; i++)
        lm_device_unload(&session->devices[i]);
    for (int i = 0; i < session->device_count; i++)
        lm_device_close(&session->devices[i]);
    lm_artifacts_close(&session->artifacts);
    ir_arena_fini(&session->arena);
    free(session);
}

struct lm_session_info lm_session_info(const struct lm_session *session)
{
    return (struct lm_session_info){
        .prefill = anert_device_get_info(session->devices[session->device_count - 1].handle),
        .decode = anert_device_get_info(session->devices[0].handle),
        .context = session->context,
        .capacity = session->devices[0].tier->capacity,
        .compiled = session->artifacts.compiled,
        .activation_peak = session->artifacts.activation_peak,
        .stream_scale = session->artifacts.stream_scale,
        .weight_bytes = session->weight_bytes,
    };
}

int64_t lm_session_position(const struct lm_session *session)
{
    return session->position;
}

const int32_t *lm_session_tokens(const struct lm_session *session)
{
    return session->tokens;
}

/* The cache beyond the position is masked, so it can stay as it is. */
void lm_session_rewind(struct lm_session *session, int64_t position)
{
    if (position < session->position)
        session->position = position > 0 ? position : 0;
    session->in_blocks = ir_min(session->in_blocks, session->position);
}

struct anert_buffer *lm_session_buffer(struct lm_session *session, const char *input,
                                       struct ir_error *err)
{
    struct anert_buffer *buffer;
    struct anert_error why;
    if (anert_model_buffer(lm_decode_device(session)->step, ANERT_INPUT, input, &buffer, &why))
        lm_fail_because(err, &why);
    /* With two devices, this makes one buffer of two. */
    if (!buffer || lm_session_bind(session, input, buffer, err))
        return buffer;
    anert_buffer_release(buffer);
    return NULL;
}

bool lm_session_bind(struct lm_session *session, const char *input, struct anert_buffer *buffer,
                     struct ir_error *err)
{
    struct anert_error why;
    for (int i = 0; i < session->device_count; i++)
        if (anert_model_bind(session->devices[i].step, ANERT_INPUT, input, buffer, &why))
            return lm_fail_because(err, &why);
    return true;
}
