#include "tools/anelm/generate/writer.h"

#include "ir/format/json.h"
#include "ir/support/clock.h"
#include "tools/lm/tokenizer/utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define FIELD(name) offsetof(struct writer_options, name)

const struct cli_flag writer_flags[] = {
    {"-n, --max-tokens", "N", CLI_COUNT, FIELD(max_tokens), "Stop after this many new tokens."},
    {"--temperature", "T", CLI_REAL, FIELD(sampling.temperature),
     "0, the default, takes the likeliest token. It is 1 with --top-k, --top-p or --min-p."},
    {"--top-k", "N", CLI_COUNT, FIELD(sampling.top_k), "Sample among the N likeliest tokens."},
    {"--top-p", "P", CLI_REAL, FIELD(sampling.top_p),
     "Sample among the likeliest tokens that together reach this probability."},
    {"--min-p", "P", CLI_REAL, FIELD(sampling.min_p),
     "Sample among the tokens with at least this share of the likeliest's probability."},
    {"--repeat-penalty", "X", CLI_REAL, FIELD(sampling.repeat_penalty),
     "Above 1, makes the tokens that are in the context less likely."},
    {"--repeat-window", "N", CLI_COUNT, FIELD(sampling.repeat_window),
     "Apply that penalty to the last N tokens alone."},
    {"--model-sampling", NULL, CLI_SWITCH, FIELD(model_sampling),
     "Take what those flags leave unsaid from the model's generation_config.json."},
    {"--seed", "N", CLI_COUNT, FIELD(sampling.seed), "Repeat a sample; by default a new seed."},
    {"--stop", "TEXT", CLI_LIST, FIELD(stops), "End before this text. May be given again."},
    {"--ignore-eos", NULL, CLI_SWITCH, FIELD(ignore_eos), "Go on past an end-of-text token."},
    {"--json", NULL, CLI_SWITCH, FIELD(json), "Print one JSON object for each reply."},
    {0},
};

const struct cli_flag conversation_flags[] = {
    {"--system", "TEXT", CLI_STRING, FIELD(system),
     "The system prompt, in place of the template's own."},
    TEMPLATE_FLAG,
    {"--tools", "FILE", CLI_STRING, FIELD(tools), "A JSON list of tools, for the template."},
    {"--template-vars", "JSON", CLI_STRING, FIELD(variables),
     "Variables for the template, such as '{\"enable_thinking\": false}'."},
    {0},
};

/* A setting that was not given is NaN, and trips no test here. */
int writer_check(const char *command, const struct writer_options *options)
{
    const struct anelm_sampling *sampling = &options->sampling;
    if (sampling->temperature < 0)
        return cli_usage_error(command, "--temperature cannot be negative");
    if (sampling->top_p <= 0 || sampling->top_p > 1)
        return cli_usage_error(command, "--top-p must be above 0, and at most 1");
    if (sampling->min_p < 0 || sampling->min_p > 1)
        return cli_usage_error(command, "--min-p must be from 0 to 1");
    if (sampling->repeat_penalty <= 0)
        return cli_usage_error(command, "--repeat-penalty must be above 0; 1 is no penalty");
    for (size_t i = 0; i < options->stops.count; i++) {
        const char *stop = options->stops.items[i];
        struct ir_error err;
        if (!*stop)
            return cli_usage_error(command, "--stop cannot be empty");
        if (!utf8_check(stop, strlen(stop), &err))
            return cli_usage_error(command, "--stop: %s", err.message);
    }
    return CLI_SUCCESS;
}

static double given_or(double given, double fallback)
{
    return isnan(given) ? fallback : given;
}

static struct anelm_sampling settle_sampling(struct anelm_sampling given,
                                             const struct anelm_sampling *defaults)
{
    bool narrows = given.top_k > 0 || given.top_p < 1 || given.min_p > 0;
    given.temperature = given_or(given.temperature,
                                 narrows && defaults->temperature == 0 ? 1 : defaults->temperature);
    given.top_k = given.top_k < 0 ? defaults->top_k : given.top_k;
    given.top_p = given_or(given.top_p, defaults->top_p);
    given.min_p = given_or(given.min_p, defaults->min_p);
    given.repeat_penalty = given_or(given.repeat_penalty, defaults->repeat_penalty);
    if (given.seed < 0)
        given.seed = ((int64_t)(ir_seconds() * 1e6) + getpid()) % 1000000000;
    return given;
}

static void print_text(struct writer *writer, const char *text, size_t length)
{
    if (writer->options->json || !length || writer->print_errno)
        return;
    writer->printed_bytes += length;
    if (fwrite(text, 1, length, stdout) != length || fflush(stdout) != 0)
        writer->print_errno = errno;
}

static bool take_piece(void *user, const struct anelm_piece *piece)
{
    struct writer *writer = user;
    print_text(writer, piece->text, piece->text_bytes);
    return !writer->print_errno && !(writer->interrupted && *writer->interrupted);
}

bool writer_open_files(struct writer *out, const char *command,
                       const struct writer_options *options, const char *name, struct ir_error *err)
{
    *out = (struct writer){options, .opened = {.command = command, .options = &options->open},
                           .request = anelm_default_request()};
    if (!open_files(&out->opened, name, err))
        return false;
    struct anelm_request *request = &out->request;
    request->sampling =
        settle_sampling(options->sampling,
                        options->model_sampling ? out->opened.info->suggested : &request->sampling);
    request->max_tokens = options->max_tokens;
    request->stops = options->stops.items;
    request->stop_count = options->stops.count;
    request->ignore_eos = options->ignore_eos;
    request->reuse_all = true;
    request->callback = take_piece;
    request->user = out;
    return true;
}

bool writer_open_conversation(struct writer *writer, const char *name, struct ir_error *err)
{
    const struct writer_options *options = writer->options;
    if (options->system && !utf8_check(options->system, strlen(options->system), err))
        return ir_fail_in(err, "--system");
    if (options->tools && !utf8_read_file(options->tools, &writer->tools, err))
        return false;
    writer->request.prompt.tools_json = options->tools ? ir_text_string(&writer->tools) : NULL;
    writer->request.prompt.variables_json = options->variables;

    const struct anelm_message messages[] = {{"system", options->system}, {"user", "Hello"}};
    struct anelm_prompt trial = writer->request.prompt;
    trial.messages = options->system ? messages : messages + 1;
    trial.message_count = options->system ? 2 : 1;
    const int32_t *tokens;
    size_t count;
    if (!open_tokenize(&writer->opened, &trial, &tokens, &count, err))
        return false;
    if (!options->open.chat_template && !writer->opened.info->has_chat_template)
        fprintf(stderr,
                "%s: %s has no chat template, so turns are plain 'User:' and 'Assistant:' "
                "lines\n",
                writer->opened.command, name);
    return true;
}

bool writer_open_session(struct writer *writer, struct ir_error *err)
{
    if (!open_session(&writer->opened, err))
        return false;
    const struct anelm_sampling *sampling = &writer->request.sampling;
    if (sampling->temperature > 0)
        fprintf(stderr, "%s: sampling with --seed %" PRId64 "\n", writer->opened.command,
                sampling->seed);
    return true;
}

void writer_close(struct writer *writer)
{
    ir_text_fini(&writer->tools);
    open_close(&writer->opened);
}

static double rate(size_t tokens, double seconds)
{
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static json_t *ids_to_json(const int32_t *ids, size_t count)
{
    json_t *list = json_array();
    for (size_t i = 0; i < count; i++)
        list = ir_json_with_item(list, json_integer(ids[i]));
    return list;
}

static json_t *reply_to_json(const struct writer *writer, const struct anelm_reply *reply)
{
    static const char *const reasons[] = {
        [ANELM_END_OF_TEXT] = "end_of_text", [ANELM_STOP_STRING] = "stop_string",
        [ANELM_MAX_TOKENS] = "max_tokens",   [ANELM_CONTEXT_FULL] = "context_full",
        [ANELM_CANCELLED] = "interrupted",
    };
    const struct anelm_sampling *sampling = &writer->request.sampling;
    json_t *json = ir_json_with(json_object(), "prompt_tokens",
                                ids_to_json(reply->prompt_tokens, reply->prompt_token_count));
    json = ir_json_with(json, "tokens", ids_to_json(reply->tokens, reply->token_count));
    json = ir_json_with(json, "text", json_stringn(reply->text, reply->text_bytes));
    json = ir_json_with(json, "finish_reason", json_string(reasons[reply->finish]));
    json = ir_json_with(json, "seed",
                        sampling->temperature > 0 ? json_integer(sampling->seed) : json_null());
    json = ir_json_with(json, "cache_capacity", json_integer(reply->cache_capacity));
    json = ir_json_with(json, "prefill_tokens", json_integer((json_int_t)reply->prefill_tokens));
    json = ir_json_with(json, "prefill_tokens_per_s",
                        json_real(rate(reply->prefill_tokens, reply->prefill_seconds)));
    json = ir_json_with(json, "dispatches_per_token",
                        reply->decode_tokens ? json_real((double)reply->decode_dispatches /
                                                         (double)reply->decode_tokens)
                                             : json_null());
    return ir_json_with(json, "decode_tokens_per_s",
                        json_real(rate(reply->decode_tokens, reply->decode_seconds)));
}

static void print_speeds(const struct opened_model *opened, const struct anelm_reply *reply)
{
    const struct anelm_info *info = opened->info;
    if (reply->finish == ANELM_CONTEXT_FULL)
        fprintf(stderr,
                "%s: the text stops here, since the context of %" PRId64 " tokens is full\n",
                opened->command, info->context);
    fprintf(stderr, "%s: %zu in at %.1f tokens/s on %s, %zu out", opened->command,
            reply->prefill_tokens, rate(reply->prefill_tokens, reply->prefill_seconds),
            info->prefill->backend, reply->token_count);
    if (reply->decode_tokens)
        fprintf(stderr, " at %.1f tokens/s on %s",
                rate(reply->decode_tokens, reply->decode_seconds), info->decode->backend);
    fputc('\n', stderr);
}

const struct anelm_reply *writer_reply(struct writer *writer, struct ir_error *err)
{
    /* Each reply of a chat draws other numbers, which all follow from the one seed. */
    struct anelm_request request = writer->request;
    request.sampling.seed = (request.sampling.seed ^ writer->replies++ << 32) & INT64_MAX;
    writer->printed_bytes = 0;
    writer->print_errno = 0;
    const struct anelm_reply *reply;
    struct anelm_error cause;
    bool ok =
        open_check(anelm_generate(writer->opened.model, &request, &reply, &cause), &cause, err);
    if (ok) /* An interrupt may have come while text was held back. */
        print_text(writer, reply->text + writer->printed_bytes,
                   reply->text_bytes - writer->printed_bytes);
    if (writer->print_errno) {
        clearerr(stdout); /* So that it is reported once, and with its cause. */
        ir_error_set(err, "cannot write to standard output: %s", strerror(writer->print_errno));
        return NULL;
    }
    if (writer->options->json)
        ok = ok && open_print_json(&writer->opened, reply_to_json(writer, reply), err);
    else if (ok || writer->printed_bytes)
        putchar('\n');
    fflush(stdout);
    if (!ok)
        return NULL;
    print_speeds(&writer->opened, reply);
    return reply;
}
