#include "tools/anelm/generate/open.h"

#include "ir/format/json.h"
#include "ir/support/integers.h"
#include "tools/cli/backends.h"
#include "tools/lm/hub/hub.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#define FIELD(name) offsetof(struct open_options, name)

const struct cli_flag open_flags[] = {
    {"--backend", CLI_BACKENDS, CLI_CHOICE, FIELD(backend),
     "Where the model runs; auto is the engine if it works, else cpu."},
    {"--prefill-backend", CLI_BACKENDS, CLI_CHOICE, FIELD(prefill_backend),
     "Another for the prompt."},
    {"--decode-backend", CLI_BACKENDS, CLI_CHOICE, FIELD(decode_backend),
     "Another for new tokens."},
    {"--route", CLI_ROUTES, CLI_CHOICE, FIELD(route), "How ane reaches the engine."},
    {"--threads", "N", CLI_COUNT, FIELD(threads), "Threads for the CPU; by default one a core."},
    {"--ctx", "N", CLI_COUNT, FIELD(context),
     "The context in tokens; by default 2048, or the model's limit if that is less."},
    {"--no-cache", NULL, CLI_SWITCH, FIELD(no_cache), "Compile afresh, and keep nothing on disk."},
    {"--adapter", "[NAME=]DIR", CLI_LIST, FIELD(adapters),
     "A LoRA adapter. The first is used; chat can switch to the others."},
    {"--adapter-scale", "X", CLI_REAL, FIELD(adapter_scale),
     "Multiplies its effect; 1 by default."},
    {"--max-rank", "N", CLI_COUNT, FIELD(max_rank), "Leave room for adapters up to this rank."},
    {0},
};

bool open_files(struct opened_model *opened, const char *name, struct ir_error *err)
{
    const char *folder = hub_resolve(&opened->arena, name, HUB_MODEL, err);
    if (!folder || !lm_model_open(&opened->model, folder, err))
        return false;
    const struct open_options *given = opened->options;
    int64_t limit = opened->model.context_limit, asked = given->context;
    if (asked > limit)
        return ir_fail(err, "--ctx is %" PRId64 ", and this model takes at most %" PRId64 " tokens",
                       asked, limit);
    opened->context = asked ? asked : limit < LM_DEFAULT_CONTEXT ? limit : LM_DEFAULT_CONTEXT;
    struct lora_adapter_set_options adapter_set = {.adapters = given->adapters.items,
                                                   .adapter_count = given->adapters.count,
                                                   .scale = given->adapter_scale,
                                                   .max_rank = given->max_rank};
    return (opened->adapter_set = lora_adapter_set_create(&opened->model, &adapter_set, err)) &&
           (opened->tokenizer = tokenizer_open(folder, err)) &&
           conventions_read(&opened->conventions, folder, opened->tokenizer, err);
}

static void clear_progress(struct opened_model *opened)
{
    if (opened->shows_progress)
        fputs("\r\033[K", stderr);
    opened->shows_progress = false;
}

void open_show_progress(void *user, const char *stage, double fraction)
{
    static const char full[] = "########################";
    struct opened_model *opened = user;
    int width = (int)strlen(full);
    if (fraction >= 1) {
        clear_progress(opened);
    } else if (isatty(STDERR_FILENO)) {
        fprintf(stderr, "\r[%-*.*s] %2d%% %.48s\033[K", width, (int)(fraction * width), full,
                (int)(fraction * 100), stage);
        opened->shows_progress = true;
    }
}

static void print_warning(void *user, const char *message)
{
    struct opened_model *opened = user;
    clear_progress(opened);
    fprintf(stderr, "%s: warning: %s\n", opened->command, message);
}

static void print_device(const struct opened_model *opened, const char *role,
                         const struct anert_device_info *device)
{
    fprintf(stderr, "%s: %sback end %s (%s)%s%s\n", opened->command, role, device->backend,
            device->description, device->reason ? ", because " : "",
            device->reason ? device->reason : "");
}

bool open_session(struct opened_model *opened, struct ir_error *err)
{
    const struct open_options *given = opened->options;
    int prefill = given->prefill_backend < 0 ? given->backend : given->prefill_backend;
    int decode = given->decode_backend < 0 ? given->backend : given->decode_backend;
    struct lm_session_options options = {
        .device = {.backend = cli_backend_name(decode),
                   .route = cli_route_name(given->route),
                   .threads = (int)ir_min(given->threads, INT_MAX),
                   .warn = print_warning,
                   .user = opened},
        .prefill_backend = prefill == decode ? NULL : cli_backend_name(prefill),
        .context = opened->context,
        .no_cache = given->no_cache,
        .progress = open_show_progress,
    };
    lora_adapter_set_params(opened->adapter_set, &options);
    opened->session = lm_session_open(&opened->model, &options, err);
    clear_progress(opened);
    if (!opened->session || !lora_adapter_set_attach(opened->adapter_set, opened->session, err))
        return false;

    struct lm_session_info info = lm_session_info(opened->session);
    bool differ = strcmp(info.prefill.backend, info.decode.backend) != 0;
    if (differ)
        print_device(opened, "prefill ", &info.prefill);
    print_device(opened, differ ? "decode " : "", &info.decode);
    return true;
}

void open_close(struct opened_model *opened)
{
    clear_progress(opened);
    lora_adapter_set_destroy(opened->adapter_set);
    lm_session_close(opened->session);
    conventions_fini(&opened->conventions);
    tokenizer_close(opened->tokenizer);
    lm_model_close(&opened->model);
    ir_arena_fini(&opened->arena);
}

bool open_encode(struct opened_model *opened, const char *text, size_t length,
                 enum token_framing framing, struct token_list *out, struct ir_error *err)
{
    if (!tokenizer_encode(opened->tokenizer, text, length, framing, out, err))
        return false;
    for (size_t i = 0; i < out->count; i++) {
        if (out->items[i] >= opened->model.vocabulary)
            return ir_fail(
                err, "tokenizer.json gives the id %d, but the model has only %" PRId64 " tokens",
                out->items[i], opened->model.vocabulary);
    }
    return true;
}

bool open_check_fit(const struct opened_model *opened, const char *what, size_t token_count,
                    struct ir_error *err)
{
    int64_t count = (int64_t)token_count, limit = opened->model.context_limit;
    return count <= opened->context ||
           ir_fail(err, "%s has %" PRId64 " tokens, and the context holds %" PRId64 "; %s %" PRId64,
                   what, count, opened->context,
                   count <= limit ? "--ctx can raise that to" : "this model takes at most", limit);
}

bool open_print_json(const struct opened_model *opened, json_t *object, struct ir_error *err)
{
    struct lm_session_info info = lm_session_info(opened->session);
    object = ir_json_with(object, "backend", json_string(info.decode.backend));
    object = ir_json_with(object, "prefill_backend", json_string(info.prefill.backend));
    object = ir_json_with(object, "context", json_integer(opened->context));
    object = ir_json_with(object, "compiled", json_boolean(info.compiled));
    object = ir_json_with(object, "activation_peak", json_real(info.activation_peak));
    object = ir_json_with(object, "stream_scale", json_real(info.stream_scale));
    struct ir_text text = {0};
    ir_json_append(&text, object);
    bool ok = ir_json_check_written(&text, err);
    if (ok)
        puts(ir_text_string(&text));
    ir_text_fini(&text);
    return ok;
}
