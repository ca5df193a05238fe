/* Between the trainer's packed tensors and an adapter. The graph applies alpha, so that the tensors
 * are peft's own A and B, and the optimizer takes the steps that it would take there. */
#include "tools/lm/training/tuning.h"

#include "ir/support/fp16.h"
#include "ir/support/random.h"
#include "ir/support/text.h"
#include "tools/lm/lora/layout.h"
#include "tools/lm/lora/peft_config.h"

#include <stdlib.h>

struct lora_tuning {
    struct lora_tuning_options options;
    struct lora_layout layout;
    struct trainer_adapter adapter;
    struct ir_arena arena;
};

static bool word_selects(const char *word, const char *projection)
{
    bool in_ffn = strncmp(projection, "mlp.", strlen("mlp.")) == 0;
    return strcmp(word, "all-linear") == 0 || strcmp(word, in_ffn ? "ffn" : "attention") == 0 ||
           peft_name_ends_with(projection, word);
}

/* The names of the marked projections, or of all. NULL when memory runs out. */
static const char *list_projections(const struct lm_model *model, const bool *marked,
                                    const char *separator, struct ir_arena *arena)
{
    const char *list = "";
    for (size_t p = 0; list && p < model->projections.count; p++) {
        if (!marked || marked[p])
            list = ir_arena_printf(arena, "%s%s%s", list, *list ? separator : "",
                                   model->projections.items[p].name);
    }
    return list;
}

static bool mark_word(const struct lm_model *model, const char *word, bool *marked)
{
    bool found = false;
    for (size_t p = 0; p < model->projections.count; p++) {
        if (word_selects(word, model->projections.items[p].name))
            marked[p] = found = true;
    }
    return found;
}

static bool mark_targets(const struct lm_model *model, const char *words, bool *marked,
                         struct ir_arena *arena, struct ir_error *err)
{
    if (!words) {
        for (size_t p = 0; p < model->projections.count; p++)
            marked[p] = peft_is_default_target(model->projections.items[p].name);
        return true;
    }
    const char *known = list_projections(model, NULL, ", ", arena);
    char *copy = ir_arena_strdup(arena, words), *rest;
    if (!known || !copy)
        return ir_fail_memory(err);
    for (char *word = strtok_r(copy, ", ", &rest); word; word = strtok_r(NULL, ", ", &rest)) {
        if (!mark_word(model, word, marked))
            return ir_fail(err,
                           "no projection of %s is called '%s'; the targets are %s, attention, "
                           "ffn and all-linear",
                           model->folder, word, known);
    }
    return true;
}

static bool plan(struct lora_tuning *tuning, const struct lm_model *model, struct ir_error *err)
{
    struct lora_tuning_options *options = &tuning->options;
    if (options->alpha == 0)
        options->alpha = 2 * (double)options->rank;
    double scale = lora_scale(options->alpha, options->rank, options->stabilized);
    bool *marked = ir_arena_array(&tuning->arena, model->projections.count, sizeof *marked);
    if (!marked)
        return ir_fail_memory(err);
    if (!mark_targets(model, options->targets, marked, &tuning->arena, err) ||
        !lora_layout_init(&tuning->layout, model, marked, options->rank, scale, &tuning->arena,
                          err))
        return false;
    if (!(scale >= 0x1p-14 && scale <= IR_F16_MAX))
        return ir_fail(err,
                       "an alpha of %g gives a scale of %g, which must be positive and within "
                       "fp16's range",
                       options->alpha, scale);
    tuning->adapter =
        (struct trainer_adapter){LORA_INPUT_PREFIX "*", tuning->layout.params, LORA_PARAM_COUNT};
    options->targets = list_projections(model, marked, ",", &tuning->arena);
    return options->targets || ir_fail_memory(err);
}

struct lora_tuning *lora_tuning_create(const struct lm_model *model,
                                       const struct lora_tuning_options *options,
                                       struct ir_error *err)
{
    struct lora_tuning *tuning = calloc(1, sizeof *tuning);
    if (!tuning) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    tuning->options = *options;
    if (plan(tuning, model, err))
        return tuning;
    lora_tuning_destroy(tuning);
    return NULL;
}

void lora_tuning_destroy(struct lora_tuning *tuning)
{
    if (tuning)
        ir_arena_fini(&tuning->arena);
    free(tuning);
}

const struct trainer_adapter *lora_tuning_adapter(const struct lora_tuning *tuning)
{
    return &tuning->adapter;
}

const struct lora_tuning_options *lora_tuning_options(const struct lora_tuning *tuning)
{
    return &tuning->options;
}

static int64_t layer_of(const struct trainer_tensor *tensor)
{
    return strtoll(tensor->name + strlen(LORA_INPUT_PREFIX), NULL, 10);
}

void lora_tuning_initialize(const struct lora_tuning *tuning, struct trainer *trainer,
                            uint64_t seed)
{
    const struct lora_layout *layout = &tuning->layout;
    struct ir_random random = ir_random_start(seed, "lora_A");
    for (size_t t = 0; t < trainer_tensor_count(trainer); t++) {
        float *packed = trainer_tensor(trainer, t)->values;
        for (size_t p = 0; p < layout->model->projections.count; p++) {
            double bound = 1 / sqrt((double)layout->model->projections.items[p].inputs);
            for (int64_t i = layout->places[p].a; i < layout->places[p].b; i++)
                packed[i] = (float)((2 * ir_random_uniform(&random) - 1) * bound);
        }
    }
}

struct lora_tuning_options lora_tuning_options_of(const struct lora_adapter *adapter,
                                                  struct ir_arena *arena)
{
    const struct lm_model *model = adapter->model;
    struct lora_tuning_options options = {.rank = adapter->rank};
    bool *marked = ir_arena_array(arena, model->projections.count, sizeof *marked);
    for (int64_t layer = 0; marked && layer < model->layers; layer++) {
        for (size_t p = 0; p < model->projections.count; p++) {
            const struct lora_update *update = lora_update_at(adapter, layer, p);
            marked[p] |= update->rank > 0;
            if (update->rank == adapter->rank)
                options.alpha = fabs(update->scale) * (double)update->rank;
        }
    }
    options.targets = marked ? list_projections(model, marked, ",", arena) : NULL;
    return options;
}

/* The rows past the update's rank keep their random A and their B of zeros. */
static void copy_update(const struct lora_tuning *tuning, const struct lora_update *update,
                        size_t projection, float *packed)
{
    const struct lora_tuning_options *options = &tuning->options;
    const struct lm_projection *sizes = &tuning->layout.model->projections.items[projection];
    const struct lora_place *place = &tuning->layout.places[projection];
    double factor = update->scale / lora_scale(options->alpha, options->rank, options->stabilized);
    for (int64_t i = 0; i < update->rank * sizes->inputs; i++)
        packed[place->a + i] = update->a[i];
    for (int64_t i = 0; i < update->rank * sizes->outputs; i++)
        packed[place->b + i] = (float)(update->b[i] * factor);
}

bool lora_tuning_start_from(const struct lora_tuning *tuning, struct trainer *trainer,
                            const struct lora_adapter *adapter, struct ir_error *err)
{
    const struct lm_model *model = tuning->layout.model;
    if (adapter->rank > tuning->layout.rank)
        return ir_fail(err, "it has rank %lld, which is above the run's %lld",
                       (long long)adapter->rank, (long long)tuning->layout.rank);
    for (size_t t = 0; t < trainer_tensor_count(trainer); t++) {
        const struct trainer_tensor *packed = trainer_tensor(trainer, t);
        for (size_t p = 0; p < model->projections.count; p++) {
            const struct lora_update *update = lora_update_at(adapter, layer_of(packed), p);
            if (update->rank && !tuning->layout.places[p].present)
                return ir_fail(err, "it adapts %s, which the run's targets leave out",
                               model->projections.items[p].name);
            copy_update(tuning, update, p, packed->values);
        }
    }
    return true;
}

static void borrow_layer(const struct lora_layout *layout, const struct trainer_tensor *packed,
                         struct lora_adapter *adapter)
{
    for (size_t p = 0; p < layout->model->projections.count; p++) {
        const struct lora_place *place = &layout->places[p];
        if (place->present)
            *lora_update_at(adapter, layer_of(packed), p) =
                (struct lora_update){.rank = layout->rank,
                                     .a = packed->values + place->a,
                                     .b = packed->values + place->b};
    }
}

bool lora_tuning_export(const struct lora_tuning *tuning, const struct trainer *trainer,
                        const char *base, const char *folder, struct ir_error *err)
{
    struct lora_adapter adapter;
    bool ok = lora_adapter_init(&adapter, tuning->layout.model, err);
    adapter.base = base;
    adapter.rank = tuning->layout.rank;
    for (size_t t = 0; ok && t < trainer_tensor_count(trainer); t++)
        borrow_layer(&tuning->layout, trainer_tensor(trainer, t), &adapter);
    ok = ok && lora_adapter_write(&adapter, tuning->options.alpha, tuning->options.stabilized,
                                  folder, err);
    lora_adapter_fini(&adapter);
    return ok;
}
