/* Ends a step: the norm, the loss scale, clipping and the update.
 *
 * The engine has no NaN, and gives 0 for inf - inf, so an overflow may never reach the gradient of
 * the embeddings. But the gradient at each projection's output leaves its kernel through a port,
 * and the CPU multiplies it into a weight's gradient in fp32, where an infinity cannot vanish. The
 * norm of all the gradients therefore shows an overflow wherever it arose. */
#include "ir/support/clock.h"
#include "tools/lm/training/private.h"

#include <math.h>

/* The scale multiplies each token's own loss, not their mean. At the largest, the gradient of the
 * logits, which is below 1, still fits the engine's products. */
#define MIN_LOSS_SCALE 0x1p-10
#define MAX_LOSS_SCALE 0x1p14

enum { CLEAN_STEPS_TO_GROW = 200 };

static double gradient_norm(const struct trainer *trainer)
{
    double squares = 0;
    for (size_t i = 0; i < trainer->tensors.count; i++)
        squares += parameter_gradient_squares(&trainer->tensors.items[i]->parameter);
    return sqrt(squares);
}

static bool update_tensor(struct trained *trained, const struct adamw_step *step,
                          struct ir_error *err)
{
    struct anert_error cause;
    struct anert_view view;
    struct anert_buffer *port = trained->port;
    if (port &&
        !trainer_check(anert_buffer_map(port, ANERT_READ_WRITE, &view, &cause), &cause, err))
        return false;
    bool fits = parameter_update(&trained->parameter, step, port ? &view : NULL);
    if (port && !trainer_check(anert_buffer_unmap(port, &cause), &cause, err))
        return false;
    /* On the engine such a weight can give finite losses and no gradient, for ever. */
    return fits || ir_fail(err, "'%s' has outgrown fp16; try a lower learning rate",
                           trained->parameter.tensor.name);
}

static bool apply(struct trainer *trainer, double learning_rate, double factor, double norm,
                  struct ir_error *err)
{
    struct trainer_state *state = &trainer->state;
    double limit = trainer->options.clip_norm;
    if (limit > 0)
        factor *= fmin(1, limit / (norm + 1e-6)); /* As PyTorch's clip_grad_norm_. */
    struct adamw_step step = {&trainer->options, ++state->updates, learning_rate, factor};
    trainer->stale = trainer->compiled_in.count > 0;
    for (size_t i = 0; i < trainer->tensors.count; i++) {
        if (!update_tensor(trainer->tensors.items[i], &step, err))
            return false;
    }
    if (++state->clean_steps >= CLEAN_STEPS_TO_GROW && 2 * state->loss_scale <= MAX_LOSS_SCALE) {
        state->loss_scale *= 2;
        state->clean_steps = 0;
    }
    return true;
}

static bool skip(struct trainer_state *state, double loss, struct ir_error *err)
{
    state->skipped++;
    state->clean_steps = 0;
    if (state->loss_scale > MIN_LOSS_SCALE) {
        state->loss_scale /= 2;
        return true;
    }
    return ir_fail(err, "%s fp16 even at the smallest loss scale; try a lower learning rate",
                   isfinite(loss) ? "the gradients overflow" : "the forward pass overflows");
}

bool trainer_step(struct trainer *trainer, double learning_rate, struct trainer_report *out,
                  struct ir_error *err)
{
    struct tally tally = trainer->tally;
    if (!(learning_rate >= 0 && isfinite(learning_rate)))
        return ir_fail(err, "the learning rate must be finite, and not negative");
    if (tally.loss.targets == 0)
        return ir_fail(err, "the step's batches have no target that the loss counts");

    double start = ir_seconds();
    double factor = 1 / (trainer->state.loss_scale * (double)tally.loss.targets);
    *out = (struct trainer_report){.loss = tally.loss.sum / (double)tally.loss.targets,
                                   .gradient_norm = gradient_norm(trainer) * factor,
                                   .loss_scale = trainer->state.loss_scale,
                                   .targets = tally.loss.targets,
                                   .dispatches = tally.dispatches,
                                   .compiles = tally.compiles,
                                   .seconds = tally.seconds};
    out->skipped = !isfinite(out->gradient_norm) || !isfinite(out->loss);
    if (out->skipped)
        out->gradient_norm = INFINITY;
    bool ok = out->skipped ? skip(&trainer->state, out->loss, err)
                           : apply(trainer, learning_rate, factor, out->gradient_norm, err);
    for (size_t i = 0; i < trainer->tensors.count; i++)
        trainer->tensors.items[i]->parameter.has_gradient = false;
    trainer->tally = (struct tally){0};
    out->seconds.optimizer = ir_seconds() - start;
    out->seconds.total += out->seconds.optimizer;
    return ok;
}
