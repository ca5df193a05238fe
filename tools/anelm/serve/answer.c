#include "tools/anelm/serve/answer.h"

#include "ir/format/json.h"
#include "tools/lm/tokenizer/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <time.h>

#define LOWEST_LOGPROB (-9999.0) /* OpenAI's stand-in for minus infinity, which JSON lacks. */

struct answer {
    struct answerer *answerer;
    struct job *job;
    const struct completion_request *request;
    char id[48];
    int64_t created;
    json_t *logprobs;   /* Of the tokens since the last event; NULL if there are none. */
    int64_t characters; /* In the tokens so far, for `text_offset`. */
    bool has_begun, out_of_memory;
};

static json_t *token_text(const struct anelm_token *token)
{
    return json_from_bytes(token->bytes, token->size_bytes);
}

static json_t *token_logprob(const struct anelm_token *token)
{
    return json_real(fmax(token->logprob, LOWEST_LOGPROB));
}

static json_t *describe_token(const struct anelm_token *token)
{
    json_t *bytes = json_array();
    for (size_t i = 0; i < token->size_bytes; i++)
        bytes = ir_json_with_item(bytes, json_integer((unsigned char)token->bytes[i]));
    return json_pack("{so so so}", "token", token_text(token), "logprob", token_logprob(token),
                     "bytes", bytes);
}

static void record(struct answer *a, const char *list, json_t *item)
{
    a->out_of_memory |= json_array_append_new(json_object_get(a->logprobs, list), item) != 0;
}

static void record_for_chat(struct answer *a, const struct anelm_piece *piece)
{
    json_t *top = json_array();
    for (size_t i = 0; i < piece->top_count; i++)
        top = ir_json_with_item(top, describe_token(&piece->top[i]));
    if (!a->logprobs)
        a->logprobs = json_pack("{s[] sn}", "content", "refusal");
    record(a, "content", ir_json_with(describe_token(piece->token), "top_logprobs", top));
}

static void record_for_text(struct answer *a, const struct anelm_piece *piece)
{
    json_t *top = json_object();
    for (size_t i = 0; i < piece->top_count; i++) {
        json_t *text = token_text(&piece->top[i]);
        const char *key = json_string_value(text);
        size_t length = json_string_length(text);
        if (!json_object_getn(top, key, length))
            a->out_of_memory |=
                json_object_setn_new(top, key, length, token_logprob(&piece->top[i])) != 0;
        json_decref(text);
    }
    if (!a->logprobs)
        a->logprobs = json_pack("{s[] s[] s[] s[]}", "tokens", "token_logprobs", "top_logprobs",
                                "text_offset");
    record(a, "tokens", token_text(piece->token));
    record(a, "token_logprobs", token_logprob(piece->token));
    record(a, "top_logprobs", top);
    record(a, "text_offset", json_integer(a->characters));
    for (size_t i = 0; i < piece->token->size_bytes; i++)
        a->characters += !utf8_is_continuation(piece->token->bytes[i]);
}

/* `text` is NULL in the event that only gives the reason. Uses the logprobs up. */
static json_t *choice(struct answer *a, const char *text, size_t length, const char *reason)
{
    json_t *content = text || !a->request->is_chat ? json_from_bytes(text, length) : NULL;
    const char *key = "text";
    if (a->request->is_chat) {
        key = a->request->streams ? "delta" : "message";
        content =
            json_pack("{ss* so*}", "role", a->has_begun ? NULL : "assistant", "content", content);
    }
    json_t *logprobs = a->logprobs;
    a->logprobs = NULL;
    return json_pack("[{si so so? ss?}]", "index", 0, key, content, "logprobs", logprobs,
                     "finish_reason", reason);
}

static json_t *usage(const struct anelm_reply *reply)
{
    json_int_t prompt = (json_int_t)reply->prompt_token_count,
               added = (json_int_t)reply->token_count;
    return json_pack("{sI sI sI s{sI}}", "prompt_tokens", prompt, "completion_tokens", added,
                     "total_tokens", prompt + added, "prompt_tokens_details", "cached_tokens",
                     (json_int_t)reply->reused_tokens);
}

/* Takes the value over. False if the job should stop. */
static bool send_json(struct answer *a, json_t *value)
{
    struct ir_text text = {0};
    ir_text_puts(&text, a->request->streams ? "data: " : "");
    ir_json_append(&text, value);
    ir_text_puts(&text, a->request->streams ? "\n\n" : "\n");
    a->out_of_memory |= text.failed;
    a->has_begun |= !text.failed;
    bool goes_on = !text.failed && queue_write(a->answerer->queue, a->job, text.bytes, text.length);
    ir_text_fini(&text);
    return goes_on;
}

/* `counted` is the reply whose usage to give, or NULL. */
static bool send_choices(struct answer *a, json_t *choices, const struct anelm_reply *counted)
{
    const char *object = !a->request->is_chat  ? "text_completion"
                         : a->request->streams ? "chat.completion.chunk"
                                               : "chat.completion";
    const char *model = a->request->model->id;
    json_t *value = json_pack("{ss ss sI so so}", "id", a->id, "object", object, "created",
                              (json_int_t)a->created, "model",
                              json_from_bytes(model, strlen(model)), "choices", choices);
    if (counted || a->request->streams_usage)
        value = ir_json_with(value, "usage", counted ? usage(counted) : json_null());
    return send_json(a, value);
}

static bool take_piece(void *user, const struct anelm_piece *piece)
{
    struct answer *a = user;
    if (a->request->generation.logprobs && piece->token && !piece->ends_text)
        (a->request->is_chat ? record_for_chat : record_for_text)(a, piece);
    bool has_event = a->request->streams &&
                     (piece->text_bytes > 0 || a->logprobs || (piece->token && !a->has_begun));
    bool goes_on = has_event
                       ? send_choices(a, choice(a, piece->text, piece->text_bytes, NULL), NULL)
                       : queue_write(a->answerer->queue, a->job, "", 0);
    return goes_on && !a->out_of_memory && !*a->answerer->stopping;
}

static void send_end(struct answer *a, const struct anelm_reply *reply)
{
    static const char done[] = "data: [DONE]\n\n";
    bool ran_out = reply->finish == ANELM_MAX_TOKENS || reply->finish == ANELM_CONTEXT_FULL;
    const char *reason = ran_out ? "length" : "stop";
    if (!a->request->streams) {
        send_choices(a, choice(a, reply->text, reply->text_bytes, reason), reply);
        return;
    }
    send_choices(a, choice(a, NULL, 0, reason), NULL);
    if (a->request->streams_usage)
        send_choices(a, json_array(), reply);
    if (!a->out_of_memory)
        queue_write(a->answerer->queue, a->job, done, strlen(done));
}

static void generate(struct answer *a, struct refusal *refusal)
{
    struct anelm_request generation = a->request->generation;
    generation.callback = take_piece;
    generation.user = a;
    const struct anelm_reply *reply;
    struct anelm_error err;
    enum anelm_status status = anelm_generate(a->answerer->model, &generation, &reply, &err);
    if (status != ANELM_OK) {
        refuse(refusal, status == ANELM_FAILED ? 500 : 400,
               status == ANELM_TOO_LONG ? "context_length_exceeded" : NULL, "%s", err.message);
        return;
    }
    fprintf(stderr,
            "anelm serve: %s: %zu prompt tokens, of which %zu reused; %zu new in %.2f s%s\n",
            a->request->model->id, reply->prompt_token_count, reply->reused_tokens,
            reply->token_count, reply->prefill_seconds + reply->decode_seconds,
            reply->finish == ANELM_CANCELLED ? "; cut short" : "");
    if (reply->finish == ANELM_CANCELLED)
        refuse(refusal, 503, NULL, "the answer was cut short");
    else
        send_end(a, reply);
    if (a->out_of_memory)
        refuse(refusal, 500, NULL, "out of memory");
}

void answer_job(struct answerer *answerer, struct job *job)
{
    struct answer a = {answerer, job, &job->request, .created = time(NULL)};
    snprintf(a.id, sizeof a.id, "%scmpl-%" PRIx64 "-%" PRIu64, job->request.is_chat ? "chat" : "",
             (uint64_t)a.created, ++answerer->answered);
    struct refusal refusal = {0};
    generate(&a, &refusal);
    json_decref(a.logprobs);
    /* Once a stream has begun, its status is out, and an error can only be an event. */
    if (refusal.status && a.has_begun)
        send_json(&a, refusal_json(&refusal));
    queue_finish(answerer->queue, job, refusal.status && !a.has_begun ? &refusal : NULL);
}
