#include "tools/lm/inference/reply.h"

#include "ir/support/clock.h"
#include "ir/support/integers.h"
#include "ir/support/vec.h"

#include <stdlib.h>

/* A prompt can be cancelled after each run of this many tokens, which is whole blocks. */
enum { PREFILL_RUN = 256 };

struct generation {
    const struct replier *replier;
    const struct anelm_request *request;
    struct reply *reply;
    struct sampler *sampler;
    struct token_decoder decoder;
    size_t released_bytes; /* Of the text, which no stop string can claim any more. */
    bool finished;

    /* What a piece points to. The first token is the chosen one. */
    struct ir_text piece_text, spellings;
    struct anelm_token tokens[1 + ANELM_MAX_TOP_LOGPROBS];
};

static void finish(struct generation *g, enum anelm_finish why)
{
    if (!g->finished)
        g->reply->public.finish = why;
    g->finished = true;
}

static void deliver(struct generation *g, const struct anelm_piece *piece)
{
    if (g->request->callback && !g->request->callback(g->request->user, piece))
        finish(g, ANELM_CANCELLED);
}

/* Returns the logits after the prompt, or after as much of it as ran before it was cancelled. */
static const float *prefill(struct generation *g, struct ir_error *err)
{
    struct lm_session *session = g->replier->session;
    struct anelm_reply *public = &g->reply->public;
    const int32_t *prompt = g->reply->prompt.items;
    int64_t count = (int64_t)g->reply->prompt.count;
    lm_session_reuse(session, prompt, count, !g->request->reuse_all);
    int64_t at = lm_session_position(session);
    public->reused_tokens = (size_t)at;
    if (!lm_session_reserve(session, count, err))
        return NULL;

    double start = ir_seconds();
    const float *logits;
    do {
        int64_t run = ir_min(count - at, PREFILL_RUN);
        logits = g->request->reuse_all ? lm_session_prefill(session, prompt + at, run, err)
                                       : lm_session_prefill_blocks(session, prompt + at, run, err);
        at += run;
        public->prefill_tokens += (size_t)run;
        if (logits && at < count)
            deliver(g, &(struct anelm_piece){.text = ""});
    } while (logits && at < count && !g->finished);
    public->prefill_seconds = ir_seconds() - start;
    return logits;
}

/* The request's stop strings, and then the end of a turn. NULL past the last. */
static const char *stop_at(const struct generation *g, size_t index)
{
    size_t count = g->request->stop_count;
    if (index < count)
        return g->request->stops[index];
    return index == count ? g->replier->end_of_turn : NULL;
}

/* Returns how much of the text no stop string can claim. One that has appeared cuts the text. */
static size_t apply_stops(struct generation *g)
{
    struct ir_text *text = &g->reply->text;
    size_t safe = text->length;
    const char *stop;
    for (size_t at = g->released_bytes; at < text->length; at++) {
        for (size_t i = 0; (stop = stop_at(g, i)); i++) {
            size_t left = text->length - at, length = strnlen(stop, left);
            if (memcmp(text->bytes + at, stop, length) != 0)
                continue;
            if (!stop[length]) {
                finish(g, i < g->request->stop_count ? ANELM_STOP_STRING : ANELM_END_OF_TEXT);
                g->decoder.held_count = 0;
                return text->length = at;
            }
            safe = at < safe ? at : safe;
        }
    }
    return safe;
}

static bool ends_text(const struct generation *g, int32_t token)
{
    return !g->request->ignore_eos && (token == g->replier->end_of_turn_id ||
                                       conventions_ends_text(g->replier->conventions, token));
}

/* Adds a token to the text, and gives the piece what may now be shown. */
static void take_token(struct generation *g, int32_t token, struct anelm_piece *piece)
{
    struct lm_session *session = g->replier->session;
    struct ir_text *text = &g->reply->text;
    piece->ends_text = ends_text(g, token);
    if (piece->ends_text)
        finish(g, ANELM_END_OF_TEXT);
    else
        token_decoder_put(&g->decoder, token, text);
    size_t end = apply_stops(g);
    if ((int64_t)g->reply->tokens.count == g->request->max_tokens)
        finish(g, ANELM_MAX_TOKENS);
    if (lm_session_position(session) == lm_session_info(session).context)
        finish(g, ANELM_CONTEXT_FULL);
    if (g->finished) {
        token_decoder_flush(&g->decoder, text);
        end = text->length;
    }
    g->piece_text.length = 0;
    piece->text_bytes = end - g->released_bytes;
    ir_text_append(&g->piece_text, ir_text_string(text) + g->released_bytes, piece->text_bytes);
    piece->text = ir_text_string(&g->piece_text);
    g->released_bytes = end;
}

static void describe_tokens(struct generation *g, int32_t token, const float *logits,
                            struct anelm_piece *piece)
{
    int32_t ids[IR_COUNT_OF(g->tokens)] = {token};
    size_t wanted = (size_t)g->request->top_logprobs;
    bool scores = g->request->logprobs || wanted;
    double total = scores ? log_sum_exp(logits, g->replier->vocabulary) : 0;
    piece->token = &g->tokens[0];
    piece->top = &g->tokens[1];
    piece->top_count = wanted ? sampler_rank(g->sampler, logits, wanted, ids + 1) : 0;

    g->spellings.length = 0;
    for (size_t i = 0; i <= piece->top_count; i++) {
        size_t start = g->spellings.length;
        tokenizer_spell(g->replier->tokenizer, ids[i], &g->spellings);
        g->tokens[i] = (struct anelm_token){.id = ids[i],
                                            .logprob = scores ? logits[ids[i]] - total : 0,
                                            .size_bytes = g->spellings.length - start};
        ir_text_putc(&g->spellings, '\0');
    }
    for (size_t i = 0, at = 0; i <= piece->top_count; at += g->tokens[i++].size_bytes + 1)
        g->tokens[i].bytes = g->spellings.bytes + at;
}

static bool decode(struct generation *g, const float *logits, struct ir_error *err)
{
    struct lm_session *session = g->replier->session;
    while (!g->finished) {
        int32_t token;
        struct anelm_piece piece = {0};
        if (!sampler_choose(g->sampler, logits, lm_session_tokens(session),
                            (size_t)lm_session_position(session), &token, err))
            return false;
        if (!ir_vec_push(&g->reply->tokens, token))
            return ir_fail_memory(err);
        take_token(g, token, &piece);
        describe_tokens(g, token, logits, &piece);
        if (g->reply->text.failed || g->piece_text.failed || g->spellings.failed)
            return ir_fail_memory(err);
        deliver(g, &piece);
        if (!g->finished && !(logits = lm_session_feed(session, &token, 1, err)))
            return false;
        g->reply->public.decode_tokens += !g->finished;
    }
    token_decoder_flush(&g->decoder, &g->reply->text);
    return true;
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

static bool run(struct generation *g, struct ir_error *err)
{
    struct lm_session *session = g->replier->session;
    const float *logits = prefill(g, err);
    if (!logits)
        return false;
    if (g->request->max_tokens == 0)
        finish(g, ANELM_MAX_TOKENS);
    uint64_t dispatches = lm_session_info(session).decode.dispatches;
    double start = ir_seconds();
    bool ok = decode(g, logits, err);
    g->reply->public.decode_seconds = ir_seconds() - start;
    g->reply->public.decode_dispatches = lm_session_info(session).decode.dispatches - dispatches;
    return ok;
}

bool reply_generate(const struct replier *replier, struct reply *reply, struct ir_error *err)
{
    struct generation g = {
        .replier = replier,
        .request = replier->request,
        .reply = reply,
        .sampler = sampler_create(&replier->request->sampling, (int32_t)replier->vocabulary),
        .decoder = start_decoder(replier, &reply->prompt),
    };
    bool ok = g.sampler ? run(&g, err) : ir_fail_memory(err);
    sampler_destroy(g.sampler);
    ir_text_fini(&g.piece_text);
    ir_text_fini(&g.spellings);

    struct anelm_reply *public = &reply->public;
    public->text = ir_text_string(&reply->text);
    public->text_bytes = reply->text.length;
    public->prompt_tokens = reply->prompt.items;
    public->prompt_token_count = reply->prompt.count;
    public->tokens = reply->tokens.items;
    public->token_count = reply->tokens.count;
    public->cache_capacity = lm_session_info(replier->session).capacity;
    public->seed = replier->request->sampling.seed;
    return ok && (!reply->text.failed || ir_fail_memory(err));
}

void reply_fini(struct reply *reply)
{
    free(reply->prompt.items);
    free(reply->tokens.items);
    ir_text_fini(&reply->text);
    *reply = (struct reply){0};
}
