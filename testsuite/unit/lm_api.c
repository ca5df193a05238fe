// RUN: rm -rf %t && mkdir %t && cd %t && %python %S/Inputs/make_lm.py && ANELM_CACHE=cache %self
/* libanelm through its public header, on a small random model with two adapters. */
#include "ir/support/text.h"
#include "testsuite/support/check.h"
#include "tools/lm/anelm.h"

#include <math.h>
#include <pthread.h>

enum { MAX_NEW = 12 };

/* What a callback has seen. */
struct record {
    struct ir_text text;
    double logprobs[MAX_NEW];
    int32_t ids[MAX_NEW];
    int tokens, idle_calls;
    int cancel_at_call; /* From 1; 0 is never. */
};

static bool keep(void *user, const struct anelm_piece *piece)
{
    struct record *record = user;
    CHECK_INT(piece->text[piece->text_bytes], 0);
    ir_text_append(&record->text, piece->text, piece->text_bytes);
    record->idle_calls += !piece->token;
    if (piece->token) {
        CHECK_INT(piece->top_count, 3);
        CHECK(piece->top[0].logprob >= piece->top[1].logprob);
        CHECK(piece->top[1].logprob >= piece->top[2].logprob);
        CHECK(piece->top[0].logprob >= piece->token->logprob && piece->top[0].logprob < 0);
        if (piece->token->id < 256)
            CHECK(piece->token->size_bytes == 1 &&
                  (uint8_t)piece->token->bytes[0] == piece->token->id);
        record->ids[record->tokens] = piece->token->id;
        record->logprobs[record->tokens++] = piece->token->logprob;
    }
    return record->tokens + record->idle_calls != record->cancel_at_call;
}

static struct anelm_model *open_model(const char *backend)
{
    struct anelm_options options = anelm_default_options();
    options.backend = backend;
    options.adapters = (const char *const[]){"p", "other=q"};
    options.adapter_count = 2;
    struct anelm_model *model;
    struct anelm_error err;
    if (anelm_open("m", &options, &model, &err) != ANELM_OK)
        CHECK_STRING(err.message, "");
    REQUIRE(model);
    return model;
}

static int32_t ids[600];

static struct anelm_request request_for(size_t token_count, const char *adapter)
{
    struct anelm_request request = anelm_default_request();
    request.prompt = (struct anelm_prompt){.tokens = ids, .token_count = token_count};
    request.adapter = adapter;
    request.max_tokens = MAX_NEW;
    request.ignore_eos = true;
    request.top_logprobs = 3;
    request.sampling.temperature = 1;
    request.sampling.seed = 5;
    request.callback = keep;
    return request;
}

static const struct anelm_reply *run(struct anelm_model *model, struct anelm_request request,
                                     struct record *record)
{
    const struct anelm_reply *reply;
    struct anelm_error err;
    request.user = record;
    if (anelm_generate(model, &request, &reply, &err) != ANELM_OK)
        CHECK_STRING(err.message, "");
    REQUIRE(reply);
    if (reply->finish != ANELM_CANCELLED)
        CHECK(record->text.length == reply->text_bytes &&
              memcmp(ir_text_string(&record->text), reply->text, reply->text_bytes) == 0);
    ir_text_fini(&record->text);
    return reply;
}

static bool same(const struct record *a, const struct record *b)
{
    bool alike = a->tokens == b->tokens;
    for (int i = 0; alike && i < a->tokens; i++)
        alike = a->ids[i] == b->ids[i] && a->logprobs[i] == b->logprobs[i];
    return alike;
}

/* Whatever came before, to the bit. */
static void check_reuse(const char *backend, size_t block)
{
    const struct {
        size_t tokens;
        const char *adapter;
        size_t shared;
    } requests[] = {{150, NULL, 0},  {600, "p", 150},   {290, "p", 289},
                    {131, "p", 130}, {131, "other", 0}, {140, ANELM_NO_ADAPTER, 0}};
    struct anelm_model *busy = open_model(backend);
    struct record records[IR_COUNT_OF(requests)] = {0};
    for (size_t i = 0; i < IR_COUNT_OF(requests); i++) {
        struct anelm_request request = request_for(requests[i].tokens, requests[i].adapter);
        const struct anelm_reply *reply = run(busy, request, &records[i]);
        CHECK_INT(reply->reused_tokens, requests[i].shared / block * block);
        CHECK_INT(reply->prefill_tokens, requests[i].tokens - reply->reused_tokens);
        CHECK(reply->finish == ANELM_MAX_TOKENS && reply->token_count == MAX_NEW);

        struct anelm_model *fresh = open_model(backend);
        struct record alone = {0};
        run(fresh, request, &alone);
        CHECK_STRING(same(&records[i], &alone) ? "" : backend, "");
        anelm_close(fresh);
    }
    CHECK(!same(&records[3], &records[4]));
    anelm_close(busy);
}

static void check_cancelling(struct anelm_model *model)
{
    struct record early = {.cancel_at_call = 1}, late = {.cancel_at_call = 3};
    const struct anelm_reply *reply = run(model, request_for(600, NULL), &early);
    CHECK(reply->finish == ANELM_CANCELLED && !reply->token_count && reply->prefill_tokens == 256);
    reply = run(model, request_for(5, NULL), &late);
    CHECK(reply->finish == ANELM_CANCELLED && reply->token_count == 3 && reply->decode_tokens == 2);
}

static void check_scores(struct anelm_model *model)
{
    struct record record = {0};
    run(model, request_for(2, "other"), &record);
    int32_t text[2 + MAX_NEW] = {ids[0], ids[1]};
    memcpy(text + 2, record.ids, sizeof record.ids);
    double logprobs[1 + MAX_NEW];
    CHECK_INT(anelm_score(model, "other", text, IR_COUNT_OF(text), logprobs, NULL), ANELM_OK);
    for (int i = 0; i < MAX_NEW; i++)
        CHECK_NEAR(logprobs[i + 1], record.logprobs[i], 0.02);
}

static void check_text(struct anelm_model *model)
{
    const int32_t *tokens;
    const char *text;
    size_t count;
    REQUIRE(!anelm_tokenize(model, &(struct anelm_prompt){.text = "the é<|im_end|>"}, &tokens,
                            &count, NULL));
    CHECK_INT(count, 5);
    REQUIRE(!anelm_detokenize(model, tokens, count, &text, NULL, NULL));
    CHECK_STRING(text, "the é<|im_end|>");

    struct anelm_prompt chat = {.messages_json = "[{\"role\": \"user\", \"content\": \"Hi\"}]"};
    REQUIRE(!anelm_tokenize(model, &chat, &tokens, &count, NULL));
    REQUIRE(!anelm_detokenize(model, tokens, count, &text, NULL, NULL));
    CHECK_STRING(text, "User: Hi\nAssistant:");
}

static void check_refusal(struct anelm_model *model, struct anelm_request request,
                          enum anelm_status status, const char *message)
{
    struct anelm_error err = {""};
    CHECK_INT(anelm_generate(model, &request, NULL, &err), status);
    CHECK_CONTAINS(err.message, message);
}

static void check_mistakes(struct anelm_model *model)
{
    struct anelm_request request = request_for(1, "m");
    check_refusal(model, request, ANELM_INVALID, "the choices are off, p, other");
    check_refusal(NULL, request, ANELM_INVALID, "cannot be NULL");
    check_refusal(model, anelm_default_request(), ANELM_INVALID, "needs one of text, tokens");
    request.sampling.top_p = NAN;
    check_refusal(model, request, ANELM_INVALID, "top_p");
    request = request_for(1, NULL);
    request.stop_count = 1;
    check_refusal(model, request, ANELM_INVALID, "stop string");
    request = anelm_default_request();
    request.prompt = (struct anelm_prompt){.tokens = (int32_t[]){-1}, .token_count = 1};
    check_refusal(model, request, ANELM_INVALID, "the id -1");
    request.prompt = (struct anelm_prompt){.messages_json = "[{"};
    check_refusal(model, request, ANELM_INVALID, "invalid JSON");
    request.prompt = (struct anelm_prompt){.messages = &(struct anelm_message){0}, 1};
    check_refusal(model, request, ANELM_INVALID, "message 1 lacks");
    CHECK_INT(anelm_set_context(model, 100, NULL), ANELM_OK);
    check_refusal(model, request_for(101, NULL), ANELM_TOO_LONG, "the context holds 100");
    CHECK(!anelm_get_info(model)->decode);
    CHECK_INT(anelm_set_context(model, 0, NULL), ANELM_OK);

    struct anelm_model *none;
    CHECK(anelm_open(NULL, NULL, &none, NULL) == ANELM_INVALID && !none);
    CHECK(anelm_load(NULL, NULL) && anelm_set_context(NULL, 0, NULL));
    CHECK(anelm_tokenize(model, NULL, NULL, NULL, NULL) &&
          anelm_add_adapter(model, NULL, NULL, NULL));
    CHECK(anelm_detokenize(model, NULL, 1, NULL, NULL, NULL) &&
          anelm_score(model, NULL, NULL, 2, NULL, NULL));
    CHECK(!anelm_get_info(NULL) && !anelm_adapter_name(NULL, 0));
    anelm_close(NULL);
}

static void *intrude(void *model)
{
    check_refusal(model, request_for(1, NULL), ANELM_INVALID, "another thread is using");
    return NULL;
}

static bool interfere(void *model, const struct anelm_piece *piece)
{
    (void)piece;
    pthread_t thread;
    REQUIRE(pthread_create(&thread, NULL, intrude, model) == 0 && pthread_join(thread, NULL) == 0);
    check_refusal(model, request_for(1, NULL), ANELM_INVALID, "a callback cannot run");
    check_text(model);
    return true;
}

static void check_one_call_at_a_time(struct anelm_model *model)
{
    struct record alone = {0};
    run(model, request_for(5, NULL), &alone);
    struct anelm_request request = request_for(5, NULL);
    request.callback = interfere;
    request.user = model;
    const struct anelm_reply *reply;
    REQUIRE(anelm_generate(model, &request, &reply, NULL) == ANELM_OK);
    CHECK(memcmp(reply->tokens, alone.ids, sizeof alone.ids) == 0);
}

int main(void)
{
    for (size_t i = 0; i < IR_COUNT_OF(ids); i++)
        ids[i] = (int32_t)(i * i % 251);
    struct anelm_model *model = open_model("cpu");
    check_mistakes(model);
    check_text(model);
    check_cancelling(model);
    check_scores(model);
    check_one_call_at_a_time(model);
    anelm_close(model);
    check_reuse("cpu", 32);
    check_reuse("sim", 128);
    return check_status();
}
