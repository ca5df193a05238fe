/* anelm perplexity: how well a model predicts a file. The tokens are cut into disjoint windows of
 * the context's length, and every token but a window's first is scored. */
#include "ir/support/clock.h"
#include "tools/anelm/commands.h"
#include "tools/anelm/generate/open.h"
#include "tools/lm/tokenizer/utf8.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

struct options {
    struct open_options open;
    bool json;
};

static const struct cli_flag flags[] = {
    {"--json", NULL, CLI_SWITCH, offsetof(struct options, json), "Print one JSON object."},
    {0},
};

struct score {
    const int32_t *ids;
    size_t id_count;
    int64_t tokens, windows;
    double total_loss, seconds;
};

static bool score_windows(struct opened_model *opened, struct score *score, struct ir_error *err)
{
    double start = ir_seconds();
    size_t count = score->id_count, context = (size_t)opened->info->context;
    double *logprobs = calloc(context, sizeof *logprobs);
    bool ok = logprobs || ir_fail_memory(err);
    for (size_t at = 0; ok && at + 1 < count; at += context) {
        size_t length = count - at < context ? count - at : context;
        struct anelm_error cause;
        progress_show(&opened->progress, "scoring", (double)at / (double)count);
        ok = open_check(anelm_score(opened->model, NULL, score->ids + at, length, logprobs, &cause),
                        &cause, err);
        for (size_t i = 0; i + 1 < length; i++)
            score->total_loss -= logprobs[i];
        score->tokens += (int64_t)length - 1;
        score->windows++;
    }
    progress_show(&opened->progress, "scoring", 1);
    score->seconds = ir_seconds() - start;
    free(logprobs);
    return ok;
}

static bool print_score(const struct opened_model *opened, const struct score *score, bool json,
                        struct ir_error *err)
{
    double loss = score->total_loss / (double)score->tokens;
    double rate = (double)score->tokens / score->seconds;
    if (!isfinite(exp(loss)))
        return ir_fail(err, "the mean loss is %g, which is too high to give a perplexity", loss);
    fprintf(stderr, "%s: %" PRId64 " scored in windows of %" PRId64 ", at %.1f tokens/s on %s\n",
            opened->command, score->tokens, opened->info->context, rate,
            opened->info->prefill->backend);
    if (!json) {
        printf("%.4f\n", exp(loss));
        return true;
    }
    json_t *object = json_pack("{sf sf sI sI sf}", "perplexity", exp(loss), "loss", loss, "tokens",
                               (json_int_t)score->tokens, "windows", (json_int_t)score->windows,
                               "tokens_per_s", rate);
    return open_print_json(opened, object, err);
}

static bool read_ids(struct opened_model *opened, const char *path, struct score *score,
                     struct ir_error *err)
{
    struct ir_text text = {0};
    bool ok = utf8_read_file(path, &text, err);
    struct anelm_prompt prompt = {.text = ir_text_string(&text), .text_bytes = text.length};
    ok = ok && (open_tokenize(opened, &prompt, &score->ids, &score->id_count, err) ||
                ir_fail_in(err, "%s", path));
    ir_text_fini(&text);
    return ok &&
           (score->id_count >= 2 ||
            ir_fail(err, "%s: scoring takes at least 2 tokens, found %zu", path, score->id_count));
}

static bool measure(const char *command, const struct options *options, const char *model,
                    const char *path, struct ir_error *err)
{
    struct opened_model opened = {.command = command, .options = &options->open};
    struct score score = {0};
    bool ok =
        open_files(&opened, model, err) && read_ids(&opened, path, &score, err) &&
        (opened.info->context >= 2 || ir_fail(err, "scoring takes a context of at least 2")) &&
        open_session(&opened, err) && score_windows(&opened, &score, err) &&
        print_score(&opened, &score, options->json, err);
    open_close(&opened);
    return ok;
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct options options = {.open = OPEN_DEFAULTS};
    struct cli_arguments arguments;
    struct ir_error err;
    int status = CLI_SUCCESS;
    if (!cli_parse(command, argc, argv, &options, &arguments))
        status = arguments.exit_code;
    else if (!measure(command->name, &options, arguments.operands.items[0],
                      arguments.operands.items[1], &err))
        status = cli_error(command->name, "%s", err.message);
    ir_arena_fini(&arguments.arena);
    return status;
}

static const struct cli_group groups[] = {{"Output", flags}, {"Model", open_flags}, {0}};

const struct cli_command perplexity_command = {
    .name = "anelm perplexity",
    .operands = "MODEL FILE",
    .summary = "Measures how well a model predicts a text.",
    .min_operands = 2,
    .max_operands = 2,
    .groups = groups,
    .run = run,
};
