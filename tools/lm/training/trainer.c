/* A trainer's settings and lifetime. */
#include "tools/lm/training/private.h"

#include <inttypes.h>
#include <stdlib.h>

enum { MAX_THREADS = 1024 };

struct trainer_options trainer_default_options(void)
{
    return (struct trainer_options){.beta1 = 0.9,
                                    .beta2 = 0.95,
                                    .epsilon = 1e-8,
                                    .weight_decay = 0.1,
                                    .clip_norm = 1,
                                    .loss_scale = 256};
}

static bool check_options(const struct lm_model *model, const struct trainer_options *options,
                          struct ir_error *err)
{
    if (options->sequence_length < 1 || options->sequence_length > model->context_limit)
        return ir_fail(err,
                       "the sequence length is %" PRId64 ", but this model takes 1 to %" PRId64,
                       options->sequence_length, model->context_limit);
    if (options->threads < 0 || options->threads > MAX_THREADS)
        return ir_fail(err, "cannot run %d threads; the most is %d", options->threads, MAX_THREADS);
    if (!(options->beta1 >= 0 && options->beta1 < 1 && options->beta2 >= 0 && options->beta2 < 1))
        return ir_fail(err, "AdamW's betas must be at least 0 and below 1");
    if (!((float)options->epsilon > 0 && options->loss_scale > 0))
        return ir_fail(err, "AdamW's epsilon and the loss scale must be above 0");
    if (!(options->weight_decay >= 0 && options->clip_norm >= 0))
        return ir_fail(err, "the weight decay and the clipping norm cannot be negative");
    if (options->adapter && options->scratch)
        return ir_fail(err, "an adapter needs a trained model, and cannot start from scratch");
    if (lm_compresses(options->compression) && !options->adapter)
        return ir_fail(err, "compressed weights cannot be trained, but an adapter over them can");
    return true;
}

static bool allocate_scratch(struct trainer *trainer, struct ir_error *err)
{
    size_t dim = (size_t)trainer->model->dim, length = (size_t)trainer->options.sequence_length;
    trainer->rows = ir_arena_array(&trainer->arena, dim * length, sizeof(float));
    trainer->per_token = ir_arena_array(&trainer->arena, length, sizeof(float));
    return !trainer->arena.failed || ir_fail_memory(err);
}

struct trainer *trainer_create(const struct lm_model *model, const struct trainer_options *options,
                               struct ir_error *err)
{
    if (!check_options(model, options, err))
        return NULL;
    struct trainer *trainer = calloc(1, sizeof *trainer);
    if (!trainer) {
        (void)ir_fail_memory(err);
        return NULL;
    }
    trainer->model = model;
    trainer->options = *options;
    trainer->state.loss_scale = options->loss_scale;
    trainer->state.stream_scale = options->scratch ? 1 : 0;
    trainer->pool = ir_pool_create(options->threads ? options->threads : ir_core_count(), err);
    if (trainer->pool && trainer_create_tensors(trainer, err) && allocate_scratch(trainer, err))
        return trainer;
    trainer_destroy(trainer);
    return NULL;
}

void trainer_destroy(struct trainer *trainer)
{
    if (!trainer)
        return;
    anert_model_destroy(trainer->graph);
    for (size_t i = 0; i < trainer->tensors.count; i++) {
        anert_buffer_release(trainer->tensors.items[i]->port);
        parameter_fini(&trainer->tensors.items[i]->parameter);
    }
    free(trainer->tensors.items);
    free(trainer->lookups.items);
    free(trainer->sizes.items);
    free(trainer->compiled_in.items);
    ir_map_fini(&trainer->by_name);
    ir_pool_destroy(trainer->pool);
    ir_arena_fini(&trainer->arena);
    free(trainer);
}

size_t trainer_tensor_count(const struct trainer *trainer)
{
    return trainer->tensors.count;
}

int64_t trainer_parameter_count(const struct trainer *trainer)
{
    int64_t count = 0;
    for (size_t i = 0; i < trainer->tensors.count; i++)
        count += trainer->tensors.items[i]->parameter.count;
    return count;
}

const struct trainer_tensor *trainer_tensor(const struct trainer *trainer, size_t index)
{
    return index < trainer->tensors.count ? &trainer->tensors.items[index]->parameter.tensor : NULL;
}

struct trainer_state *trainer_state(struct trainer *trainer)
{
    return &trainer->state;
}
