/* anelm generate: continues a text. */
#include "ir/support/integers.h"
#include "ir/support/vec.h"
#include "tools/anelm/commands.h"
#include "tools/anelm/generate/writer.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { DEFAULT_MAX_TOKENS = 128 };

struct options {
    struct writer_options writer;
    const char *prompt, *prompt_file;
};

static const struct cli_flag flags[] = {
    {"-p, --prompt", "TEXT", CLI_STRING, offsetof(struct options, prompt),
     "The text to continue; - or no prompt reads stdin."},
    {"-f, --prompt-file", "FILE", CLI_STRING, offsetof(struct options, prompt_file),
     "The same from a file."},
    {0},
};

static bool read_prompt(const struct options *options, struct ir_text *out, struct ir_error *err)
{
    if (!options->prompt || strcmp(options->prompt, "-") == 0)
        return utf8_read_file(options->prompt_file ? options->prompt_file : "-", out, err);
    ir_text_puts(out, options->prompt);
    return !out->failed || ir_fail_memory(err);
}

/* With no --ctx, a long prompt gets as much of the model's context as it needs. The room for new
 * tokens is bounded, since a huge --max-tokens is a way to say "no limit". */
static void widen_context(struct writer *writer, int64_t prompt_tokens)
{
    struct opened_model *opened = &writer->opened;
    int64_t limit = opened->model.context_limit;
    int64_t room = ir_min(writer->options->max_tokens, opened->context / 4);
    while (!opened->options->context && opened->context < limit &&
           opened->context < prompt_tokens + room)
        opened->context = ir_min(2 * opened->context, limit);
}

static bool encode_prompt(struct writer *writer, struct ir_text *text, struct token_list *out,
                          struct ir_error *err)
{
    struct opened_model *opened = &writer->opened;
    if (!open_encode(opened, ir_text_string(text), text->length, TOKENS_FRAMED, out, err))
        return ir_fail_in(err, "the prompt");
    widen_context(writer, (int64_t)out->count);
    if (out->count)
        return open_check_fit(opened, "the prompt", out->count, err);
    int32_t start = opened->conventions.start_id;
    if (start < 0 || start >= opened->model.vocabulary)
        return ir_fail(err, "the prompt is empty, and the model has no token to start a text with");
    return ir_vec_push(out, start) || ir_fail_memory(err);
}

static bool generate(const char *command, const struct options *options, const char *model,
                     struct ir_error *err)
{
    struct writer writer;
    struct ir_text text = {0};
    struct token_list prompt = {0};
    struct reply reply = {0};
    bool ok = writer_open_files(&writer, command, &options->writer, model, err) &&
              read_prompt(options, &text, err) && encode_prompt(&writer, &text, &prompt, err) &&
              writer_open_session(&writer, err);
    if (ok && !options->writer.json && isatty(STDOUT_FILENO))
        fwrite(ir_text_string(&text), 1, text.length, stdout);
    writer.replier.continues_text = true;
    ok = ok && writer_reply(&writer, &prompt, &reply, err);
    reply_fini(&reply);
    free(prompt.items);
    ir_text_fini(&text);
    writer_close(&writer);
    return ok;
}

static int check_usage(const char *command, struct options *options)
{
    if (options->prompt && options->prompt_file)
        return cli_usage_error(command, "give --prompt or --prompt-file, not both");
    if (!options->prompt && !options->prompt_file && isatty(STDIN_FILENO))
        return cli_usage_error(command, "give a prompt with -p TEXT, or pipe one in");
    return writer_settle(command, &options->writer);
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct options options = {.writer = WRITER_DEFAULTS(DEFAULT_MAX_TOKENS)};
    struct cli_arguments arguments;
    struct ir_error err;
    bool parsed = cli_parse(command, argc, argv, &options, &arguments);
    int status = parsed ? check_usage(command->name, &options) : arguments.exit_code;
    if (parsed && status == CLI_SUCCESS &&
        !generate(command->name, &options, arguments.operands.items[0], &err))
        status = cli_error(command->name, "%s", err.message);
    ir_arena_fini(&arguments.arena);
    return status;
}

static const struct cli_group groups[] = {
    {"Prompt", flags}, {"New text", writer_flags}, {"Model", open_flags}, {0}};

const struct cli_command generate_command = {
    .name = "anelm generate",
    .operands = "MODEL",
    .summary = "Continues a text, by 128 tokens unless told otherwise.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
