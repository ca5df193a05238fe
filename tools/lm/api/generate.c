/* Running a model: a request is checked whole before anything is compiled or run. */
#include "ir/support/clock.h"
#include "tools/lm/api/handle.h"
#include "tools/lm/tokenizer/utf8.h"

#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

struct anelm_request anelm_default_request(void)
{
    return (struct anelm_request){.sampling = sampler_defaults(), .max_tokens = INT64_MAX};
}

static bool check_request(const struct anelm_request *request, struct ir_error *err)
{
    if (request->max_tokens < 0)
        return ir_fail(err, "max_tokens must be 0 or more");
    if (request->top_logprobs < 0 || request->top_logprobs > ANELM_MAX_TOP_LOGPROBS)
        return ir_fail(err, "top_logprobs must be from 0 to %d", ANELM_MAX_TOP_LOGPROBS);
    for (size_t i = 0; i < request->stop_count; i++) {
        const char *stop = request->stops ? request->stops[i] : NULL;
        if (!stop || !*stop)
            return ir_fail(err, "a stop string cannot be empty");
        if (!utf8_check(stop, strlen(stop), err))
            return ir_fail_in(err, "a stop string");
    }
    return sampler_check(&request->sampling, err);
}

static bool start_if_empty(const struct anelm_model *m, struct token_list *prompt,
                           struct ir_error *err)
{
    int32_t start = m->conventions.start_id;
    if (prompt->count)
        return true;
    if (start < 0 || start >= m->model.vocabulary)
        return ir_fail(err, "the prompt is empty, and the model has no token to start a text with");
    return ir_vec_push(prompt, start) || ir_fail_memory(err);
}

static bool check_fit(const struct anelm_model *m, size_t count, struct ir_error *err)
{
    return count <= (size_t)m->info.context ||
           ir_fail(err, "the prompt has %zu tokens, and the context holds %" PRId64, count,
                   m->info.context);
}

static enum anelm_status generate(struct anelm_model *m, struct anelm_request *request,
                                  struct reply *reply, struct ir_error *err)
{
    if (!check_request(request, err) ||
        !lm_encode_prompt(m, &request->prompt, &reply->prompt, err) ||
        !start_if_empty(m, &reply->prompt, err))
        return ANELM_INVALID;
    if (!check_fit(m, reply->prompt.count, err))
        return ANELM_TOO_LONG;
    if (request->prompt.text && !request->prompt.no_special && m->options.warn &&
        tokenizer_doubles_start(m->tokenizer, reply->prompt.items, reply->prompt.count))
        m->options.warn(m->options.user, TOKENIZER_DOUBLE_START);
    enum anelm_status status = lm_prepare(m, request->adapter, err);
    if (status != ANELM_OK)
        return status;
    if (request->sampling.seed == -1)
        request->sampling.seed = ((int64_t)(ir_seconds() * 1e6) + getpid()) % 1000000000;

    struct replier replier = {.session = m->session,
                              .tokenizer = m->tokenizer,
                              .conventions = &m->conventions,
                              .vocabulary = m->model.vocabulary,
                              .request = request,
                              .end_of_turn_id = -1,
                              .continues_text = !lm_is_conversation(&request->prompt)};
    if (!replier.continues_text) {
        replier.end_of_turn_id = m->layout->end_of_turn_id;
        replier.end_of_turn = replier.end_of_turn_id < 0 ? m->layout->end_of_turn : NULL;
    }
    return reply_generate(&replier, reply, err) ? ANELM_OK : ANELM_FAILED;
}

enum anelm_status anelm_generate(struct anelm_model *model, const struct anelm_request *request,
                                 const struct anelm_reply **out_reply, struct anelm_error *err)
{
    if (out_reply)
        *out_reply = NULL;
    if (!model || !request)
        return lm_report_null(__func__, "model and request", err);
    if (!lm_enter(model, true, err))
        return ANELM_INVALID;
    struct ir_error cause;
    struct anelm_request seeded = *request;
    struct reply reply = {0}; /* The request may point into the last one. */
    enum anelm_status status = generate(model, &seeded, &reply, &cause);
    reply_fini(&model->reply);
    model->reply = reply;
    if (status == ANELM_OK && out_reply)
        *out_reply = &model->reply.public;
    return lm_leave(model, status, &cause, err);
}

struct scoring {
    int64_t vocabulary;
    const int32_t *targets;
    double *logprobs;
};

static void score_target(void *user, int64_t index, const float *logits)
{
    const struct scoring *scoring = user;
    scoring->logprobs[index] =
        logits[scoring->targets[index]] - log_sum_exp(logits, scoring->vocabulary);
}

static enum anelm_status score(struct anelm_model *m, const char *adapter, const int32_t *tokens,
                               size_t count, struct scoring *scoring, struct ir_error *err)
{
    if (!lm_check_tokens(m, "the list has", tokens, count, err))
        return ANELM_INVALID;
    if (!check_fit(m, count, err))
        return ANELM_TOO_LONG;
    enum anelm_status status = lm_prepare(m, adapter, err);
    if (status != ANELM_OK || count < 2)
        return status;
    scoring->targets = tokens + 1;
    lm_session_rewind(m->session, 0);
    return lm_session_score(m->session, tokens, (int64_t)count - 1, score_target, scoring, err)
               ? ANELM_OK
               : ANELM_FAILED;
}

enum anelm_status anelm_score(struct anelm_model *model, const char *adapter, const int32_t *tokens,
                              size_t count, double *out_logprobs, struct anelm_error *err)
{
    if (!model || !tokens || !out_logprobs)
        return lm_report_null(__func__, "model, tokens and out_logprobs", err);
    if (!lm_enter(model, true, err))
        return ANELM_INVALID;
    struct ir_error cause;
    struct scoring scoring = {.vocabulary = model->model.vocabulary};
    scoring.logprobs = out_logprobs;
    return lm_leave(model, score(model, adapter, tokens, count, &scoring, &cause), &cause, err);
}
