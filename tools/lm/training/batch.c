/* Takes sequences through the graph, one a run. */
#include "ir/support/clock.h"
#include "tools/lm/training/private.h"

#include <inttypes.h>

struct sequence {
    const int32_t *tokens;
    const bool *counted;
};

/* Checks every id first, so that a bad one leaves the step's gradients as they were. */
static bool prepare(struct trainer *trainer, const int32_t *ids, int64_t count,
                    struct ir_error *err)
{
    if (!trainer->graph)
        return ir_fail(err, "the trainer has not been started");
    for (int64_t i = 0; i < count; i++) {
        if (ids[i] < 0 || ids[i] >= trainer->model->vocabulary)
            return ir_fail(err, "the id %" PRId32 " is outside the vocabulary of %" PRId64, ids[i],
                           trainer->model->vocabulary);
    }
    return trainer_refresh_weights(trainer, err);
}

static bool counts(struct sequence sequence, int64_t position)
{
    return !sequence.counted || sequence.counted[position];
}

static enum anert_status write_targets(struct trainer *trainer, struct sequence sequence,
                                       struct anert_error *cause)
{
    int64_t length = trainer->length;
    for (int64_t i = 0; i < length; i++)
        trainer->per_token[i] = counts(sequence, i) ? (float)trainer->state.loss_scale : 0;
    enum anert_status status =
        anert_model_write(trainer->graph, "targets", ANERT_I32, sequence.tokens + 1,
                          (size_t)length * sizeof(int32_t), cause);
    if (status != ANERT_OK)
        return status;
    return anert_model_write(trainer->graph, "emphasis", ANERT_F32, trainer->per_token,
                             (size_t)length * sizeof(float), cause);
}

static enum anert_status add_losses(struct trainer *trainer, struct sequence sequence,
                                    struct trainer_loss *total, struct anert_error *cause)
{
    int64_t length = trainer->length;
    enum anert_status status =
        anert_model_read(trainer->graph, "losses", ANERT_F32, trainer->per_token,
                         (size_t)length * sizeof(float), cause);
    for (int64_t i = 0; status == ANERT_OK && i < length; i++) {
        if (counts(sequence, i)) {
            total->sum += trainer->per_token[i];
            total->targets++;
        }
    }
    return status;
}

static bool run_sequence(struct trainer *trainer, struct sequence sequence, bool learn,
                         struct trainer_loss *total, struct ir_error *err)
{
    int64_t length = trainer->options.sequence_length;
    while (length && !counts(sequence, length - 1))
        length--;
    if (!length)
        return true;
    if (!trainer_select_length(trainer, length, err) ||
        !trainer_write_rows(trainer, sequence.tokens, trainer->length, err))
        return false;
    struct anert_error cause;
    enum anert_status status = write_targets(trainer, sequence, &cause);
    if (status == ANERT_OK)
        status = learn ? anert_model_run(trainer->graph, &cause)
                       : anert_model_run_until(trainer->graph, "losses", &cause);
    if (status == ANERT_OK)
        status = add_losses(trainer, sequence, total, &cause);
    return trainer_check(status, &cause, err) &&
           (!learn || trainer_add_row_gradients(trainer, sequence.tokens, length, err));
}

static bool run_batch(struct trainer *trainer, const struct trainer_batch *batch, bool learn,
                      struct trainer_loss *total, struct ir_error *err)
{
    int64_t length = trainer->options.sequence_length;
    for (int64_t i = 0; i < batch->sequences; i++) {
        struct sequence sequence = {batch->tokens + i * (length + 1),
                                    batch->counted ? batch->counted + i * length : NULL};
        if (!run_sequence(trainer, sequence, learn, total, err))
            return false;
    }
    return true;
}

static int64_t id_count(const struct trainer *trainer, const struct trainer_batch *batch)
{
    return batch->sequences * (trainer->options.sequence_length + 1);
}

bool trainer_accumulate(struct trainer *trainer, const struct trainer_batch *batch,
                        struct ir_error *err)
{
    if (!prepare(trainer, batch->tokens, id_count(trainer, batch), err))
        return false;
    struct tally *tally = &trainer->tally;
    double start = ir_seconds();
    struct anert_device_info before = anert_device_get_info(trainer->device);
    bool ok = run_batch(trainer, batch, true, &tally->loss, err);
    struct anert_device_info after = anert_device_get_info(trainer->device);
    tally->dispatches += after.dispatches - before.dispatches;
    tally->compiles += after.compiles - before.compiles;
    tally->seconds.kernels += after.kernel_seconds - before.kernel_seconds;
    tally->seconds.host += after.host_seconds - before.host_seconds;
    tally->seconds.waiting += after.waiting_seconds - before.waiting_seconds;
    tally->seconds.total += ir_seconds() - start;
    return ok;
}

bool trainer_evaluate(struct trainer *trainer, const struct trainer_batch *batch,
                      struct trainer_loss *total, struct ir_error *err)
{
    return prepare(trainer, batch->tokens, id_count(trainer, batch), err) &&
           run_batch(trainer, batch, false, total, err);
}

bool trainer_predict(struct trainer *trainer, const int32_t *tokens, int64_t count,
                     float *out_logits, struct ir_error *err)
{
    if (count < 1 || count > trainer->options.sequence_length)
        return ir_fail(err,
                       "cannot predict from %" PRId64 " tokens; the trainer takes 1 to %" PRId64,
                       count, trainer->options.sequence_length);
    if (!prepare(trainer, tokens, count, err) || !trainer_select_length(trainer, count, err) ||
        !trainer_write_rows(trainer, tokens, count, err))
        return false;
    struct anert_error cause;
    struct anert_buffer *logits = NULL;
    struct anert_slice last = {.axis = 3, .start = count - 1, .count = 1};
    enum anert_status status = anert_model_run_until(trainer->graph, "logits", &cause);
    if (status == ANERT_OK)
        status = anert_model_buffer(trainer->graph, ANERT_OUTPUT, "logits", &logits, &cause);
    if (status == ANERT_OK)
        status = anert_buffer_read(logits, &last, ANERT_F32, out_logits,
                                   (size_t)trainer->model->vocabulary * sizeof(float), &cause);
    anert_buffer_release(logits);
    return trainer_check(status, &cause, err);
}
