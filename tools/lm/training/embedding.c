/* Copies rows of the embedding tables into the graph, and adds the rows' gradients to the tables'.
 * In the graph, the gradient of a few rows would be a whole table of mostly zeros. Which tables
 * there are, and all arithmetic on their rows, is left to the family's `embed`. */
#include "ir/support/text.h"
#include "tools/lm/training/private.h"

#include <stdio.h>
#include <string.h>

/* As look_up in training.gir names its inputs. */
#define BY_TOKEN "@tokens."
#define BY_POSITION "@positions."

bool trainer_note_lookup(struct trainer *trainer, const struct anec_source *source,
                         struct ir_error *err)
{
    bool by_position = ir_has_prefix(source->name, BY_POSITION);
    if (source->is_weight || (!by_position && !ir_has_prefix(source->name, BY_TOKEN)))
        return true;
    struct lookup lookup = {.input = ir_arena_strdup(&trainer->arena, source->name),
                            .by_position = by_position};
    if (!lookup.input)
        return ir_fail_memory(err);
    lookup.table = lookup.input + strlen(by_position ? BY_POSITION : BY_TOKEN);
    return ir_vec_push(&trainer->lookups, lookup) || ir_fail_memory(err);
}

static bool find_table(const struct trainer *trainer, struct lookup *lookup, struct ir_error *err)
{
    const struct lm_model *model = trainer->model;
    struct trained *trained = ir_map_get(&trainer->by_name, lookup->table);
    if (trained) {
        lookup->parameter = &trained->parameter;
        lookup->rows = (struct ir_array){.storage = IR_STORE_F32,
                                         .rank = 1,
                                         .dims = {trained->parameter.count},
                                         .data = trained->parameter.tensor.values};
        return true;
    }
    int64_t rows = lookup->by_position ? model->context_limit : model->vocabulary;
    const struct ir_named_array *stored = ir_checkpoint_require(
        &model->checkpoint, lookup->table, &(struct ir_type){IR_F32, 2, {rows, model->dim}}, err);
    if (stored)
        lookup->rows = stored->array;
    return stored != NULL;
}

bool trainer_find_tables(struct trainer *trainer, struct ir_error *err)
{
    for (size_t i = 0; i < trainer->lookups.count; i++) {
        if (!find_table(trainer, &trainer->lookups.items[i], err))
            return false;
    }
    return true;
}

static size_t rows_bytes(const struct trainer *trainer)
{
    return (size_t)(trainer->length * trainer->model->dim) * sizeof(float);
}

static bool write_lookup(struct trainer *trainer, const struct lookup *lookup, const int32_t *ids,
                         int64_t count, struct ir_error *err)
{
    int64_t dim = trainer->model->dim;
    memset(trainer->rows, 0, rows_bytes(trainer));
    for (int64_t i = 0; i < count; i++) {
        if (!ir_array_read(&lookup->rows, (lookup->by_position ? i : ids[i]) * dim, dim,
                           IR_STORE_F32, trainer->rows + i * dim, err))
            return false;
    }
    struct anert_error cause;
    return trainer_check(anert_model_write(trainer->graph, lookup->input, ANERT_F32, trainer->rows,
                                           rows_bytes(trainer), &cause),
                         &cause, err);
}

bool trainer_write_rows(struct trainer *trainer, const int32_t *ids, int64_t count,
                        struct ir_error *err)
{
    for (size_t i = 0; i < trainer->lookups.count; i++) {
        if (!write_lookup(trainer, &trainer->lookups.items[i], ids, count, err))
            return false;
    }
    return true;
}

static bool scatter(struct trainer *trainer, const struct lookup *lookup, const int32_t *ids,
                    int64_t count, struct ir_error *err)
{
    char output[256];
    snprintf(output, sizeof output, GRADIENT_PREFIX "%s", lookup->input);
    struct anert_error cause;
    if (anert_model_read(trainer->graph, output, ANERT_F32, trainer->rows, rows_bytes(trainer),
                         &cause))
        return ir_fail(err, "%s", cause.message);
    int64_t dim = trainer->model->dim;
    float *gradient = parameter_open_gradient(lookup->parameter);
    for (int64_t i = 0; i < count; i++) {
        if (!lookup->by_position && ids[i] == trainer->model->padding_id)
            continue;
        float *row = gradient + (lookup->by_position ? i : ids[i]) * dim;
        for (int64_t channel = 0; channel < dim; channel++)
            row[channel] += trainer->rows[i * dim + channel];
    }
    return true;
}

bool trainer_add_row_gradients(struct trainer *trainer, const int32_t *ids, int64_t count,
                               struct ir_error *err)
{
    for (size_t i = 0; i < trainer->lookups.count; i++) {
        const struct lookup *lookup = &trainer->lookups.items[i];
        if (lookup->parameter && !scatter(trainer, lookup, ids, count, err))
            return false;
    }
    return true;
}
