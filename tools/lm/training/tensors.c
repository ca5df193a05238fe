/* The family's source says which tensors a model has, and how each starts. */
#include "ir/support/fp16.h"
#include "tools/lm/training/private.h"

#include <fnmatch.h>
#include <math.h>
#include <string.h>

struct survey {
    struct trainer *trainer;
    struct ir_error *err;
};

static struct trained *add_tensor(struct trainer *trainer, const struct anec_source *source)
{
    struct ir_type type = {.dtype = IR_F32, .rank = source->rank};
    memcpy(type.dims, source->dims, sizeof type.dims);
    const char *name = ir_arena_strdup(&trainer->arena, source->name);
    struct trained *trained = ir_arena_alloc(&trainer->arena, sizeof *trained);
    if (!name || !trained || !parameter_init(&trained->parameter, name, &type, trainer->pool))
        return NULL;
    if (!ir_vec_push(&trainer->tensors, trained)) {
        parameter_fini(&trained->parameter);
        return NULL;
    }
    trained->parameter.decays = trainer->options.adapter || source->rank > 1;
    return ir_map_put(&trainer->by_name, name, trained) ? trained : NULL;
}

static void start_afresh(struct parameter *parameter, const struct anec_source *source,
                         uint64_t seed)
{
    if (source->init == ANEC_INIT_NORMAL)
        parameter_randomize(parameter, seed, source->deviation);
    for (int64_t i = 0; source->init == ANEC_INIT_ONES && i < parameter->count; i++)
        parameter->tensor.values[i] = 1;
}

static bool read_stored(struct parameter *parameter, const struct lm_model *model,
                        struct ir_error *err)
{
    const struct trainer_tensor *tensor = &parameter->tensor;
    const struct ir_named_array *stored =
        ir_checkpoint_require(&model->checkpoint, tensor->name, &tensor->type, err);
    if (!stored)
        return false;
    if (!ir_array_read(&stored->array, 0, parameter->count, IR_STORE_F32, tensor->values, err))
        return ir_fail_in(err, "%s: weight '%s'", model->folder, tensor->name);
    for (int64_t i = 0; i < parameter->count; i++) {
        if (!(fabsf(tensor->values[i]) <= IR_F16_MAX))
            return ir_fail(err, "%s: weight '%s' holds %g, which is out of fp16's range",
                           model->folder, tensor->name, tensor->values[i]);
    }
    return true;
}

static bool visit(void *user, const struct anec_source *source)
{
    const struct survey *survey = user;
    struct trainer *trainer = survey->trainer;
    const struct trainer_adapter *adapter = trainer->options.adapter;
    bool is_trained = adapter
                          ? !source->is_weight && fnmatch(adapter->pattern, source->name, 0) == 0
                          : source->is_weight;
    if (!trainer_note_lookup(trainer, source, survey->err))
        return false;
    if (!is_trained || ir_map_get(&trainer->by_name, source->name))
        return true;
    struct trained *trained = add_tensor(trainer, source);
    if (!trained)
        return ir_fail(survey->err, "not enough memory to train '%s'", source->name);
    if (!adapter && !trainer->options.scratch)
        return read_stored(&trained->parameter, trainer->model, survey->err);
    start_afresh(&trained->parameter, source, trainer->options.seed);
    return true;
}

bool trainer_create_tensors(struct trainer *trainer, struct ir_error *err)
{
    const struct lm_model *model = trainer->model;
    if (!trainer_visit_sources(trainer, visit, &(struct survey){trainer, err}, err))
        return false;
    if (trainer->tensors.count == 0)
        return ir_fail(err, "the adapter has no tensor to train");
    ir_checkpoint_page_out(&model->checkpoint);
    return trainer_find_tables(trainer, err);
}
