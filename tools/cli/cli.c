#include "tools/cli/cli.h"

#include "tools/cli/help.h"
#include "tools/cli/table.h"
#include "tools/cli/truncation.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct reader {
    const struct cli_command *command;
    char **next, **end;
    void *options;
    struct cli_arguments *out;
};

static void IR_PRINTF(2, 0) print_error(const char *name, const char *format, va_list args)
{
    fprintf(stderr, "%s: error: ", name);
    vfprintf(stderr, format, args);
    fputc('\n', stderr);
}

int cli_usage_error(const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_error(name, format, args);
    va_end(args);
    fprintf(stderr, "Run '%s --help' for usage.\n", name);
    return CLI_USAGE;
}

int cli_error(const char *name, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_error(name, format, args);
    va_end(args);
    return CLI_FAILURE;
}

void cli_start(void)
{
    /* A limit on the size of files then fails a write, as a full disk does, and we clean up. */
    (void)signal(SIGXFSZ, SIG_IGN);
}

int cli_finish(const char *name, int exit_code)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return exit_code;
    return cli_error(name, "cannot write to standard output: %s", strerror(errno));
}

int cli_unknown(const char *name, const char *what, const struct ir_suggestion *suggestion)
{
    if (!suggestion->best)
        return cli_usage_error(name, "unknown %s '%s'", what, suggestion->typed);
    return cli_usage_error(name, "unknown %s '%s'; did you mean '%s'?", what, suggestion->typed,
                           suggestion->best);
}

/* Whether an argument is one of the flags that every command has. If so, it has been answered. */
static bool answer(const struct cli_command *command, const char *argument)
{
    if (strcmp(argument, "--help") == 0 || strcmp(argument, "-h") == 0)
        cli_print_help(command);
    else if (strcmp(argument, "--version") == 0)
        cli_print_version(command->name);
    else
        return false;
    return true;
}

/* The same for the flags that `make install` and the completion scripts give, which come first. */
static bool describe(const struct cli_command *command, int argc, char **argv)
{
    if (argc == 2 && strcmp(argv[1], "--help=man") == 0)
        cli_print_manual(command);
    else if (argc > 2 && strcmp(argv[1], "--complete") == 0)
        cli_print_completions(command, argv + 2, (size_t)argc - 2);
    else
        return false;
    return true;
}

/* Makes room for one more item. A list's capacity is the power of two at or above its count. */
static bool reserve(struct reader *r, struct cli_list *list)
{
    if (list->count & (list->count - 1))
        return true;
    const char **items = ir_arena_array(&r->out->arena, 2 * list->count + 1, sizeof *items);
    if (!items)
        return false;
    for (size_t i = 0; i < list->count; i++)
        items[i] = list->items[i];
    list->items = items;
    return true;
}

static void append(struct reader *r, struct cli_list *list, const char *item)
{
    if (item && reserve(r, list))
        list->items[list->count++] = item;
}

static void append_names(struct reader *r, struct cli_list *list, const char *names)
{
    reserve(r, list);
    while (*(names += strspn(names, ", "))) {
        size_t length = strcspn(names, ", ");
        append(r, list, ir_arena_strndup(&r->out->arena, names, length));
        names += length;
    }
}

static bool read_count(const char *text, int64_t *out)
{
    char *end;
    errno = 0;
    *out = strtoll(text, &end, 10);
    return end != text && !*end && errno == 0 && *out >= 0;
}

static bool read_real(const char *text, double *out)
{
    char *end;
    *out = strtod(text, &end);
    return end != text && !*end && isfinite(*out);
}

static bool read_choice(const char *text, const char *choices, int *out)
{
    for (*out = 0;; ++*out) {
        size_t length = strcspn(choices, "|");
        if (length == strlen(text) && memcmp(choices, text, length) == 0)
            return true;
        if (!choices[length])
            return false;
        choices += length + 1;
    }
}

/* Returns what the value should have been, or NULL if it is good. */
static const char *store(struct reader *r, const struct cli_flag *flag, const char *value)
{
    void *field = (char *)r->options + flag->offset;
    switch (flag->kind) {
    case CLI_SWITCH:
        *(bool *)field = true;
        return value ? "no value" : NULL;
    case CLI_STRING:
        *(const char **)field = value;
        break;
    case CLI_LIST:
        append(r, field, value);
        break;
    case CLI_NAMES:
        append_names(r, field, value);
        break;
    case CLI_COUNT:
        return read_count(value, field) ? NULL : "a whole number, 0 or more";
    case CLI_REAL:
        return read_real(value, field) ? NULL : "a number";
    case CLI_CHOICE:
        return read_choice(value, flag->value, field) ? NULL : flag->value;
    }
    return NULL;
}

static int read_value(struct reader *r, const struct cli_flag *flag, const char *value)
{
    const char *name = cli_last_word(flag->names);
    if (!value && flag->kind != CLI_SWITCH) {
        if (r->next == r->end)
            return cli_usage_error(r->command->name, "%s needs a value: %s", name, flag->value);
        value = *r->next++;
    }
    const char *expected = store(r, flag, value);
    if (expected)
        return cli_usage_error(r->command->name, "%s takes %s, found '%s'", name, expected, value);
    return CLI_SUCCESS;
}

static int read_flag(struct reader *r, const char *argument)
{
    const char *value;
    const struct cli_flag *found = cli_find_flag(r->command, argument, &value);
    if (found)
        return read_value(r, found, value);
    const char *typed = ir_arena_strndup(&r->out->arena, argument, strcspn(argument, "="));
    struct ir_suggestion suggestion = {.typed = typed ? typed : argument};
    for (const struct cli_group *group = r->command->groups; group && group->flags; group++)
        for (const struct cli_flag *flag = group->flags; flag->names; flag++)
            if (strlen(suggestion.typed) > 3)
                ir_suggest(&suggestion, cli_last_word(flag->names));
    ir_suggest(&suggestion, "--help");
    ir_suggest(&suggestion, "--version");
    return cli_unknown(r->command->name, "option", &suggestion);
}

static int check_operands(const struct cli_command *command, const struct cli_arguments *arguments)
{
    if (arguments->arena.failed)
        return cli_error(command->name, "out of memory");
    if (arguments->operands.count < command->min_operands)
        return cli_usage_error(command->name, "expected %s", command->operands);
    if (arguments->operands.count > command->max_operands)
        return cli_usage_error(command->name, "unexpected argument '%s'",
                               arguments->operands.items[command->max_operands]);
    return CLI_SUCCESS;
}

/* No flag starts as "-", "-5" or "- item" do. */
static bool is_flag(const char *argument)
{
    return argument[0] == '-' && (argument[1] == '-' || isalpha((unsigned char)argument[1]));
}

bool cli_parse(const struct cli_command *command, int argc, char **argv, void *options,
               struct cli_arguments *out)
{
    cli_exit_on_truncation(command->name);
    *out = (struct cli_arguments){0};
    if (describe(command, argc, argv))
        return false;
    struct reader r = {command, argv + 1, argv + argc, options, out};
    bool flags_ended = false;
    while (r.next < r.end && out->exit_code == CLI_SUCCESS) {
        const char *argument = *r.next++;
        if (flags_ended || !is_flag(argument)) {
            append(&r, &out->operands, argument);
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
        } else if (answer(command, argument)) {
            return false;
        } else {
            out->exit_code = read_flag(&r, argument);
        }
    }
    if (out->exit_code == CLI_SUCCESS)
        out->exit_code = check_operands(command, out);
    return out->exit_code == CLI_SUCCESS;
}

int cli_dispatch(const struct cli_command *parent, int argc, char **argv)
{
    if (argc < 2)
        return cli_usage_error(parent->name, "expected a command");
    if (describe(parent, argc, argv) ||
        answer(parent, strcmp(argv[1], "help") == 0 ? "--help" : argv[1]))
        return CLI_SUCCESS;
    const struct cli_command *command = cli_find_command(parent, argv[1]);
    if (command && command->commands)
        return cli_dispatch(command, argc - 1, argv + 1);
    if (command)
        return command->run(command, argc - 1, argv + 1);
    struct ir_suggestion suggestion = {.typed = argv[1]};
    for (const struct cli_command *const *known = parent->commands; *known; known++)
        ir_suggest(&suggestion, cli_last_word((*known)->name));
    return cli_unknown(parent->name, "command", &suggestion);
}
