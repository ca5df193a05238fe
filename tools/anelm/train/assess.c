/* Evaluation and samples. Neither changes the course of training. */
#include "tools/anelm/train/process.h"
#include "tools/anelm/train/run.h"
#include "tools/lm/sampler/sampler.h"

#include <math.h>
#include <stdlib.h>

bool run_evaluate(struct train_run *run, double *out_loss, struct ir_error *err)
{
    size_t count = run->feed.held_out_count;
    if ((uint64_t)run->settings.eval_windows < count)
        count = (size_t)run->settings.eval_windows;
    struct trainer_loss total = {0};
    for (size_t i = 0; i < count && !process_interrupt(); i++) {
        struct trainer_batch batch = feed_held_out(&run->feed, i, count);
        if (!trainer_evaluate(run->trainee.trainer, &batch, &total, err))
            return false;
    }
    *out_loss = process_interrupt() ? NAN : total.sum / (double)total.targets;
    return true;
}

/* Logits that have overflowed end the sample, and not the run. */
static bool continue_text(struct train_run *run, struct sampler *sampler, float *logits,
                          struct token_list *tokens, struct ir_error *err)
{
    size_t window = (size_t)run->settings.sequence_length;
    for (int64_t i = 0; i < run->settings.sample_tokens && !process_interrupt(); i++) {
        size_t seen = tokens->count < window ? tokens->count : window;
        int32_t next;
        if (!trainer_predict(run->trainee.trainer, tokens->items + tokens->count - seen,
                             (int64_t)seen, logits, err))
            return false;
        if (!sampler_choose(sampler, logits, tokens->items, tokens->count, &next, err) ||
            next == run->origin.end_id)
            break;
        if (!ir_vec_push(tokens, next))
            return ir_fail_memory(err);
    }
    return true;
}

static void spell(const struct tokenizer *tokenizer, const struct token_list *tokens,
                  struct ir_text *out)
{
    struct token_decoder decoder = {.tokenizer = tokenizer, .skip_special = true};
    for (size_t i = 0; i < tokens->count; i++) {
        if (tokenizer)
            token_decoder_put(&decoder, tokens->items[i], out);
        else
            ir_text_printf(out, "%s%d", i ? " " : "", tokens->items[i]);
    }
    if (tokenizer)
        token_decoder_flush(&decoder, out);
}

/* Every sample draws the same random numbers, so what differs between two is the model. */
bool run_sample(struct train_run *run, struct ir_text *out, struct ir_error *err)
{
    const struct anelm_sampling sampling = {.repeat_penalty = 1,
                                            .temperature = 0.8,
                                            .top_k = 40,
                                            .top_p = 1,
                                            .seed = run->settings.seed};
    int32_t vocabulary = (int32_t)run->origin.model.vocabulary;
    struct sampler *sampler = sampler_create(&sampling, vocabulary);
    float *logits = calloc((size_t)vocabulary, sizeof *logits);
    struct token_list tokens = {0};
    bool ok = sampler && logits;
    for (size_t i = 0; ok && i < run->sample_prompt.count; i++)
        ok = ir_vec_push(&tokens, run->sample_prompt.items[i]);
    ok = (ok || ir_fail_memory(err)) && continue_text(run, sampler, logits, &tokens, err);
    spell(run->origin.tokenizer, &tokens, out);
    free(tokens.items);
    free(logits);
    sampler_destroy(sampler);
    return ok && (!out->failed || ir_fail_memory(err));
}
