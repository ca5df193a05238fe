#include "tools/lm/inference/reply.h"

#include "ir/support/clock.h"
#include "ir/support/vec.h"

#include <stdlib.h>

/* A prompt that may be interrupted goes in runs of this many tokens. */
enum { PREFILL_RUN = 256 };

static bool is_interrupted(const struct replier *replier)
{
    return replier->interrupted && *replier->interrupted;
}

/* Returns the logits after the prompt, or after as much of it as an interruption allowed. */
static const float *prefill(const struct replier *replier, const struct token_list *prompt,
                            struct reply *reply, struct ir_error *err)
{
    struct lm_session *session = replier->session;
    const int32_t *seen = lm_session_tokens(session);
    int64_t count = (int64_t)prompt->count, at = 0;
    while (at < count - 1 && at < lm_session_position(session) && seen[at] == prompt->items[at])
        at++;
    lm_session_rewind(session, at);

    double start = ir_seconds();
    const float *logits;
    do {
        int64_t run = replier->interrupted && count - at > PREFILL_RUN ? PREFILL_RUN : count - at;
        logits = lm_session_prefill(session, prompt->items + at, run, err);
        at += run;
        reply->prefill_tokens += run;
    } while (logits && at < count && !is_interrupted(replier));
    reply->prefill_seconds = ir_seconds() - start;
    return logits;
}

static void emit_until(const struct replier *replier, struct reply *reply, size_t end)
{
    if (replier->emit && end > reply->emitted_bytes && !reply->emit_errno)
        reply->emit_errno = replier->emit(replier->user, reply->text.bytes + reply->emitted_bytes,
                                          end - reply->emitted_bytes);
    reply->emitted_bytes = end;
}

/* Emits the text that no stop string can claim. If one has appeared, cuts the text there and
 * returns true. */
static bool emit_safe_text(const struct replier *replier, struct reply *reply)
{
    struct ir_text *text = &reply->text;
    size_t safe = text->length;
    for (size_t at = reply->emitted_bytes; at < text->length; at++) {
        for (size_t i = 0; i < replier->stop_count; i++) {
            size_t length = strlen(replier->stops[i]), left = text->length - at;
            if (memcmp(text->bytes + at, replier->stops[i], length < left ? length : left) != 0)
                continue;
            if (length <= left) {
                text->length = at;
                return true;
            }
            safe = at < safe ? at : safe;
        }
    }
    emit_until(replier, reply, safe);
    return false;
}

static struct token_decoder start_decoder(const struct replier *replier,
                                          const struct token_list *prompt)
{
    struct token_decoder decoder = {.tokenizer = replier->tokenizer, .skip_special = true};
    struct ir_text unused = {0};
    for (size_t i = 0; replier->continues_text && i < prompt->count; i++)
        token_decoder_put(&decoder, prompt->items[i], &unused);
    ir_text_fini(&unused);
    return decoder;
}

/* Adds the token to the text. False, with the reason in the reply, if it is the last. */
static bool take_token(const struct replier *replier, struct token_decoder *decoder, int32_t token,
                       struct reply *reply)
{
    struct lm_session *session = replier->session;
    reply->end = REPLY_END_OF_TEXT;
    if (!replier->ignores_end && conventions_ends_text(replier->conventions, token))
        return false;
    token_decoder_put(decoder, token, &reply->text);
    if (emit_safe_text(replier, reply))
        reply->end = REPLY_STOP_STRING;
    else if ((int64_t)reply->tokens.count == replier->max_tokens)
        reply->end = REPLY_MAX_TOKENS;
    else if (lm_session_position(session) == lm_session_info(session).context)
        reply->end = REPLY_CONTEXT_FULL;
    else
        return true;
    return false;
}

static bool decode(const struct replier *replier, struct token_decoder *decoder,
                   const float *logits, struct reply *reply, struct ir_error *err)
{
    struct lm_session *session = replier->session;
    while (!is_interrupted(replier) && !reply->emit_errno) {
        int32_t token;
        if (!sampler_choose(replier->sampler, logits, lm_session_tokens(session),
                            (size_t)lm_session_position(session), &token, err))
            return false;
        if (!ir_vec_push(&reply->tokens, token))
            return ir_fail_memory(err);
        if (!take_token(replier, decoder, token, reply))
            return true;
        if (!(logits = lm_session_feed(session, &token, 1, err)))
            return false;
        reply->decode_tokens++;
    }
    reply->end = REPLY_INTERRUPTED;
    return true;
}

bool reply_generate(const struct replier *replier, const struct token_list *prompt,
                    struct reply *out, struct ir_error *err)
{
    *out = (struct reply){.end = REPLY_MAX_TOKENS};
    const float *logits = prefill(replier, prompt, out, err);
    if (!logits)
        return false;
    struct token_decoder decoder = start_decoder(replier, prompt);
    uint64_t dispatches = lm_session_info(replier->session).decode.dispatches;
    double start = ir_seconds();
    if (replier->max_tokens > 0 && !decode(replier, &decoder, logits, out, err))
        return false;
    out->decode_seconds = ir_seconds() - start;
    out->decode_dispatches = lm_session_info(replier->session).decode.dispatches - dispatches;
    if (out->end != REPLY_STOP_STRING)
        token_decoder_flush(&decoder, &out->text);
    emit_until(replier, out, out->text.length);
    return !out->text.failed || ir_fail_memory(err);
}

void reply_fini(struct reply *reply)
{
    free(reply->tokens.items);
    ir_text_fini(&reply->text);
}
