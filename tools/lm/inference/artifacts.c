#define _GNU_SOURCE /* For dladdr. */
#include "tools/lm/inference/artifacts.h"

#include "tools/lm/compression/calibration.h"
#include "tools/lm/inference/ranges.h"

#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>

#define PROBE "probe"

enum { MAX_GRAPHS = LM_MAX_TIERS * LM_PROCESSOR_COUNT + 2 };

struct build {
    struct lm_artifacts *artifacts;
    const struct lm_model *model;
    const struct lm_plan *plan;
    const struct lm_session_options *options;
    struct ir_error *err;
    struct anec_compiler *compilers[MAX_GRAPHS]; /* One each, since their sizes differ. */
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

bool lm_probe_peak(const struct lm_model *model, const char *path, int threads, double *out_peak,
                   struct ir_error *err)
{
    struct anec_compiler *compiler = lm_inference_compiler(model, LM_PROBE_TOKENS, err);
    struct anec_model *probe = compiler && lm_define_number(compiler, "MEASURE", true) &&
                                       lm_define_number(compiler, "LAYERS_PER_KERNEL", 1)
                                   ? lm_inference_graph(compiler, "step", LM_PROBE_TOKENS)
                                   : NULL;
    bool ok = probe && anec_write(probe, path);
    anec_unload(probe);
    anec_destroy(compiler);
    return (ok && lm_measure_peak(model, path, threads, out_peak, err)) ||
           ir_fail_in(err, "%s", model->folder);
}

static const char *path_of(struct lm_artifacts *artifacts, const char *name)
{
    return ir_path_join(&artifacts->entry.arena, artifacts->entry.contents, name);
}

const char *lm_artifacts_step(struct lm_artifacts *artifacts, const struct lm_tier *tier,
                              enum lm_processor processor)
{
    return path_of(artifacts,
                   ir_arena_printf(&artifacts->entry.arena, "%s-%d.mil",
                                   processor == LM_CPU ? "cpu-step" : "step", (int)tier->capacity));
}

const char *lm_artifacts_head(struct lm_artifacts *artifacts)
{
    return path_of(artifacts, "head.mil");
}

int64_t lm_artifacts_weight_bytes(const struct lm_artifacts *artifacts)
{
    struct ir_arena arena = {0};
    struct stat file;
    const char *folder = ir_path_join(&arena, artifacts->entry.contents, "weights"), **names;
    int64_t total = 0;
    for (bool ok = folder && ir_list_folder(&arena, folder, &names, &(struct ir_error){0});
         ok && *names; names++) {
        const char *path = ir_path_join(&arena, folder, *names);
        total += path && stat(path, &file) == 0 ? file.st_size : 0;
    }
    ir_arena_fini(&arena);
    return total;
}

static int64_t top_capacity(const struct build *b)
{
    return b->plan->tiers[b->plan->tier_count - 1].capacity;
}

static void report(const struct build *b, const char *stage, double fraction)
{
    if (b->options->progress)
        b->options->progress(b->options->device.user, stage, fraction);
}

static bool define_params(const struct build *b, struct anec_compiler *compiler)
{
    bool ok = lm_define_number(compiler, "LAYERS_PER_KERNEL", (double)b->plan->layers_per_kernel) &&
              lm_define_number(compiler, "STREAM_SCALE", b->artifacts->stream_scale) &&
              lm_define_number(compiler, "LANES", LM_ENGINE_LANES) &&
              lm_compression_apply(b->options->compression, compiler) &&
              (!b->plan->for_cpu_alone || lm_lift_size_limits(compiler));
    for (size_t i = 0; ok && i < b->options->param_count; i++)
        ok = anec_define(compiler, b->options->params[i].name, b->options->params[i].value);
    return ok;
}

struct job {
    const char *graph, *path;
    int64_t capacity;
    const int64_t *tokens; /* For each size. */
    size_t size_count;
    enum lm_processor processor;
    bool measures;
};

static bool add_graph(struct build *b, struct job job)
{
    size_t index = b->count++;
    struct anec_compiler *compiler = lm_inference_compiler(b->model, job.capacity, b->err);
    b->compilers[index] = compiler;
    b->paths[index] = job.path;
    bool ok = compiler && (job.path || ir_fail_memory(b->err)) && define_params(b, compiler) &&
              (job.processor != LM_CPU || lm_lift_form_rules(compiler)) &&
              lm_define_number(compiler, "MEASURE", job.measures) &&
              lm_define_sizes(compiler, "TOKENS", job.tokens, job.size_count);
    b->graphs[index] = ok ? lm_compile_graph(compiler, "inference.gir", job.graph) : NULL;
    return b->graphs[index] != NULL;
}

static bool add_step(struct build *b, const struct lm_tier *tier, enum lm_processor processor)
{
    const struct lm_buckets *buckets = &tier->buckets[processor];
    return add_graph(b, (struct job){"step", lm_artifacts_step(b->artifacts, tier, processor),
                                     tier->capacity, buckets->tokens, (size_t)buckets->count,
                                     .processor = processor});
}

/* With the probe, if it has a path. Reports progress from `start`, over 0.4 of the whole. */
static bool compile(struct build *b, const char *probe, double start)
{
    static const int64_t head_tokens[] = {1, LM_ENGINE_LANES, LM_SCORED_TOKENS};
    const struct lm_plan *plan = b->plan;
    int64_t least = plan->tiers[0].capacity;
    bool ok = true;
    for (int i = 0; ok && i < plan->tier_count; i++) {
        const struct lm_tier *tier = &plan->tiers[i];
        report(b, "compiling", start + 0.2 * i / plan->tier_count);
        ok = add_step(b, tier, LM_CPU) && (plan->for_cpu_alone || add_step(b, tier, LM_ENGINE));
    }
    ok =
        ok && add_graph(b, (struct job){"head", lm_artifacts_head(b->artifacts), least, head_tokens,
                                        IR_COUNT_OF(head_tokens), .processor = LM_ENGINE});
    if (ok && probe)
        ok = add_graph(
            b, (struct job){"step", probe, least, &(int64_t){LM_PROBE_TOKENS}, 1, LM_CPU, true});
    if (ok) {
        report(b,
               lm_compresses(b->options->compression) ? "compressing weights" : "writing weights",
               start + 0.2);
        ok = anec_write_together(b->graphs, b->paths, b->count);
    }
    while (b->count) {
        anec_unload(b->graphs[--b->count]);
        anec_destroy(b->compilers[b->count]);
    }
    return ok;
}

/* Most models need no rescaling, so the first compile is meant to be the only one. */
static bool compile_to_fit(struct build *b)
{
    struct lm_artifacts *artifacts = b->artifacts;
    const char *probe = path_of(artifacts, PROBE ".mil");
    artifacts->stream_scale = 1;
    if (!probe)
        return ir_fail_memory(b->err);
    if (!compile(b, probe, 0))
        return false;
    report(b, "measuring activations", 0.4);
    if (!lm_measure_peak(b->model, probe, b->options->device.threads, &artifacts->activation_peak,
                         b->err))
        return ir_fail_in(b->err, "%s", b->model->folder);
    artifacts->stream_scale = lm_stream_scale_for(artifacts->activation_peak);
    if (!cache_empty(&artifacts->entry, artifacts->stream_scale == 1 ? PROBE : "", b->err))
        return false;
    return artifacts->stream_scale == 1 || compile(b, NULL, 0.6);
}

/* Compressing takes too long to do twice, so the stream is measured first. */
static bool compile_compressed(struct build *b)
{
    struct lm_artifacts *artifacts = b->artifacts;
    const struct lm_session_options *options = b->options;
    const struct lm_calibration_options calibration = {artifacts->entry.contents,
                                                       options->device.threads, options->progress,
                                                       options->device.user};
    const char *probe = path_of(artifacts, PROBE "/" PROBE ".mil");
    report(b, "measuring activations", 0);
    if (!probe)
        return ir_fail_memory(b->err);
    if (!lm_probe_peak(b->model, probe, calibration.threads, &artifacts->activation_peak, b->err))
        return false;
    artifacts->stream_scale = lm_stream_scale_for(artifacts->activation_peak);
    return cache_empty(&artifacts->entry, PROBE, b->err) &&
           lm_calibrate(options->compression, &calibration, b->err) && compile(b, NULL, 0.2) &&
           cache_empty(&artifacts->entry, LM_CALIBRATION_PREFIX, b->err);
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
    ir_text_int(&text, top_capacity(b));
    ir_text_puts(&text, b->plan->for_cpu_alone ? " cpu" : "");
    add_params(&text, b->options->params, b->options->param_count);
    lm_compression_add_to_key(b->options->compression, &text);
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
                  "origin", origin.hex, "capacity", (json_int_t)top_capacity(b), "activation_peak",
                  b->artifacts->activation_peak);
    free(folder);
    const struct lm_compression *compression = b->options->compression;
    return lm_compresses(compression)
               ? ir_json_with(description, "compress", ir_json_from_label(compression->summary))
               : description;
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
    bool ok =
        (lm_compresses(b->options->compression) ? compile_compressed(b) : compile_to_fit(b)) &&
        cache_complete(&artifacts->entry, describe(b, origin), b->err);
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
    *out = (struct lm_artifacts){.dim = model->dim};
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
