#include "tools/anelm/generate/open.h"

#include "ir/format/json.h"
#include "ir/support/integers.h"
#include "tools/anelm/compress.h"
#include "tools/cli/backends.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>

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
    COMPRESS_FLAG(FIELD(compress)),
    CALIBRATE_FLAG(FIELD(calibration)),
    {"--adapter", "[NAME=]DIR", CLI_LIST, FIELD(adapters),
     "A LoRA adapter. The first is used; chat can switch to the others."},
    {"--adapter-scale", "X", CLI_REAL, FIELD(adapter_scale),
     "Multiplies its effect; 1 by default."},
    {"--max-rank", "N", CLI_COUNT, FIELD(max_rank), "Leave room for adapters up to this rank."},
    {0},
};

static void show_progress(void *user, const char *stage, double fraction)
{
    struct opened_model *opened = user;
    progress_show(&opened->progress, stage, fraction);
}

static void print_warning(void *user, const char *message)
{
    struct opened_model *opened = user;
    progress_clear(&opened->progress);
    fprintf(stderr, "%s: warning: %s\n", opened->command, message);
}

bool open_files(struct opened_model *opened, const char *name, struct ir_error *err)
{
    const struct open_options *given = opened->options;
    int prefill = given->prefill_backend < 0 ? given->backend : given->prefill_backend;
    int decode = given->decode_backend < 0 ? given->backend : given->decode_backend;
    const struct anelm_options options = {
        .backend = cli_backend_name(decode),
        .prefill_backend = prefill == decode ? NULL : cli_backend_name(prefill),
        .route = cli_route_name(given->route),
        .threads = (int)ir_min(given->threads, INT_MAX),
        .no_cache = given->no_cache,
        .chat_template = cli_template_name(given->chat_template),
        .adapters = given->adapters.items,
        .adapter_count = given->adapters.count,
        .adapter_scale = given->adapter_scale,
        .max_rank = given->max_rank,
        .warn = print_warning,
        .progress = show_progress,
        .user = opened,
        .compress = given->compress.items,
        .compress_count = given->compress.count,
        .calibration = given->calibration,
    };
    opened->progress.command = given->compress.count ? opened->command : NULL;
    struct anelm_error cause;
    if (!open_check(anelm_open(name, &options, &opened->model, &cause), &cause, err))
        return false;
    opened->info = anelm_get_info(opened->model);
    return anelm_set_context(opened->model, given->context, NULL) == ANELM_OK ||
           ir_fail(err, "--ctx is %" PRId64 ", and this model takes at most %" PRId64 " tokens",
                   given->context, opened->info->context_limit);
}

static void print_device(const struct opened_model *opened, const char *role,
                         const struct anelm_device *device)
{
    fprintf(stderr, "%s: %sback end %s (%s)%s%s\n", opened->command, role, device->backend,
            device->description, device->reason ? ", because " : "",
            device->reason ? device->reason : "");
}

bool open_session(struct opened_model *opened, struct ir_error *err)
{
    struct anelm_error cause;
    bool ok = open_check(anelm_load(opened->model, &cause), &cause, err);
    progress_clear(&opened->progress);
    if (!ok)
        return false;
    const struct anelm_info *info = opened->info;
    bool differ = strcmp(info->prefill->backend, info->decode->backend) != 0;
    if (differ)
        print_device(opened, "prefill ", info->prefill);
    print_device(opened, differ ? "decode " : "", info->decode);
    return true;
}

void open_close(struct opened_model *opened)
{
    progress_clear(&opened->progress);
    anelm_close(opened->model);
}

bool open_tokenize(struct opened_model *opened, const struct anelm_prompt *prompt,
                   const int32_t **out_tokens, size_t *out_count, struct ir_error *err)
{
    struct anelm_error cause;
    return open_check(anelm_tokenize(opened->model, prompt, out_tokens, out_count, &cause), &cause,
                      err);
}

bool open_check_fit(const struct opened_model *opened, const char *what, size_t token_count,
                    struct ir_error *err)
{
    int64_t count = (int64_t)token_count, limit = opened->info->context_limit;
    return count <= opened->info->context ||
           ir_fail(err, "%s has %" PRId64 " tokens, and the context holds %" PRId64 "; %s %" PRId64,
                   what, count, opened->info->context,
                   count <= limit ? "--ctx can raise that to" : "this model takes at most", limit);
}

bool open_print_json(const struct opened_model *opened, json_t *object, struct ir_error *err)
{
    const struct anelm_info *info = opened->info;
    object = ir_json_with(object, "backend", json_string(info->decode->backend));
    object = ir_json_with(object, "prefill_backend", json_string(info->prefill->backend));
    object = ir_json_with(object, "context", json_integer(opened->info->context));
    object = ir_json_with(object, "compiled", json_boolean(info->compiled));
    object = ir_json_with(object, "activation_peak", json_real(info->activation_peak));
    object = ir_json_with(object, "stream_scale", json_real(info->stream_scale));
    object = ir_json_with(object, "weight_bytes", json_integer(info->weight_bytes));
    struct ir_text text = {0};
    ir_json_append(&text, object);
    bool ok = ir_json_check_written(&text, err);
    if (ok)
        puts(ir_text_string(&text));
    ir_text_fini(&text);
    return ok;
}
