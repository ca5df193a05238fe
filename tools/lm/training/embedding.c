/* Looks up embeddings, and adds to their gradients. In the graph, the gradient of a few rows would
 * be a whole table of mostly zeros. */
#include "tools/lm/training/private.h"

#include <string.h>

static bool add_row(struct trainer *trainer, const struct table *table, int64_t index,
                    int64_t position, struct ir_error *err)
{
    int64_t dim = trainer->model->dim, length = trainer->options.sequence_length;
    if (!table->rows.data)
        return true;
    if (!ir_array_read(&table->rows, index * dim, dim, IR_STORE_F32, trainer->row, err))
        return false;
    for (int64_t channel = 0; channel < dim; channel++)
        trainer->stream[channel * length + position] += trainer->row[channel];
    return true;
}

bool trainer_embed(struct trainer *trainer, const int32_t *ids, int64_t count, struct ir_error *err)
{
    size_t floats = (size_t)(trainer->model->dim * trainer->options.sequence_length);
    memset(trainer->stream, 0, floats * sizeof(float));
    for (int64_t position = 0; position < count; position++) {
        if (!add_row(trainer, &trainer->tokens, ids[position], position, err) ||
            !add_row(trainer, &trainer->positions, position, position, err))
            return false;
    }
    return true;
}

/* With no `ids`, each position has the row of its own number. */
static void scatter(const struct trainer *trainer, const struct table *table, const int32_t *ids)
{
    if (!table->parameter)
        return;
    int64_t dim = trainer->model->dim, length = trainer->options.sequence_length;
    float *gradient = parameter_open_gradient(table->parameter);
    for (int64_t position = 0; position < length; position++) {
        if (ids && ids[position] == trainer->model->padding_id)
            continue;
        float *row = gradient + (ids ? ids[position] : position) * dim;
        for (int64_t channel = 0; channel < dim; channel++)
            row[channel] += trainer->stream[channel * length + position];
    }
}

void trainer_add_embedding_gradient(struct trainer *trainer, const int32_t *ids)
{
    scatter(trainer, &trainer->tokens, ids);
    scatter(trainer, &trainer->positions, NULL);
}
