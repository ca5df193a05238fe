/* Opening and loading a model, and its adapters. */
#include "ir/format/json.h"
#include "ir/support/integers.h"
#include "runtime/anert_ane.h"
#include "tools/lm/api/handle.h"
#include "tools/lm/hub/hub.h"

#include "compiler/anec.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

const char *anelm_version(void)
{
    return ANEC_VERSION;
}

enum anelm_status lm_report(enum anelm_status status, const struct ir_error *cause,
                            struct anelm_error *err)
{
    if (status != ANELM_OK && err)
        snprintf(err->message, sizeof err->message, "%s", cause->message);
    return status;
}

enum anelm_status lm_report_null(const char *function, const char *arguments,
                                 struct anelm_error *err)
{
    struct ir_error cause;
    ir_error_set(&cause, "%s: %s cannot be NULL", function, arguments);
    return lm_report(ANELM_INVALID, &cause, err);
}

bool lm_enter(struct anelm_model *model, bool runs, struct anelm_error *err)
{
    static const struct ir_error taken = {"another thread is using this model"};
    static const struct ir_error nested = {"a callback cannot run the model"};
    if (pthread_mutex_trylock(&model->lock) != 0) {
        lm_report(ANELM_INVALID, &taken, err);
        return false;
    }
    if (!model->open_calls++ || !runs)
        return true;
    lm_leave(model, ANELM_INVALID, &nested, err);
    return false;
}

enum anelm_status lm_leave(struct anelm_model *model, enum anelm_status status,
                           const struct ir_error *cause, struct anelm_error *err)
{
    model->open_calls--;
    pthread_mutex_unlock(&model->lock);
    return lm_report(status, cause, err);
}

struct anelm_options anelm_default_options(void)
{
    return (struct anelm_options){.adapter_scale = 1};
}

static bool keep_options(struct anelm_model *m, const struct anelm_options *given,
                         struct ir_error *err)
{
    struct anelm_options *kept = &m->options;
    *kept = given ? *given : anelm_default_options();
    const char **strings[] = {&kept->backend, &kept->prefill_backend, &kept->route,
                              &kept->chat_template};
    for (size_t i = 0; i < IR_COUNT_OF(strings); i++)
        *strings[i] = *strings[i] ? ir_arena_strdup(&m->arena, *strings[i]) : NULL;
    for (size_t i = 0; i < kept->adapter_count; i++) {
        if (!kept->adapters || !kept->adapters[i])
            return ir_fail(err, "adapter %zu is NULL", i);
    }
    if (!isfinite(kept->adapter_scale))
        return ir_fail(err, "adapter_scale must be finite");
    return !m->arena.failed || ir_fail_memory(err);
}

static bool set_context(struct anelm_model *m, int64_t context, struct ir_error *err)
{
    int64_t limit = m->model.context_limit;
    if (m->session)
        return ir_fail(err, "the context cannot change once the model is loaded");
    if (context < 0 || context > limit)
        return ir_fail(
            err, "the context is %" PRId64 ", and this model takes at most %" PRId64 " tokens",
            context, limit);
    m->info.context = context ? context : ir_min(limit, LM_DEFAULT_CONTEXT);
    return true;
}

/* `first` is an adapter that goes before those of the options, or NULL. */
static bool open_adapters(struct anelm_model *m, const char *first, struct ir_error *err)
{
    const struct anelm_options *given = &m->options;
    const char **all = ir_arena_array(&m->arena, given->adapter_count + 1, sizeof *all);
    if (!all)
        return ir_fail_memory(err);
    struct lora_adapter_set_options options = {
        .adapters = all, .scale = given->adapter_scale, .max_rank = given->max_rank};
    if (first)
        all[options.adapter_count++] = first;
    for (size_t i = 0; i < given->adapter_count; i++)
        all[options.adapter_count++] = given->adapters[i];
    if (!(m->adapters = lora_adapter_set_create(&m->model, &options, err)))
        return false;
    m->default_adapter = lora_adapter_set_name(m->adapters, options.adapter_count ? 1 : 0);
    return true;
}

static bool open_compression(struct anelm_model *m, struct ir_error *err)
{
    const struct anelm_options *given = &m->options;
    const struct lm_compression_options options = {given->compress, given->compress_count,
                                                   given->calibration, given->warn, given->user};
    return lm_compression_init(&m->compression, &m->model, &options, err);
}

static double number_or(const json_t *config, const char *key, double fallback)
{
    const json_t *value = json_object_get(config, key);
    return json_is_number(value) ? json_number_value(value) : fallback;
}

/* With transformers' defaults, which sample only if do_sample says so. */
static struct anelm_sampling suggest_sampling(const json_t *config)
{
    enum { TRANSFORMERS_TOP_K = 50 };
    struct anelm_sampling sampling = sampler_defaults();
    sampling.repeat_penalty = number_or(config, "repetition_penalty", 1);
    if (json_is_true(json_object_get(config, "do_sample"))) {
        sampling.temperature = number_or(config, "temperature", 1);
        sampling.top_k =
            (int64_t)fmin(fmax(number_or(config, "top_k", TRANSFORMERS_TOP_K), 0), INT32_MAX);
        sampling.top_p = number_or(config, "top_p", 1);
        sampling.min_p = number_or(config, "min_p", 0);
    }
    return sampling;
}

static bool open_files(struct anelm_model *m, const char *name, struct ir_error *err)
{
    const char *base = lora_base_of(&m->arena, name);
    const char *folder = hub_resolve(&m->arena, base ? base : name, HUB_MODEL, err);
    if (!folder || !lm_model_open(&m->model, folder, err))
        return base ? ir_fail_in(err, "the base model of the adapter %s", name) : false;
    if (!set_context(m, m->options.context, err) || !open_adapters(m, base ? name : NULL, err) ||
        !open_compression(m, err) || !(m->tokenizer = tokenizer_open(folder, err)) ||
        !conventions_read(&m->conventions, folder, m->tokenizer, err) ||
        (base && !conventions_take_template(&m->conventions, name, err)))
        return false;
    m->suggested = suggest_sampling(m->conventions.generation_config);
    m->info.folder = m->model.folder;
    m->info.family = m->model.family->name;
    m->info.vocabulary = m->model.vocabulary;
    m->info.context_limit = m->model.context_limit;
    m->info.has_chat_template = m->conventions.chat_template != NULL;
    m->info.suggested = &m->suggested;
    return true;
}

static struct anelm_model *create(void)
{
    struct anelm_model *model = calloc(1, sizeof *model);
    pthread_mutexattr_t recursive;
    bool ok = model && pthread_mutexattr_init(&recursive) == 0;
    if (ok) {
        pthread_mutexattr_settype(&recursive, PTHREAD_MUTEX_RECURSIVE);
        ok = pthread_mutex_init(&model->lock, &recursive) == 0;
        pthread_mutexattr_destroy(&recursive);
    }
    if (ok)
        return model;
    free(model);
    return NULL;
}

enum anelm_status anelm_open(const char *name, const struct anelm_options *options,
                             struct anelm_model **out_model, struct anelm_error *err)
{
    if (out_model)
        *out_model = NULL;
    if (!name || !out_model)
        return lm_report_null(__func__, "name and out_model", err);
    struct ir_error cause = {"out of memory"};
    struct anelm_model *model = create();
    if (!model)
        return lm_report(ANELM_FAILED, &cause, err);
    if (!keep_options(model, options, &cause) || !open_files(model, name, &cause)) {
        anelm_close(model);
        return lm_report(ANELM_INVALID, &cause, err);
    }
    *out_model = model;
    return ANELM_OK;
}

void anelm_close(struct anelm_model *model)
{
    if (!model)
        return;
    reply_fini(&model->reply);
    free(model->tokenized.items);
    ir_text_fini(&model->detokenized);
    lora_adapter_set_destroy(model->adapters);
    lm_session_close(model->session);
    chat_layout_close(model->layout);
    conventions_fini(&model->conventions);
    tokenizer_close(model->tokenizer);
    lm_compression_fini(&model->compression);
    lm_model_close(&model->model);
    ir_arena_fini(&model->arena);
    pthread_mutex_destroy(&model->lock);
    free(model);
}

enum anelm_status anelm_set_context(struct anelm_model *model, int64_t context,
                                    struct anelm_error *err)
{
    if (!model)
        return lm_report_null(__func__, "model", err);
    if (!lm_enter(model, true, err))
        return ANELM_INVALID;
    struct ir_error cause;
    return lm_leave(model, set_context(model, context, &cause) ? ANELM_OK : ANELM_INVALID, &cause,
                    err);
}

static struct anelm_device describe_device(const struct anert_device_info *device)
{
    return (struct anelm_device){anert_device_label(device), device->description, device->reason};
}

static bool load(struct anelm_model *m, struct ir_error *err)
{
    if (m->session)
        return m->info.decode || ir_fail(err, "the model's adapters failed to load");
    const struct anelm_options *given = &m->options;
    struct lm_session_options options = {
        .device = {.backend = given->backend,
                   .route = given->route,
                   .threads = given->threads,
                   .warn = given->warn,
                   .user = given->user},
        .prefill_backend = given->prefill_backend,
        .context = m->info.context,
        .no_cache = given->no_cache,
        .compression = &m->compression,
        .progress = given->progress,
    };
    lora_adapter_set_params(m->adapters, &options);
    if (!(m->session = lm_session_open(&m->model, &options, err)) ||
        !lora_adapter_set_attach(m->adapters, m->session, err))
        return false;
    struct lm_session_info info = lm_session_info(m->session);
    m->prefill = describe_device(&info.prefill);
    m->decode = describe_device(&info.decode);
    m->info.prefill = &m->prefill;
    m->info.decode = &m->decode;
    m->info.compiled = info.compiled;
    m->info.activation_peak = info.activation_peak;
    m->info.stream_scale = info.stream_scale;
    m->info.weight_bytes = info.weight_bytes;
    return true;
}

enum anelm_status anelm_load(struct anelm_model *model, struct anelm_error *err)
{
    if (!model)
        return lm_report_null(__func__, "model", err);
    if (!lm_enter(model, true, err))
        return ANELM_INVALID;
    struct ir_error cause;
    return lm_leave(model, load(model, &cause) ? ANELM_OK : ANELM_FAILED, &cause, err);
}

enum anelm_status lm_prepare(struct anelm_model *model, const char *adapter, struct ir_error *err)
{
    const char *name = adapter ? adapter : model->default_adapter;
    if (!lora_adapter_set_check_name(model->adapters, name, err))
        return ANELM_INVALID;
    return load(model, err) && lora_adapter_set_select(model->adapters, name, err) ? ANELM_OK
                                                                                   : ANELM_FAILED;
}

const struct anelm_info *anelm_get_info(const struct anelm_model *model)
{
    return model ? &model->info : NULL;
}

const char *anelm_adapter_name(const struct anelm_model *model, size_t index)
{
    return model ? lora_adapter_set_name(model->adapters, index) : NULL;
}

enum anelm_status anelm_add_adapter(struct anelm_model *model, const char *adapter,
                                    const char **out_name, struct anelm_error *err)
{
    if (!model || !adapter)
        return lm_report_null(__func__, "model and adapter", err);
    if (!lm_enter(model, true, err))
        return ANELM_INVALID;
    struct ir_error cause;
    if (!load(model, &cause))
        return lm_leave(model, ANELM_FAILED, &cause, err);
    if (!lora_adapter_set_select(model->adapters, adapter, &cause))
        return lm_leave(model, ANELM_INVALID, &cause, err);
    if (out_name)
        *out_name = lora_adapter_set_selected(model->adapters);
    return lm_leave(model, ANELM_OK, &cause, err);
}
