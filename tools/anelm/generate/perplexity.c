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
    int64_t vocabulary;
    const int32_t *window;
    int64_t tokens, windows;
    double total_loss, seconds;
};

static void add_loss(void *user, int64_t index, const float *logits)
{
    struct score *score = user;
    float top = logits[0];
    for (int64_t i = 1; i < score->vocabulary; i++)
        top = logits[i] > top ? logits[i] : top;
    double sum = 0;
    for (int64_t i = 0; i < score->vocabulary; i++)
        sum += expf(logits[i] - top);
    score->total_loss += log(sum) + top - logits[score->window[index + 1]];
    score->tokens++;
}

static bool score_windows(struct opened_model *opened, const struct token_list *ids,
                          struct score *score, struct ir_error *err)
{
    double start = ir_seconds();
    int64_t count = (int64_t)ids->count;
    for (int64_t at = 0; at + 1 < count; at += opened->context) {
        int64_t length = count - at < opened->context ? count - at : opened->context;
        open_show_progress(opened, "scoring", (double)at / (double)count);
        score->window = ids->items + at;
        score->windows++;
        lm_session_rewind(opened->session, 0);
        if (!lm_session_score(opened->session, score->window, length - 1, add_loss, score, err))
            return false;
    }
    open_show_progress(opened, "scoring", 1);
    score->seconds = ir_seconds() - start;
    return true;
}

static bool print_score(const struct opened_model *opened, const struct score *score, bool json,
                        struct ir_error *err)
{
    double loss = score->total_loss / (double)score->tokens;
    double rate = (double)score->tokens / score->seconds;
    if (!isfinite(exp(loss)))
        return ir_fail(err, "the mean loss is %g, which is too high to give a perplexity", loss);
    fprintf(stderr, "%s: %" PRId64 " scored in windows of %" PRId64 ", at %.1f tokens/s on %s\n",
            opened->command, score->tokens, opened->context, rate,
            lm_session_info(opened->session).prefill.backend);
    if (!json) {
        printf("%.4f\n", exp(loss));
        return true;
    }
    json_t *object = json_pack("{sf sf sI sI sf}", "perplexity", exp(loss), "loss", loss, "tokens",
                               (json_int_t)score->tokens, "windows", (json_int_t)score->windows,
                               "tokens_per_s", rate);
    return open_print_json(opened, object, err);
}

static bool read_ids(struct opened_model *opened, const char *path, struct token_list *out,
                     struct ir_error *err)
{
    struct ir_text text = {0};
    bool ok = utf8_read_file(path, &text, err) &&
              (open_encode(opened, ir_text_string(&text), text.length, TOKENS_FRAMED, out, err) ||
               ir_fail_in(err, "%s", path));
    ir_text_fini(&text);
    return ok && (out->count >= 2 ||
                  ir_fail(err, "%s: scoring takes at least 2 tokens, found %zu", path, out->count));
}

static bool measure(const char *command, const struct options *options, const char *model,
                    const char *path, struct ir_error *err)
{
    struct opened_model opened = {.command = command, .options = &options->open};
    struct token_list ids = {0};
    bool ok = open_files(&opened, model, err) && read_ids(&opened, path, &ids, err) &&
              (opened.context >= 2 || ir_fail(err, "scoring takes a context of at least 2")) &&
              open_session(&opened, err);
    struct score score = {.vocabulary = opened.model.vocabulary};
    ok = ok && score_windows(&opened, &ids, &score, err) &&
         print_score(&opened, &score, options->json, err);
    free(ids.items);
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
