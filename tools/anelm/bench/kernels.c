/* anelm bench kernels: one layer and the head, each alone, in the model's shapes. */
#include "ir/support/clock.h"
#include "tools/anelm/bench/setup.h"
#include "tools/anelm/commands.h"
#include "tools/lm/inference/artifacts.h"
#include "tools/lm/model/compiler.h"
#include "tools/lm/model/status.h"

#include <stdio.h>

enum { USUAL_CAPACITY = 1024 };

struct kernel {
    const char *name, *graph;
    int64_t tokens;
    const char *path;
    double load_ms, run_ms, flops;
};

struct suite {
    struct kernel kernels[LM_MAX_BUCKETS + 2];
    size_t count;
    struct cache_entry folder;
    struct anert_device *device;
};

static void choose_kernels(struct suite *suite, const struct lm_buckets *buckets)
{
    for (int i = 0; i < buckets->count; i++)
        suite->kernels[suite->count++] =
            (struct kernel){.name = "layer", .graph = "step", .tokens = buckets->tokens[i]};
    suite->kernels[suite->count++] = (struct kernel){.name = "head", .graph = "head", .tokens = 1};
    suite->kernels[suite->count++] =
        (struct kernel){.name = "head", .graph = "head", .tokens = LM_SCORED_TOKENS};
}

static bool compile(struct suite *suite, const struct lm_model *model, int64_t capacity,
                    struct ir_error *err)
{
    struct anec_model *graphs[IR_COUNT_OF(suite->kernels)] = {0};
    const char *paths[IR_COUNT_OF(suite->kernels)];
    struct anec_compiler *compiler = lm_inference_compiler(model, capacity, err);
    bool ok = compiler && lm_define_number(compiler, "LAYERS", 1);
    for (size_t i = 0; ok && i < suite->count; i++) {
        struct kernel *kernel = &suite->kernels[i];
        paths[i] = kernel->path =
            ir_arena_printf(&suite->folder.arena, "%s/%zu.mil", suite->folder.folder, i);
        graphs[i] = lm_inference_graph(compiler, kernel->graph, kernel->tokens);
        ok = graphs[i] && (paths[i] || ir_fail_memory(err));
    }
    ok = ok && anec_write_together(graphs, paths, suite->count);
    for (size_t i = 0; i < suite->count; i++)
        anec_unload(graphs[i]);
    anec_destroy(compiler);
    return ok;
}

/* `seconds` has room for one run more, which warms up. */
static bool measure(struct anert_device *device, struct kernel *kernel, double *seconds,
                    int64_t runs, struct ir_error *err)
{
    struct anert_model *model = NULL;
    struct anert_error why;
    double start = ir_seconds();
    bool ok = !anert_model_load(device, kernel->path, NULL, &model, &why);
    kernel->load_ms = (ir_seconds() - start) * 1e3;
    for (int64_t run = 0; ok && run <= runs; run++) {
        start = ir_seconds();
        ok = !anert_model_run(model, &why);
        seconds[run] = ir_seconds() - start;
    }
    ok = ok && !anert_model_flops(model, &kernel->flops, &why);
    kernel->run_ms = bench_median(seconds + 1, runs) * 1e3;
    anert_model_destroy(model);
    return ok || lm_fail_because(err, &why);
}

static void print_table(const struct suite *suite, const struct lm_model *model)
{
    printf("%s\non %s\n", model->folder, anert_device_get_info(suite->device).description);
    printf("%-6s %7s %10s %10s %10s %10s\n", "kernel", "tokens", "load ms", "run ms", "tokens/s",
           "GFLOP/s");
    for (size_t i = 0; i < suite->count; i++) {
        const struct kernel *kernel = &suite->kernels[i];
        printf("%-6s %7d %10.2f %10.3f %10.0f %10.1f\n", kernel->name, (int)kernel->tokens,
               kernel->load_ms, kernel->run_ms, (double)kernel->tokens / kernel->run_ms * 1e3,
               kernel->flops / kernel->run_ms * 1e-6);
    }
}

static json_t *describe(const struct suite *suite, const struct lm_model *model)
{
    json_t *rows = json_array();
    for (size_t i = 0; i < suite->count; i++) {
        const struct kernel *kernel = &suite->kernels[i];
        rows = ir_json_with_item(rows,
                                 json_pack("{ss sI sf sf sf}", "name", kernel->name, "tokens",
                                           (json_int_t)kernel->tokens, "load_ms", kernel->load_ms,
                                           "run_ms", kernel->run_ms, "flops", kernel->flops));
    }
    struct anert_device_info device = anert_device_get_info(suite->device);
    return json_pack("{so ss ss so}", "model", ir_json_from_label(model->folder), "backend",
                     anert_device_label(&device), "device", device.description, "kernels", rows);
}

static bool bench(const struct lm_model *model, const struct bench_options *options,
                  struct ir_error *err)
{
    struct suite suite = {0};
    struct lm_plan plan = lm_plan_for(model, 0);
    struct anert_device_options device = bench_device_options(options);
    struct anert_error why;
    const struct lm_tier *tier = lm_plan_tier(&plan, USUAL_CAPACITY);
    choose_kernels(&suite, &tier->buckets[LM_CPU]);
    double *seconds = calloc((size_t)options->runs + 1, sizeof *seconds);
    bool ok = (seconds || ir_fail_memory(err)) &&
              (!anert_device_open(&device, &suite.device, &why) || lm_fail_because(err, &why)) &&
              cache_open_private(&suite.folder, err) && compile(&suite, model, tier->capacity, err);
    for (size_t i = 0; ok && i < suite.count; i++)
        ok = measure(suite.device, &suite.kernels[i], seconds, options->runs, err);
    if (ok && options->json)
        ok = bench_print_json(describe(&suite, model), err);
    else if (ok)
        print_table(&suite, model);
    free(seconds);
    anert_device_close(suite.device);
    cache_close(&suite.folder);
    return ok;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    return bench_main(command, argc, argv, bench);
}

static const struct cli_group groups[] = {{"Options", bench_flags}, {0}};

const struct cli_command bench_kernels_command = {
    .name = "anelm bench kernels",
    .operands = "[MODEL]",
    .summary = "Times one layer and the head, in each shape.",
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
