/* anelm bench inference: prefill and decode, as `generate` runs them. */
#include "ir/support/clock.h"
#include "ir/support/integers.h"
#include "tools/anelm/bench/bandwidth.h"
#include "tools/anelm/bench/setup.h"
#include "tools/anelm/commands.h"
#include "tools/lm/inference/session.h"

#include <inttypes.h>
#include <stdio.h>

enum { USUAL_PROMPT = 256, USUAL_TOKENS = 64, MOST_READ_BYTES = 1 << 30 };

struct trial {
    const struct lm_model *model;
    int64_t runs, prompt_tokens, tokens, depth;
    double token_bytes;   /* Of the weights that each token reads. */
    int64_t weight_bytes; /* Of all that are stored. */
    int32_t *ids;
    double *seconds, *read_rates; /* For each run. */
    struct bench_reader reader;

    char prefill_backend[8], decode_backend[8], description[256];
    bool compiled;
    double open_seconds, prefill_rate, decode_rate;
    double dispatches, copied_bytes; /* For each decoded token. */
    double activation_peak, stream_scale;
    double read_rate; /* 0 unless decode ran on the CPU. */
};

/* Feeds `total` more tokens, `stride` at a time. The first run only warms up. */
static bool time_feeds(struct trial *t, struct lm_session *session, int64_t total, int64_t stride,
                       double *out_rate, struct ir_error *err)
{
    int64_t position = lm_session_position(session);
    for (int64_t run = 0; run <= t->runs; run++) {
        double start = ir_seconds();
        for (int64_t i = 0; i < (run ? total : stride); i += stride)
            if (!lm_session_feed(session, t->ids + position + i, stride, err))
                return false;
        t->seconds[run] = ir_seconds() - start;
        lm_session_rewind(session, position);
        /* In turns with decoding, since other work on the machine changes both. */
        if (t->reader.pool)
            t->read_rates[run] = bench_reader_rate(&t->reader);
    }
    *out_rate = (double)total / bench_median(t->seconds + 1, t->runs);
    return true;
}

static bool measure(struct trial *t, struct lm_session *session, int threads, struct ir_error *err)
{
    if (!time_feeds(t, session, t->prompt_tokens, t->prompt_tokens, &t->prefill_rate, err) ||
        (t->depth && !lm_session_feed(session, t->ids, t->depth, err)))
        return false;
    struct anert_device_info before = lm_session_info(session).decode;
    size_t read_bytes = (size_t)ir_min((int64_t)t->token_bytes, MOST_READ_BYTES);
    if ((strcmp(before.backend, "cpu") == 0 &&
         !bench_reader_init(&t->reader, read_bytes, threads, err)) ||
        !time_feeds(t, session, t->tokens, 1, &t->decode_rate, err))
        return false;
    t->read_rate = bench_median(t->read_rates + 1, t->runs);
    struct lm_session_info info = lm_session_info(session);
    double decoded = (double)(t->runs * t->tokens + 1);
    t->dispatches = (double)(info.decode.dispatches - before.dispatches) / decoded;
    t->copied_bytes = (double)(info.decode.copied_bytes - before.copied_bytes) / decoded;
    t->weight_bytes = info.weight_bytes;
    t->compiled = info.compiled;
    t->activation_peak = info.activation_peak;
    t->stream_scale = info.stream_scale;
    snprintf(t->prefill_backend, sizeof t->prefill_backend, "%s",
             anert_device_label(&info.prefill));
    snprintf(t->decode_backend, sizeof t->decode_backend, "%s", anert_device_label(&info.decode));
    snprintf(t->description, sizeof t->description, "%s", info.decode.description);
    return true;
}

static bool run_session(struct trial *t, const struct bench_options *options, struct ir_error *err)
{
    int64_t longest = ir_max(t->prompt_tokens, t->depth + t->tokens);
    struct lm_session_options settings = {
        .prefill_backend =
            options->prefill_backend < 0 ? NULL : cli_backend_name(options->prefill_backend),
        .context = longest > ir_min(LM_DEFAULT_CONTEXT, t->model->context_limit) ? longest : 0};
    double start = ir_seconds();
    struct lm_session *session = bench_open_session(t->model, options, settings, err);
    t->open_seconds = ir_seconds() - start;
    if (!session)
        return false;
    t->ids = calloc((size_t)longest, sizeof *t->ids);
    t->seconds = calloc((size_t)t->runs + 1, sizeof *t->seconds);
    t->read_rates = calloc((size_t)t->runs + 1, sizeof *t->read_rates);
    for (int64_t i = 0; t->ids && i < longest; i++)
        t->ids[i] = (int32_t)(i * 7919 % t->model->vocabulary);
    bool ok = t->ids && t->seconds && t->read_rates
                  ? measure(t, session, (int)options->threads, err)
                  : ir_fail_memory(err);
    free(t->ids);
    free(t->seconds);
    free(t->read_rates);
    bench_reader_fini(&t->reader);
    lm_session_close(session);
    return ok;
}

static void print_table(const struct trial *t)
{
    printf("%s\non %s\n", t->model->folder, t->description);
    printf("start-up  %9.3f s         %s\n", t->open_seconds,
           t->compiled ? "with a compile" : "from the cache");
    printf("prefill   %9.1f tokens/s  %" PRId64 " tokens on %s\n", t->prefill_rate,
           t->prompt_tokens, t->prefill_backend);
    printf("decode    %9.1f tokens/s  %" PRId64 " tokens after %" PRId64
           " on %s, %g dispatches each\n",
           t->decode_rate, t->tokens, t->depth, t->decode_backend, t->dispatches);
    printf("weights   %9.1f GB/s      in decode, from %.1f MB",
           t->decode_rate * t->token_bytes * 1e-9, (double)t->weight_bytes * 1e-6);
    if (t->read_rate > 0)
        printf("; a plain read gives %.1f GB/s", t->read_rate * 1e-9);
    printf("\nstream    %9.0f at most   held at 1/%g of its size\n", t->activation_peak,
           1 / t->stream_scale);
}

static json_t *describe(const struct trial *t)
{
    json_t *report =
        json_pack("{so ss ss ss sb sf sI sf sI sI sf sf sf sf sf sf}", "model",
                  ir_json_from_label(t->model->folder), "backend", t->decode_backend,
                  "prefill_backend", t->prefill_backend, "device", t->description, "compiled",
                  t->compiled, "open_ms", t->open_seconds * 1e3, "prompt_tokens",
                  (json_int_t)t->prompt_tokens, "prefill_tokens_per_s", t->prefill_rate, "tokens",
                  (json_int_t)t->tokens, "depth", (json_int_t)t->depth, "decode_tokens_per_s",
                  t->decode_rate, "dispatches_per_token", t->dispatches, "copied_bytes_per_token",
                  t->copied_bytes, "decode_gb_per_s", t->decode_rate * t->token_bytes * 1e-9,
                  "activation_peak", t->activation_peak, "stream_scale", t->stream_scale);
    report = ir_json_with(report, "weight_bytes", json_integer(t->weight_bytes));
    return t->read_rate > 0 ? ir_json_with(report, "read_gb_per_s", json_real(t->read_rate * 1e-9))
                            : report;
}

static bool bench(const struct lm_model *model, const struct bench_options *options,
                  struct ir_error *err)
{
    int64_t limit = model->context_limit;
    struct trial t = {.model = model,
                      .runs = options->runs,
                      .prompt_tokens = options->prompt_tokens ? options->prompt_tokens
                                                              : ir_min(USUAL_PROMPT, limit),
                      .tokens = options->tokens ? options->tokens : ir_min(USUAL_TOKENS, limit),
                      .depth = options->depth,
                      .token_bytes = options->compression->read_bytes};
    if (t.depth > limit - t.tokens)
        return ir_fail(
            err, "%" PRId64 " tokens after %" PRId64 " are beyond the model's context of %" PRId64,
            t.tokens, t.depth, limit);
    if (!run_session(&t, options, err))
        return false;
    if (options->json)
        return bench_print_json(describe(&t), err);
    print_table(&t);
    return true;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    return bench_main(command, argc, argv, bench);
}

static const struct cli_flag flags[] = {
    {"--prefill-backend", CLI_BACKENDS, CLI_CHOICE, offsetof(struct bench_options, prefill_backend),
     "Another back end for the prompt."},
    {"--prompt-tokens", "N", CLI_COUNT, offsetof(struct bench_options, prompt_tokens),
     "Tokens to prefill (default 256)."},
    {"--tokens", "N", CLI_COUNT, offsetof(struct bench_options, tokens),
     "Tokens to decode (default 64)."},
    {"--depth", "N", CLI_COUNT, offsetof(struct bench_options, depth),
     "Tokens in the context before decode (default 0)."},
    {0},
};

static const struct cli_group groups[] = {
    {"Options", bench_flags}, {"Weights", bench_compress_flags}, {"Workload", flags}, {0}};

const struct cli_command bench_inference_command = {
    .name = "anelm bench inference",
    .operands = "[MODEL]",
    .summary = "Times prefill and decode.",
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
