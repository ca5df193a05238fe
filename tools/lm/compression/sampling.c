/* The model writes its own calibration text, from its start token at temperature 1. All the windows
 * advance together, so that a pass over the weights gives a token of each. */
#include "tools/lm/compression/private.h"

#include "tools/lm/sampler/sampler.h"

#include <inttypes.h>
#include <stdio.h>

#define STAGE "sampling text to calibrate on"

enum { WINDOWS = 32, CACHE_TOKEN_AXIS = 2 };

struct batch {
    struct calibration *c;
    struct anert_model *graph;
    struct sampler *sampler;
    float *logits;   /* For one window. */
    uint16_t *added; /* One layer's new keys, or values. */
    size_t added_bytes;
};

static bool extend_cache(const struct batch *b, const char *kind, int64_t layer, int64_t position)
{
    char output[48];
    snprintf(output, sizeof output, "new_%s.%" PRId64, kind, layer);
    return calibration_read(b->c, b->graph, output, (struct anert_slice){CACHE_TOKEN_AXIS, 0, 1},
                            ANERT_F16, b->added, b->added_bytes) &&
           calibration_write(b->c, b->graph, output + strlen("new_"),
                             (struct anert_slice){CACHE_TOKEN_AXIS, position, 1}, ANERT_F16,
                             b->added, b->added_bytes);
}

/* Chooses each window's token after `position`. */
static bool advance(const struct batch *b, int32_t position)
{
    const struct calibration *c = b->c;
    int32_t tokens[WINDOWS], positions[WINDOWS], *column = c->text.items + position;
    for (int i = 0; i < WINDOWS; i++) {
        tokens[i] = column[i * c->window];
        positions[i] = position;
    }
    struct anert_error why;
    bool ok =
        (!anert_model_write(b->graph, "tokens", ANERT_I32, tokens, sizeof tokens, &why) &&
         !anert_model_write(b->graph, "positions", ANERT_I32, positions, sizeof positions, &why) &&
         !anert_model_run(b->graph, &why)) ||
        lm_fail_because(c->err, &why);
    for (int64_t layer = 0; ok && layer < c->model->layers; layer++)
        ok = extend_cache(b, "keys", layer, position) && extend_cache(b, "values", layer, position);
    for (int i = 0; ok && i < WINDOWS; i++)
        ok = calibration_read(c, b->graph, "logits", (struct anert_slice){0, i, 1}, ANERT_F32,
                              b->logits, (size_t)c->model->vocabulary * sizeof *b->logits) &&
             sampler_choose(b->sampler, b->logits, NULL, 0, &column[i * c->window + 1], c->err);
    return ok;
}

static bool allocate(struct batch *b)
{
    struct calibration *c = b->c;
    const struct lm_model *model = c->model;
    struct anelm_sampling settings = sampler_defaults();
    settings.temperature = 1;
    settings.seed = 0;
    b->sampler = sampler_create(&settings, (int32_t)model->vocabulary);
    b->logits = ir_arena_array(&c->arena, (size_t)model->vocabulary, sizeof *b->logits);
    b->added_bytes = (size_t)(WINDOWS * model->kv_heads * model->head_size) * sizeof *b->added;
    b->added = ir_arena_alloc(&c->arena, b->added_bytes);
    bool ok = b->sampler && !c->arena.failed;
    for (int64_t i = 0; ok && i < WINDOWS * c->window; i++)
        ok = token_list_append(&c->text, &model->start_id, 1);
    return ok || ir_fail_memory(c->err);
}

bool calibration_sample_text(struct calibration *c)
{
    struct batch b = {.c = c};
    calibration_report(c, STAGE, 0);
    struct anec_compiler *compiler = calibration_compiler(c);
    bool ok = compiler && lm_define_number(compiler, "TEXTS", WINDOWS) &&
              (b.graph = calibration_load(c, compiler, "sampling.gir")) && allocate(&b);
    anec_destroy(compiler);
    for (int32_t position = 0; ok && position + 1 < c->window; position++) {
        calibration_report(c, STAGE, (double)position / (double)c->window);
        ok = advance(&b, position);
    }
    calibration_report(c, STAGE, 1);
    sampler_destroy(b.sampler);
    anert_model_destroy(b.graph);
    return ok;
}
