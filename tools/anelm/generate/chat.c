/* anelm chat: a conversation, one line of stdin to a message.
 *
 * The history is kept as text, and laid out afresh for each reply, so the model reads just what its
 * template gives. Only the tokens that differ from those in the KV cache are run. */
#include "ir/format/bytes.h"
#include "ir/support/vec.h"
#include "tools/anelm/commands.h"
#include "tools/anelm/generate/writer.h"
#include "tools/lm/chat/template.h"
#include "tools/lm/tokenizer/utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

struct options {
    struct writer_options writer;
    const char *system;
    int format;
};

static const struct cli_flag flags[] = {
    {"--system", "TEXT", CLI_STRING, offsetof(struct options, system),
     "The system prompt, in place of the template's own."},
    {"--template", CHAT_FORMAT_NAMES, CLI_CHOICE, offsetof(struct options, format),
     "How turns are laid out; auto follows the model's template."},
    {0},
};

struct chat {
    struct writer writer;
    struct chat_template layout;
    const char *system;
    IR_VEC(char *) turns; /* The user's and the model's, by turns. */
    bool interactive, ended;
};

static volatile sig_atomic_t interrupted;

static void note_interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = 1;
}

static void on_interrupt(void (*handler)(int), int options)
{
    interrupted = 0;
    struct sigaction action = {.sa_handler = handler, .sa_flags = options};
    sigaction(SIGINT, &action, NULL);
}

/* The history */

static bool add_turn(struct chat *chat, const char *text, struct ir_error *err)
{
    char *copy = strdup(text);
    if (copy && ir_vec_push(&chat->turns, copy))
        return true;
    free(copy);
    return ir_fail_memory(err);
}

static void forget_turns(struct chat *chat, size_t first, size_t count)
{
    char **turns = chat->turns.items;
    for (size_t i = first; i < first + count; i++)
        free(turns[i]);
    chat->turns.count -= count;
    for (size_t i = first; i < chat->turns.count; i++)
        turns[i] = turns[i + count];
}

static bool encode_from(struct chat *chat, size_t first_turn, struct token_list *out,
                        struct ir_error *err)
{
    struct ir_text text = {0};
    chat_template_render(&chat->layout, chat->system, chat->turns.items + first_turn,
                         chat->turns.count - first_turn, &text);
    out->count = 0;
    enum token_framing framing = chat->layout.format == CHAT_PLAIN ? TOKENS_FRAMED : TOKENS_BARE;
    bool ok = text.failed
                  ? ir_fail_memory(err)
                  : open_encode(&chat->writer.opened, text.bytes, text.length, framing, out, err);
    ir_text_fini(&text);
    return ok;
}

/* Forgets the oldest exchanges, until the reply has a quarter of the context or all that it may
 * use. A message that could never fit costs none of them. */
static bool make_prompt(struct chat *chat, struct token_list *out, struct ir_error *err)
{
    const struct opened_model *opened = &chat->writer.opened;
    int64_t max_tokens = chat->writer.options->max_tokens;
    int64_t room = max_tokens < opened->context / 4 ? max_tokens : opened->context / 4;
    size_t first = 0;
    for (;; first += 2) {
        if (!encode_from(chat, first, out, err))
            return false;
        if ((int64_t)out->count + room <= opened->context || first + 1 == chat->turns.count)
            break;
    }
    if (!open_check_fit(opened, "in its template, this message", out->count, err))
        return false;
    if (first)
        fprintf(stderr,
                "%s: the context of %" PRId64 " tokens is filling up, so the oldest %zu messages "
                "are forgotten\n",
                opened->command, opened->context, first);
    forget_turns(chat, 0, first);
    return true;
}

/* After a failure the history is without the message. */
static bool answer(struct chat *chat, const char *message, struct ir_error *err)
{
    if (!add_turn(chat, message, err))
        return false;
    struct token_list prompt = {0};
    struct reply reply = {0};
    on_interrupt(note_interrupt, SA_RESTART);
    bool ok = make_prompt(chat, &prompt, err) &&
              writer_reply(&chat->writer, &prompt, &reply, err) &&
              add_turn(chat, ir_text_string(&reply.text), err);
    if (!ok)
        forget_turns(chat, chat->turns.count - 1, 1);
    reply_fini(&reply);
    free(prompt.items);
    return ok;
}

/* Slash commands */

struct slash_command {
    const char *name, *operand, *help;
    /* `operand` is the rest of the line, which may be empty. */
    bool (*run)(struct chat *chat, const char *operand, struct ir_error *err);
};

static bool run_help(struct chat *chat, const char *operand, struct ir_error *err);

static bool run_reset(struct chat *chat, const char *operand, struct ir_error *err)
{
    (void)operand, (void)err;
    forget_turns(chat, 0, chat->turns.count);
    return true;
}

static bool run_system(struct chat *chat, const char *operand, struct ir_error *err)
{
    chat->system = *operand ? ir_arena_strdup(&chat->writer.opened.arena, operand) : NULL;
    return chat->system || !*operand || ir_fail_memory(err);
}

static bool run_adapter(struct chat *chat, const char *operand, struct ir_error *err)
{
    struct lora_adapter_set *adapter_set = chat->writer.opened.adapter_set;
    if (*operand)
        return lora_adapter_set_select(adapter_set, operand, err);
    const char *name;
    for (size_t i = 0; (name = lora_adapter_set_name(adapter_set, i)); i++)
        fprintf(stderr, "%c %s\n",
                strcmp(name, lora_adapter_set_selected(adapter_set)) == 0 ? '*' : ' ', name);
    return true;
}

static bool run_exit(struct chat *chat, const char *operand, struct ir_error *err)
{
    (void)operand, (void)err;
    chat->ended = true;
    return true;
}

static const struct slash_command slash_commands[] = {
    {"/help", "", "List these commands.", run_help},
    {"/reset", "", "Forget the conversation.", run_reset},
    {"/system", "TEXT", "Set the system prompt; with no text, the template's own.", run_system},
    {"/adapter", "NAME", "Switch to an adapter, or to off; with no name, list them.", run_adapter},
    {"/exit", "", "Leave, as Ctrl-D does.", run_exit},
};

static bool run_help(struct chat *chat, const char *operand, struct ir_error *err)
{
    (void)chat, (void)operand, (void)err;
    for (size_t i = 0; i < IR_COUNT_OF(slash_commands); i++)
        fprintf(stderr, "  %-8s %-5s %s\n", slash_commands[i].name, slash_commands[i].operand,
                slash_commands[i].help);
    fputs("Ctrl-C stops a reply. To start a message with a slash, type two.\n", stderr);
    return true;
}

static bool run_slash_command(struct chat *chat, const char *line, struct ir_error *err)
{
    size_t length = strcspn(line, " \t");
    for (size_t i = 0; i < IR_COUNT_OF(slash_commands); i++) {
        const struct slash_command *command = &slash_commands[i];
        if (strlen(command->name) == length && strncmp(line, command->name, length) == 0)
            return command->run(chat, line + length + strspn(line + length, " \t"), err);
    }
    return ir_fail(err, "there is no command %.*s; /help lists them", (int)length, line);
}

/* The loop */

static bool take_line(struct chat *chat, char *line, size_t length, struct ir_error *err)
{
    if (!utf8_check(line, length, err))
        return ir_fail_in(err, "this message");
    if (memchr(line, 0, length))
        return ir_fail(err, "this message has a zero byte in it; is it UTF-16?");
    line[length - utf8_trailing_space(line, length)] = '\0';
    if (ir_starts_with(line, length, UTF8_BYTE_ORDER_MARK))
        line += strlen(UTF8_BYTE_ORDER_MARK);
    if (line[0] == '/' && line[1] != '/')
        return run_slash_command(chat, line, err);
    return !*line || answer(chat, line + (line[0] == '/'), err);
}

/* At a terminal, a Ctrl-C that comes just after the reply must not cost the conversation. */
static ssize_t read_line(const struct chat *chat, char **line, size_t *capacity)
{
    for (;;) {
        on_interrupt(chat->interactive ? note_interrupt : SIG_DFL, 0);
        fputs(chat->interactive ? "> " : "", stderr);
        ssize_t length = getline(line, capacity, stdin);
        if (length >= 0 || !interrupted)
            return length;
        clearerr(stdin);
        fputs("\nCtrl-D or /exit leaves.\n", stderr);
    }
}

/* A line that fails does not end the chat, but it makes one from a pipe exit with failure. */
static int converse(struct chat *chat)
{
    const char *command = chat->writer.opened.command;
    int status = CLI_SUCCESS;
    char *line = NULL;
    size_t capacity = 0;
    if (chat->interactive)
        fputs("Type a message, or /help.\n", stderr);
    for (ssize_t length; !chat->ended && (length = read_line(chat, &line, &capacity)) >= 0;) {
        struct ir_error err;
        if (take_line(chat, line, (size_t)length, &err))
            continue;
        cli_error(command, "%s", err.message);
        status = chat->interactive ? CLI_SUCCESS : CLI_FAILURE;
    }
    if (ferror(stdin))
        status = cli_error(command, "<stdin>: %s", strerror(errno));
    fputs(chat->interactive && !chat->ended ? "\n" : "", stderr);
    free(line);
    return status;
}

/* The template's end of a turn may be a token that no config lists, or plain text. */
static bool stop_at_end_of_turn(struct chat *chat)
{
    struct opened_model *opened = &chat->writer.opened;
    struct replier *replier = &chat->writer.replier;
    int32_t id = tokenizer_find(opened->tokenizer, chat->layout.end_of_turn);
    if (id >= 0)
        return conventions_add_end(&opened->conventions, id);
    const char **stops = ir_arena_array(&opened->arena, replier->stop_count + 1, sizeof *stops);
    if (!stops)
        return false;
    for (size_t i = 0; i < replier->stop_count; i++)
        stops[i] = replier->stops[i];
    stops[replier->stop_count++] = chat->layout.end_of_turn;
    replier->stops = stops;
    return true;
}

static bool open_chat(struct chat *chat, const char *command, const struct options *options,
                      const char *model, struct ir_error *err)
{
    struct conventions *conventions = &chat->writer.opened.conventions;
    if (!writer_open_files(&chat->writer, command, &options->writer, model, err))
        return false;
    if (options->system && !utf8_check(options->system, strlen(options->system), err))
        return ir_fail_in(err, "--system");
    if (!chat_template_choose(&chat->layout, (enum chat_format)options->format, conventions, err))
        return ir_fail_in(err, "%s", model);
    if (!stop_at_end_of_turn(chat))
        return ir_fail_memory(err);
    if (options->format == CHAT_AUTO && chat->layout.format == CHAT_PLAIN)
        fprintf(stderr,
                "%s: %s has no chat template, so turns are plain 'User:' and 'Assistant:' "
                "lines\n",
                command, model);
    chat->writer.replier.interrupted = &interrupted;
    return writer_open_session(&chat->writer, err);
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct options options = {.writer = WRITER_DEFAULTS(INT64_MAX)};
    struct cli_arguments arguments;
    bool parsed = cli_parse(command, argc, argv, &options, &arguments);
    int status = parsed ? writer_settle(command->name, &options.writer) : arguments.exit_code;
    if (parsed && status == CLI_SUCCESS) {
        struct chat chat = {.system = options.system, .interactive = isatty(STDIN_FILENO)};
        struct ir_error err;
        status = open_chat(&chat, command->name, &options, arguments.operands.items[0], &err)
                     ? converse(&chat)
                     : cli_error(command->name, "%s", err.message);
        forget_turns(&chat, 0, chat.turns.count);
        free(chat.turns.items);
        writer_close(&chat.writer);
    }
    ir_arena_fini(&arguments.arena);
    return status;
}

static const struct cli_group groups[] = {
    {"Conversation", flags}, {"Replies", writer_flags}, {"Model", open_flags}, {0}};

const struct cli_command chat_command = {
    .name = "anelm chat",
    .operands = "MODEL",
    .summary = "Talks with a model, a line to a message.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
