/* anelm chat: a conversation, with a message for each line of a pipe, or each entry at a terminal.
 *
 * The history is kept as text, and laid out afresh for each reply, so the model reads just what its
 * template gives. Only the tokens that differ from those in the KV cache are run. */
#include "ir/format/bytes.h"
#include "ir/format/json.h"
#include "ir/support/integers.h"
#include "ir/support/vec.h"
#include "tools/anelm/commands.h"
#include "tools/anelm/generate/input.h"
#include "tools/anelm/generate/writer.h"
#include "tools/lm/tokenizer/utf8.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct chat {
    struct writer writer;
    /* The system prompt, whose content may be NULL; then the user's and the model's, by turns. */
    IR_VEC(struct anelm_message) messages;
    struct input *input;
    bool ended;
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

static bool add_message(struct chat *chat, const char *role, const char *text, struct ir_error *err)
{
    char *copy = text ? strdup(text) : NULL;
    if ((copy || !text) && ir_vec_push(&chat->messages, (struct anelm_message){role, copy}))
        return true;
    free(copy);
    return ir_fail_memory(err);
}

static void forget_messages(struct chat *chat, size_t first, size_t count)
{
    struct anelm_message *messages = chat->messages.items;
    for (size_t i = first; i < first + count; i++)
        free((char *)messages[i].content);
    chat->messages.count -= count;
    for (size_t i = first; i < chat->messages.count; i++)
        messages[i] = messages[i + count];
}

/* The prompt of the messages from `system` on, where the system prompt is. */
static struct anelm_prompt prompt_from(const struct chat *chat, size_t system)
{
    struct anelm_prompt prompt = chat->writer.request.prompt;
    size_t first = system + !chat->messages.items[system].content;
    prompt.messages = chat->messages.items + first;
    prompt.message_count = chat->messages.count - first;
    return prompt;
}

/* The size that the prompt would have without its `skipped` oldest messages. */
static bool count_tokens(struct chat *chat, size_t skipped, size_t *out, struct ir_error *err)
{
    struct anelm_message *messages = chat->messages.items, displaced = messages[skipped];
    messages[skipped] = messages[0];
    struct anelm_prompt prompt = prompt_from(chat, skipped);
    const int32_t *tokens;
    bool ok = open_tokenize(&chat->writer.opened, &prompt, &tokens, out, err);
    messages[skipped] = displaced;
    return ok;
}

/* The reply needs a quarter of the context, or all that it may use. Forgetting anything means that
 * the rest is run again, so then the oldest exchanges go until half of the context is free. A
 * message that could never fit costs none of them. */
static bool make_room(struct chat *chat, struct ir_error *err)
{
    const struct opened_model *opened = &chat->writer.opened;
    int64_t context = opened->info->context;
    int64_t most = context - ir_min(chat->writer.options->max_tokens, context / 4);
    size_t skipped = 0, count;
    for (;; skipped += 2, most = context / 2) {
        if (!count_tokens(chat, skipped, &count, err))
            return false;
        if ((int64_t)count <= most || skipped + 2 == chat->messages.count)
            break;
    }
    if (!open_check_fit(opened, "in its template, this message", count, err))
        return false;
    if (skipped)
        fprintf(stderr,
                "%s: the context of %" PRId64 " tokens is filling up, so the oldest %zu messages "
                "are forgotten\n",
                opened->command, context, skipped);
    forget_messages(chat, 1, skipped);
    return true;
}

/* After a failure the history is without the message. */
static bool answer(struct chat *chat, const char *message, struct ir_error *err)
{
    if (!add_message(chat, "user", message, err))
        return false;
    on_interrupt(note_interrupt, SA_RESTART);
    const struct anelm_reply *reply = NULL;
    if (make_room(chat, err)) {
        chat->writer.request.prompt = prompt_from(chat, 0);
        reply = writer_reply(&chat->writer, err);
    }
    if (reply && add_message(chat, "assistant", reply->text, err))
        return true;
    forget_messages(chat, chat->messages.count - 1, 1);
    return false;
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
    forget_messages(chat, 1, chat->messages.count - 1);
    return true;
}

static bool run_system(struct chat *chat, const char *operand, struct ir_error *err)
{
    char *copy = *operand ? strdup(operand) : NULL;
    if (*operand && !copy)
        return ir_fail_memory(err);
    free((char *)chat->messages.items[0].content);
    chat->messages.items[0].content = copy;
    return true;
}

static bool run_adapter(struct chat *chat, const char *operand, struct ir_error *err)
{
    struct anelm_model *model = chat->writer.opened.model;
    const char **chosen = &chat->writer.request.adapter, *name;
    struct anelm_error cause;
    if (*operand)
        return open_check(anelm_add_adapter(model, operand, chosen, &cause), &cause, err);
    for (size_t i = 0; (name = anelm_adapter_name(model, i)); i++)
        fprintf(stderr, "%c %s\n", strcmp(name, *chosen) == 0 ? '*' : ' ', name);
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

/* A program that drives the chat waits for one object after each line, whatever the line was. */
static void acknowledge(const struct chat *chat, const char *key, const char *text)
{
    if (!chat->writer.options->json)
        return;
    struct ir_text object = {0};
    ir_json_append(&object, ir_json_with(json_object(), key, ir_json_from_label(text)));
    puts(object.failed ? "{}" : ir_text_string(&object));
    fflush(stdout);
    ir_text_fini(&object);
}

static bool take_line(struct chat *chat, char *line, size_t length, struct ir_error *err)
{
    if (!utf8_check(line, length, err))
        return ir_fail_in(err, "this message");
    if (memchr(line, 0, length))
        return ir_fail(err, "this message has a zero byte in it; is it UTF-16?");
    line[length - utf8_trailing_space(line, length)] = '\0';
    if (ir_starts_with(line, length, UTF8_BYTE_ORDER_MARK))
        line += strlen(UTF8_BYTE_ORDER_MARK);
    /* A paste that starts with a comment or a path is a message as it stands. */
    bool has_slash = line[0] == '/' && (!strchr(line, '\n') || ir_has_prefix(line, "/system "));
    if (*line && (!has_slash || line[1] == '/'))
        return answer(chat, line + has_slash, err);
    if (*line && !run_slash_command(chat, line, err))
        return false;
    acknowledge(chat, "command", line);
    return true;
}

/* At a terminal, a Ctrl-C that comes just after the reply must not cost the conversation. */
static ssize_t read_line(const struct chat *chat, char **out_line)
{
    for (;;) {
        on_interrupt(input_is_terminal(chat->input) ? note_interrupt : SIG_DFL, 0);
        ssize_t length = input_read(chat->input, out_line);
        if (length >= 0 || !interrupted)
            return length;
        fputs("\nCtrl-D or /exit leaves.\n", stderr);
    }
}

/* A line that fails does not end the chat, but it makes one from a pipe exit with failure. */
static int converse(struct chat *chat)
{
    const char *command = chat->writer.opened.command;
    bool interactive = input_is_terminal(chat->input);
    int status = CLI_SUCCESS;
    char *line;
    if (interactive)
        fputs("Type a message, or /help.\n", stderr);
    for (ssize_t length; !chat->ended && (length = read_line(chat, &line)) >= 0;) {
        struct ir_error err;
        if (take_line(chat, line, (size_t)length, &err))
            continue;
        cli_error(command, "%s", err.message);
        acknowledge(chat, "error", err.message);
        status = interactive ? CLI_SUCCESS : CLI_FAILURE;
    }
    if (!chat->ended && errno)
        status = cli_error(command, "<stdin>: %s", strerror(errno));
    fputs(interactive && !chat->ended ? "\n" : "", stderr);
    return status;
}

static bool open_chat(struct chat *chat, const char *command, const struct writer_options *options,
                      const char *model, struct ir_error *err)
{
    struct writer *writer = &chat->writer;
    if (!writer_open_files(writer, command, options, model, err) ||
        !writer_open_conversation(writer, model, err) ||
        !add_message(chat, "system", options->system, err))
        return false;
    const char *first_adapter = anelm_adapter_name(writer->opened.model, 1);
    writer->request.adapter = first_adapter ? first_adapter : ANELM_NO_ADAPTER;
    writer->interrupted = &interrupted;
    return writer_open_session(writer, err) &&
           ((chat->input = input_open()) || ir_fail_memory(err));
}

static int run(const struct cli_command *command, int argc, char **argv)
{
    struct writer_options options = WRITER_DEFAULTS(INT64_MAX);
    struct cli_arguments arguments;
    bool parsed = cli_parse(command, argc, argv, &options, &arguments);
    int status = parsed ? writer_check(command->name, &options) : arguments.exit_code;
    if (parsed && status == CLI_SUCCESS) {
        struct chat chat = {0};
        struct ir_error err;
        status = open_chat(&chat, command->name, &options, arguments.operands.items[0], &err)
                     ? converse(&chat)
                     : cli_error(command->name, "%s", err.message);
        forget_messages(&chat, 0, chat.messages.count);
        free(chat.messages.items);
        input_close(chat.input);
        writer_close(&chat.writer);
    }
    ir_arena_fini(&arguments.arena);
    return status;
}

static const struct cli_group groups[] = {
    {"Conversation", conversation_flags}, {"Replies", writer_flags}, {"Model", open_flags}, {0}};

const struct cli_command chat_command = {
    .name = "anelm chat",
    .operands = "MODEL",
    .summary = "Talks with a model, a line to a message.",
    .min_operands = 1,
    .max_operands = 1,
    .groups = groups,
    .run = run,
};
