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
     "0, the default, takes the likeliest token. It is 1 with --top-k or --top-p."},
    {"--top-k", "N", CLI_COUNT, FIELD(sampling.top_k), "Sample among the N likeliest tokens."},
    {"--top-p", "P", CLI_REAL, FIELD(sampling.top_p),
     "Sample among the likeliest tokens that together reach this probability."},
    {"--repeat-penalty", "X", CLI_REAL, FIELD(sampling.repeat_penalty),
     "Above 1, makes the tokens that are in the context less likely."},
    {"--seed", "N", CLI_COUNT, FIELD(sampling.seed), "Repeat a sample; by default a new seed."},
    {"--stop", "TEXT", CLI_LIST, FIELD(stops), "End before this text. May be given again."},
    {"--ignore-eos", NULL, CLI_SWITCH, FIELD(ignores_end), "Go on past an end-of-text token."},
    {"--json", NULL, CLI_SWITCH, FIELD(json), "Print one JSON object for each reply."},
    {0},
};

int writer_settle(const char *command, struct writer_options *options)
{
    struct sampling *sampling = &options->sampling;
    if (isnan(sampling->temperature))
        sampling->temperature = sampling->top_k || sampling->top_p < 1 ? 1 : 0;
    if (sampling->seed < 0)
        sampling->seed = ((int64_t)(ir_seconds() * 1e6) + getpid()) % 1000000000;

    if (sampling->temperature < 0)
        return cli_usage_error(command, "--temperature cannot be negative");
    if (sampling->top_p <= 0 || sampling->top_p > 1)
        return cli_usage_error(command, "--top-p must be above 0, and at most 1");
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

static int print_text(void *user, const char *text, size_t length)
{
    (void)user;
    return fwrite(text, 1, length, stdout) == length && fflush(stdout) == 0 ? 0 : errno;
}

bool writer_open_files(struct writer *out, const char *command,
                       const struct writer_options *options, const char *name, struct ir_error *err)
{
    *out = (struct writer){options, .opened = {.command = command, .options = &options->open}};
    if (!open_files(&out->opened, name, err))
        return false;
    out->replier = (struct replier){
        .sampler = sampler_create(&options->sampling, (int32_t)out->opened.model.vocabulary),
        .tokenizer = out->opened.tokenizer,
        .conventions = &out->opened.conventions,
        .max_tokens = options->max_tokens,
        .stops = options->stops.items,
        .stop_count = options->stops.count,
        .ignores_end = options->ignores_end,
        .emit = options->json ? NULL : print_text,
    };
    return out->replier.sampler || ir_fail_memory(err);
}

bool writer_open_session(struct writer *writer, struct ir_error *err)
{
    if (!open_session(&writer->opened, err))
        return false;
    writer->replier.session = writer->opened.session;
    const struct sampling *sampling = &writer->options->sampling;
    if (sampling->temperature > 0)
        fprintf(stderr, "%s: sampling with --seed %" PRId64 "\n", writer->opened.command,
                sampling->seed);
    return true;
}

void writer_close(struct writer *writer)
{
    sampler_destroy(writer->replier.sampler);
    open_close(&writer->opened);
}

static double rate(int64_t tokens, double seconds)
{
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static json_t *ids_to_json(const struct token_list *ids)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ids->count; i++)
        list = ir_json_with_item(list, json_integer(ids->items[i]));
    return list;
}

static json_t *reply_to_json(const struct writer *writer, const struct token_list *prompt,
                             struct reply *reply)
{
    static const char *const ends[] = {
        [REPLY_END_OF_TEXT] = "end_of_text", [REPLY_STOP_STRING] = "stop_string",
        [REPLY_MAX_TOKENS] = "max_tokens",   [REPLY_CONTEXT_FULL] = "context_full",
        [REPLY_INTERRUPTED] = "interrupted",
    };
    const struct sampling *sampling = &writer->options->sampling;
    json_t *json = ir_json_with(json_object(), "prompt_tokens", ids_to_json(prompt));
    json = ir_json_with(json, "tokens", ids_to_json(&reply->tokens));
    json =
        ir_json_with(json, "text", json_stringn(ir_text_string(&reply->text), reply->text.length));
    json = ir_json_with(json, "finish_reason", json_string(ends[reply->end]));
    json = ir_json_with(json, "seed",
                        sampling->temperature > 0 ? json_integer(sampling->seed) : json_null());
    json = ir_json_with(json, "prefill_tokens", json_integer(reply->prefill_tokens));
    json = ir_json_with(json, "prefill_tokens_per_s",
                        json_real(rate(reply->prefill_tokens, reply->prefill_seconds)));
    json = ir_json_with(json, "dispatches_per_token",
                        reply->decode_tokens ? json_real((double)reply->decode_dispatches /
                                                         (double)reply->decode_tokens)
                                             : json_null());
    return ir_json_with(json, "decode_tokens_per_s",
                        json_real(rate(reply->decode_tokens, reply->decode_seconds)));
}

static void print_speeds(const struct opened_model *opened, const struct reply *reply)
{
    struct lm_session_info info = lm_session_info(opened->session);
    if (reply->end == REPLY_CONTEXT_FULL)
        fprintf(stderr,
                "%s: the text stops here, since the context of %" PRId64 " tokens is full\n",
                opened->command, opened->context);
    fprintf(stderr, "%s: %" PRId64 " in at %.1f tokens/s on %s, %zu out", opened->command,
            reply->prefill_tokens, rate(reply->prefill_tokens, reply->prefill_seconds),
            info.prefill.backend, reply->tokens.count);
    if (reply->decode_tokens)
        fprintf(stderr, " at %.1f tokens/s on %s",
                rate(reply->decode_tokens, reply->decode_seconds), info.decode.backend);
    fputc('\n', stderr);
}

bool writer_reply(struct writer *writer, const struct token_list *prompt, struct reply *out,
                  struct ir_error *err)
{
    bool ok = reply_generate(&writer->replier, prompt, out, err);
    if (out->emit_errno) {
        clearerr(stdout); /* So that it is reported once, and with its cause. */
        return ir_fail(err, "cannot write to standard output: %s", strerror(out->emit_errno));
    }
    if (writer->options->json)
        ok = ok && open_print_json(&writer->opened, reply_to_json(writer, prompt, out), err);
    else if (ok || out->emitted_bytes)
        putchar('\n');
    fflush(stdout);
    if (ok)
        print_speeds(&writer->opened, out);
    return ok;
}
