#define _GNU_SOURCE /* For dladdr. */
#include "tools/lm/inference/artifacts.h"

#include "tools/lm/inference/ranges.h"

#include <dlfcn.h>
#include <errno.h>

enum { MAX_GRAPHS = LM_MAX_BUCKETS + 3 };

struct build {
    struct lm_artifacts *artifacts;
    const struct lm_model *model;
    const struct lm_plan *plan;
    const struct lm_session_options *options;
    struct ir_error *err;
    struct anec_compiler *compiler;
    struct anec_model *graphs[MAX_GRAPHS];
    const char *paths[MAX_GRAPHS];
    size_t count;
};

struct anec_compiler *lm_inference_compiler(const struct lm_model *model, int64_t capacity,
                                            struct ir_error *err)
{
    bool has_weights = model->checkpoint.tensors.count > 0;
    struct anec_compiler *compiler = lm_compiler_create(model, has_weights, err);
    if (compiler && lm_define_number(compiler, "SCRATCH", !has_weights) &&
        lm_define_number(compiler, "CAPACITY", (double)capacity))
        return compiler;
    anec_destroy(compiler);
    return NULL;
}

struct anec_model *lm_inference_graph(struct anec_compiler *compiler, const char *graph,
                                      int64_t tokens)
{
    return lm_define_number(compiler, "TOKENS", (double)tokens)
               ? lm_compile_graph(compiler, "inference.gir", graph)
               : NULL;
}

const char *lm_artifacts_path(struct lm_artifacts *artifacts, const char *graph, int64_t tokens)
{
    return ir_arena_printf(&artifacts->entry.arena, "%s/%s-%d.mil", artifacts->entry.contents,
                           graph, (int)tokens);
}

static void report(const struct build *b, const char *stage, double fraction)
{
    if (b->options->progress)
        b->options->progress(b->options->device.user, stage, fraction);
}

static bool add_graph(struct build *b, const char *graph, const char *name, int64_t tokens)
{
    b->paths[b->count] = lm_artifacts_path(b->artifacts, name, tokens);
    if (!b->paths[b->count])
        return ir_fail_memory(b->err);
    b->graphs[b->count] = lm_inference_graph(b->compiler, graph, tokens);
    return b->graphs[b->count++] != NULL;
}

static bool define_params(struct build *b)
{
    struct anec_compiler *compiler = b->compiler;
    bool ok = lm_define_number(compiler, "LAYERS_PER_KERNEL", (double)b->plan->layers_per_kernel) &&
              lm_define_number(compiler, "STREAM_SCALE", b->artifacts->stream_scale) &&
              (!b->plan->for_cpu_alone || lm_lift_size_limits(compiler));
    for (size_t i = 0; ok && i < b->options->param_count; i++)
        ok = anec_define(compiler, b->options->params[i].name, b->options->params[i].value);
    return ok;
}

/* Reports progress from `start`, over 0.4 of the whole. */
static bool compile(struct build *b, bool with_probe, double start)
{
    b->compiler = lm_inference_compiler(b->model, b->plan->capacity, b->err);
    bool ok = b->compiler && define_params(b);
    for (int i = 0; ok && i < b->plan->bucket_count; i++) {
        report(b, "compiling", start + 0.1 * i / b->plan->bucket_count);
        ok = add_graph(b, "step", "step", b->plan->buckets[i]);
    }
    ok = ok && add_graph(b, "head", "head", 1) && add_graph(b, "head", "head", LM_SCORED_TOKENS);
    if (with_probe)
        ok = ok && lm_define_number(b->compiler, "MEASURE", true) &&
             add_graph(b, "step", "probe", LM_PROBE_TOKENS);
    if (ok) {
        report(b, "writing weights", start + 0.1);
        ok = anec_write_together(b->graphs, b->paths, b->count);
    }
    while (b->count)
        anec_unload(b->graphs[--b->count]);
    anec_destroy(b->compiler);
    return ok;
}

/* Most models need no rescaling, so the first compile is meant to be the only one. */
static bool compile_to_fit(struct build *b)
{
    struct lm_artifacts *artifacts = b->artifacts;
    const char *probe = lm_artifacts_path(artifacts, "probe", LM_PROBE_TOKENS);
    artifacts->stream_scale = 1;
    if (!probe)
        return ir_fail_memory(b->err);
    if (!compile(b, true, 0))
        return false;
    report(b, "measuring activations", 0.4);
    if (!lm_measure_peak(b->model, probe, b->options->device.threads, &artifacts->activation_peak,
                         b->err))
        return ir_fail_in(b->err, "%s", b->model->folder);
    artifacts->stream_scale = lm_stream_scale_for(artifacts->activation_peak);
    if (!cache_empty(&artifacts->entry, artifacts->stream_scale == 1 ? "probe" : "", b->err))
        return false;
    return artifacts->stream_scale == 1 || compile(b, false, 0.6);
}

static void add_params(struct ir_text *text, const struct lm_param *params, size_t count)
{
    for (size_t i = 0; i < count; i++)
        ir_text_printf(text, "%s=%s\n", params[i].name, params[i].value);
}

/* Adds the shared library of ours that holds `address`, or else the program. */
static bool add_code(struct ir_text *text, const void *address, struct ir_error *err)
{
    char program[IR_PATH_BYTES];
    Dl_info found;
    bool is_shared = dladdr(address, &found) && found.dli_fname &&
                     ir_has_prefix(ir_path_name(found.dli_fname), "libane");
    if (!is_shared && !ir_program_path(program))
        return ir_fail(err, "cannot find this program's file");
    struct ir_file file;
    if (!ir_file_map(&file, is_shared ? found.dli_fname : program, err))
        return false;
    ir_text_puts(text, ir_digest_of(file.bytes, file.size_bytes).hex);
    ir_file_close(&file);
    return true;
}

/* The files that hold the compiler and the families' sources stand for both. */
static bool add_program(struct ir_text *text, struct ir_error *err)
{
    static const char here = 0;
    Dl_info ours, compilers;
    bool together = dladdr(&here, &ours) && dladdr(anec_version(), &compilers) &&
                    ours.dli_fbase == compilers.dli_fbase;
    return add_code(text, &here, err) && (together || add_code(text, anec_version(), err));
}

/* Reading the weights would take longer than the first token. */
static bool add_weight_files(struct ir_text *text, const struct ir_checkpoint *checkpoint,
                             struct ir_error *err)
{
    const char *last = NULL;
    for (size_t i = 0; i < checkpoint->tensors.count; i++) {
        const char *path = checkpoint->tensors.items[i]->path;
        if (path != last && !cache_key_add_file(text, path, err))
            return false;
        last = path;
    }
    return true;
}

/* The origin covers the program and the model; the key, also how they were asked to be used. */
static bool identify(const struct build *b, struct ir_digest *out_origin, struct ir_digest *out_key)
{
    struct ir_text text = {0};
    bool ok = add_program(&text, b->err) && add_weight_files(&text, &b->model->checkpoint, b->err);
    ir_text_puts(&text, b->model->family->name);
    add_params(&text, b->model->params.items, b->model->params.count);
    *out_origin = ir_digest_of(text.bytes, text.length);
    ir_text_int(&text, b->plan->capacity);
    ir_text_puts(&text, b->plan->for_cpu_alone ? " cpu" : "");
    add_params(&text, b->options->params, b->options->param_count);
    *out_key = ir_digest_of(text.bytes, text.length);
    ok = ok && (!text.failed || ir_fail_memory(b->err));
    ir_text_fini(&text);
    return ok;
}

static json_t *describe(const struct build *b, struct ir_digest origin)
{
    char *folder = realpath(b->model->folder, NULL);
    json_t *description =
        json_pack("{so ss sI sf}", "model", ir_json_from_label(folder ? folder : b->model->folder),
                  "origin", origin.hex, "capacity", (json_int_t)b->plan->capacity,
                  "activation_peak", b->artifacts->activation_peak);
    free(folder);
    return description;
}

static bool fill(struct build *b, struct ir_digest origin)
{
    struct lm_artifacts *artifacts = b->artifacts;
    if (artifacts->entry.description) {
        artifacts->activation_peak =
            json_number_value(json_object_get(artifacts->entry.description, "activation_peak"));
        artifacts->stream_scale = lm_stream_scale_for(artifacts->activation_peak);
        return true;
    }
    artifacts->compiled = true;
    bool ok = compile_to_fit(b) && cache_complete(&artifacts->entry, describe(b, origin), b->err);
    report(b, "compiling", 1);
    return ok;
}

/* The compiler reports in words alone. */
static bool is_disk_full(const struct ir_error *err)
{
    return strstr(err->message, strerror(ENOSPC)) || strstr(err->message, strerror(EDQUOT));
}

/* A cache that cannot be used costs time, and is no reason to stop. */
bool lm_artifacts_open(struct lm_artifacts *out, const struct lm_model *model,
                       const struct lm_plan *plan, const struct lm_session_options *options,
                       struct ir_error *err)
{
    *out = (struct lm_artifacts){0};
    struct build b = {
        .artifacts = out, .model = model, .plan = plan, .options = options, .err = err};
    struct ir_digest origin, key;
    if (!identify(&b, &origin, &key))
        return false;
    if (!options->no_cache) {
        bool opened = cache_open(&out->entry, key, err);
        if (opened && fill(&b, origin))
            return true;
        if (opened && !is_disk_full(err))
            return false;
        ir_error_prefix(err, "compiling without the cache");
        if (options->device.warn)
            options->device.warn(options->device.user, err->message);
        cache_close(&out->entry);
    }
    return cache_open_private(&out->entry, err) && fill(&b, origin);
}

void lm_artifacts_close(struct lm_artifacts *artifacts)
{
    cache_close(&artifacts->entry);
}
