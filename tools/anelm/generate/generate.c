/* anelm generate: continues a text. */
#include "ir/support/integers.h"
#include "tools/anelm/commands.h"
#include "tools/anelm/generate/writer.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdio.h>
#include <unistd.h>

enum { DEFAULT_MAX_TOKENS = 128 };

struct options {
    struct writer_options writer;
    const char *prompt, *prompt_file;
    bool chat, no_special;
};

static const struct cli_flag flags[] = {
    {"-p, --prompt", "TEXT", CLI_STRING, offsetof(struct options, prompt),
     "The text to continue; - or no prompt reads stdin."},
    {"-f, --prompt-file", "FILE", CLI_STRING, offsetof(struct options, prompt_file),
     "The same from a file."},
    {"--chat", NULL, CLI_SWITCH, offsetof(struct options, chat),
     "Take it as a user's message, and answer that."},
    {"--no-special", NULL, CLI_SWITCH, offsetof(struct options, no_special),
     "Add no start token to it."},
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
    int64_t context = opened->info->context, limit = opened->info->context_limit;
    int64_t room = ir_min(writer->options->max_tokens, context / 4);
    while (!opened->options->context && context < limit && context < prompt_tokens + room)
        context = ir_min(2 * context, limit);
    anelm_set_context(opened->model, context, NULL);
}

/* `messages` has room for two. */
static bool set_prompt(struct writer *writer, const struct options *options, struct ir_text *text,
                       struct anelm_message *messages, struct ir_error *err)
{
    struct anelm_prompt *prompt = &writer->request.prompt;
    if (!options->chat) {
        *prompt = (struct anelm_prompt){.text = ir_text_string(text),
                                        .text_bytes = text->length,
                                        .no_special = options->no_special};
        return true;
    }
    prompt->messages = messages;
    if (options->writer.system)
        messages[prompt->message_count++] =
            (struct anelm_message){"system", options->writer.system};
    messages[prompt->message_count++] = (struct anelm_message){"user", ir_text_string(text)};
    return strlen(ir_text_string(text)) == text->length ||
           ir_fail(err, "the message has a zero byte in it");
}

static bool fit_prompt(struct writer *writer, struct ir_error *err)
{
    const int32_t *tokens;
    size_t count;
    if (!open_tokenize(&writer->opened, &writer->request.prompt, &tokens, &count, err))
        return ir_fail_in(err, "the prompt");
    widen_context(writer, (int64_t)count);
    return open_check_fit(&writer->opened, "the prompt", count, err);
}

static bool generate(const char *command, const struct options *options, const char *model,
                     struct ir_error *err)
{
    struct writer writer;
    struct ir_text text = {0};
    struct anelm_message messages[2];
    bool ok = writer_open_files(&writer, command, &options->writer, model, err) &&
              (!options->chat || writer_open_conversation(&writer, model, err)) &&
              read_prompt(options, &text, err) &&
              set_prompt(&writer, options, &text, messages, err) && fit_prompt(&writer, err) &&
              writer_open_session(&writer, err);
    if (ok && !options->chat && !options->writer.json && isatty(STDOUT_FILENO))
        fwrite(ir_text_string(&text), 1, text.length, stdout);
    const struct anelm_reply *reply = ok ? writer_reply(&writer, err) : NULL;
    if (reply && !options->chat && !reply->text_bytes && reply->finish == ANELM_END_OF_TEXT &&
        writer.opened.info->has_chat_template)
        fprintf(stderr, "%s: the model ended the text at once; to ask it a question, add --chat\n",
                command);
    ir_text_fini(&text);
    writer_close(&writer);
    return reply != NULL;
}

static int check_usage(const char *command, const struct options *options)
{
    if (options->prompt && options->prompt_file)
        return cli_usage_error(command, "give --prompt or --prompt-file, not both");
    if (!options->prompt && !options->prompt_file && isatty(STDIN_FILENO))
        return cli_usage_error(command, "give a prompt with -p TEXT, or pipe one in");
    if (options->chat && options->no_special)
        return cli_usage_error(command, "--no-special is for a text, and cannot go with --chat");
    const struct writer_options *writer = &options->writer;
    if (!options->chat &&
        (writer->system || writer->open.chat_template || writer->tools || writer->variables))
        return cli_usage_error(command,
                               "--system, --template, --tools and --template-vars need --chat");
    return writer_check(command, writer);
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

static const struct cli_group groups[] = {{"Prompt", flags},
                                          {"With --chat", conversation_flags},
                                          {"New text", writer_flags},
                                          {"Model", open_flags},
                                          {0}};

const struct cli_command generate_command = {
    .name = "anelm generate",
    .operands = "MODEL",
    .summary = "Continues a text, by 128 tokens unless told otherwise.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
