/* Runs the text through the model, and hands the compiler what each matrix is multiplied by. The
 * compiler keeps a square matrix for each of those inputs, so the text goes through a few layers at
 * a time, and each group's statistics are saved before the next starts. */
#include "tools/lm/compression/private.h"

#include "ir/support/file.h"
#include "ir/support/integers.h"
#include "ir/support/vec.h"

#include <inttypes.h>

#define STAGE "calibrating"

enum { GROUP_BYTES = 512 << 20, TOKEN_AXIS = 3 };

/* An output of the graph, and the matrices that multiply it. */
struct tap {
    const char *output;
    const char **weights;
    size_t weight_count;
    int64_t channels;
};

struct pass {
    struct calibration *c;
    int64_t windows;
    int32_t *tokens; /* One window, with padding. */
    float *streams;  /* Each window's, between groups. */
    float *samples;  /* One tap's. */

    /* The group in hand. */
    int64_t first_layer, end_layer;
    IR_VEC(struct tap) taps;
    struct anec_compiler *compiler;
    struct anert_model *graph;
};

static int64_t layers_per_group(const struct lm_model *model)
{
    double bytes = 0;
    for (size_t i = 0; i < model->projections.count; i++) {
        const struct lm_projection *projection = &model->projections.items[i];
        if (!projection->shares_input)
            bytes += sizeof(float) * (double)projection->inputs * (double)projection->inputs;
    }
    return ir_max(1, (int64_t)(GROUP_BYTES / bytes));
}

static bool start_tap(struct pass *p, const char *module, int64_t channels)
{
    struct ir_arena *arena = &p->c->arena;
    struct tap tap = {ir_arena_printf(arena, "input.%s", module),
                      ir_arena_array(arena, p->c->model->projections.count, sizeof(char *)),
                      .channels = channels};
    return !arena->failed && ir_vec_push(&p->taps, tap);
}

static bool add_to_tap(struct pass *p, const char *weight)
{
    struct tap *tap = &p->taps.items[p->taps.count - 1];
    tap->weights[tap->weight_count++] = weight;
    return weight != NULL;
}

static bool list_taps(struct pass *p)
{
    const struct lm_model *model = p->c->model;
    bool ok = true;
    p->taps.count = 0;
    for (int64_t layer = p->first_layer; layer < p->end_layer; layer++) {
        for (size_t i = 0; ok && i < model->projections.count; i++) {
            const struct lm_projection *projection = &model->projections.items[i];
            const char *weight = lm_projection_weight(&p->c->arena, model, layer, projection);
            ok = weight && (projection->shares_input || start_tap(p, weight, projection->inputs)) &&
                 add_to_tap(p, weight);
        }
    }
    if (ok && p->end_layer == model->layers)
        ok = start_tap(p, "head", model->dim) && add_to_tap(p, lm_head_weight(model));
    return ok || ir_fail_memory(p->c->err);
}

static bool run_window(struct pass *p, int64_t index)
{
    const struct calibration *c = p->c;
    int64_t start = index * c->window, count = ir_min(c->window, (int64_t)c->text.count - start);
    size_t stream_bytes = (size_t)(c->model->dim * c->window) * sizeof(float);
    float *stream = p->streams + start * c->model->dim;
    struct anert_error why;
    memcpy(p->tokens, c->text.items + start, (size_t)count * sizeof *p->tokens);
    if ((p->first_layer
             ? anert_model_write(p->graph, "stream", ANERT_F32, stream, stream_bytes, &why)
             : anert_model_write(p->graph, "tokens", ANERT_I32, p->tokens,
                                 (size_t)c->window * sizeof *p->tokens, &why)) ||
        anert_model_run(p->graph, &why) ||
        anert_model_read(p->graph, "next_stream", ANERT_F32, stream, stream_bytes, &why))
        return lm_fail_because(c->err, &why);
    for (size_t i = 0; i < p->taps.count; i++) {
        const struct tap *tap = &p->taps.items[i];
        if (!calibration_read(c, p->graph, tap->output, (struct anert_slice){TOKEN_AXIS, 0, count},
                              ANERT_F32, p->samples,
                              (size_t)(tap->channels * count) * sizeof(float)) ||
            !anec_add_samples(p->compiler, tap->weights, tap->weight_count, p->samples,
                              tap->channels, count))
            return false;
    }
    return true;
}

static bool save(struct pass *p)
{
    struct lm_compression *compression = p->c->compression;
    const char *path =
        ir_arena_printf(&compression->arena, "%s/" LM_CALIBRATION_PREFIX "-%" PRId64 ".safetensors",
                        p->c->options->folder, p->first_layer);
    return path && ir_vec_push(&compression->statistics, path)
               ? anec_save_statistics(p->compiler, path)
               : ir_fail_memory(p->c->err);
}

static bool run_group(struct pass *p)
{
    struct calibration *c = p->c;
    p->graph = NULL;
    p->compiler = calibration_compiler(c);
    bool ok = p->compiler && list_taps(p) && lm_define_number(p->compiler, "OBSERVE", true) &&
              lm_define_number(p->compiler, "FIRST_LAYER", (double)p->first_layer) &&
              lm_define_number(p->compiler, "END_LAYER", (double)p->end_layer) &&
              (p->graph = calibration_load(c, p->compiler, "statistics.gir"));
    for (int64_t i = 0; ok && i < p->windows; i++) {
        double layers = (double)((p->end_layer - p->first_layer) * i) / (double)p->windows;
        calibration_report(c, STAGE, ((double)p->first_layer + layers) / (double)c->model->layers);
        ok = run_window(p, i);
    }
    anert_model_destroy(p->graph);
    ok = ok && save(p);
    anec_destroy(p->compiler);
    return ok;
}

bool calibration_gather_statistics(struct calibration *c)
{
    const struct lm_model *model = c->model;
    struct pass p = {.c = c, .windows = ir_div_up((int64_t)c->text.count, c->window)};
    int64_t widest = model->dim, stride = layers_per_group(model);
    for (size_t i = 0; i < model->projections.count; i++)
        widest = ir_max(widest, model->projections.items[i].inputs);
    p.tokens = ir_arena_array(&c->arena, (size_t)c->window, sizeof *p.tokens);
    p.streams =
        ir_arena_array(&c->arena, (size_t)(p.windows * c->window * model->dim), sizeof(float));
    p.samples = ir_arena_array(&c->arena, (size_t)(widest * c->window), sizeof(float));
    bool ok = !c->arena.failed || ir_fail_memory(c->err);
    for (; ok && p.first_layer < model->layers; p.first_layer += stride) {
        p.end_layer = ir_min(p.first_layer + stride, model->layers);
        ok = run_group(&p);
    }
    calibration_report(c, STAGE, 1);
    free(p.taps.items);
    return ok;
}
