/* Completions for a command line, which the scripts in tools/package/completion/ ask for. */
#include "tools/cli/help.h"
#include "tools/cli/table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool continues(const char *typed, const char *word, size_t length)
{
    return strlen(typed) <= length && strncmp(word, typed, strlen(typed)) == 0;
}

static void offer(const char *typed, const char *word, size_t length, const char *description)
{
    if (continues(typed, word, length))
        printf("%.*s\t%.*s\n", (int)length, word, (int)strcspn(description, "\n"), description);
}

static void offer_flags(const char *typed, const struct cli_flag *flags)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++) {
        for (const char *name = flag->names; *name; name += strspn(name, ", ")) {
            size_t length = strcspn(name, ",");
            offer(typed, name, length, flag->help);
            name += length;
        }
    }
}

/* Of "PASS|all" only "all" is typed as it stands. `typed` is the end of `argument`. */
static void offer_values(const char *argument, const char *typed, const struct cli_flag *flag)
{
    for (const char *value = flag->value; value && *value; value += *value == '|') {
        size_t length = strcspn(value, "|");
        if (islower((unsigned char)*value) && continues(typed, value, length))
            printf("%.*s%.*s\n", (int)(typed - argument), argument, (int)length, value);
        value += length;
    }
}

static void offer_commands(const char *typed, const struct cli_command *parent)
{
    for (const struct cli_command *const *command = parent->commands; *command; command++) {
        const char *word = cli_last_word((*command)->name);
        offer(typed, word, strlen(word), (*command)->summary);
    }
}

static void offer_word(const char *typed, const struct cli_command *command)
{
    const char *value;
    const struct cli_flag *flag = cli_find_flag(command, typed, &value);
    if (flag && value) {
        offer_values(typed, value, flag);
    } else if (*typed == '-') {
        for (const struct cli_group *group = command->groups; group && group->flags; group++)
            offer_flags(typed, group->flags);
        offer_flags(typed, cli_standard_flags);
    } else if (command->commands) {
        offer_commands(typed, command);
    }
}

void cli_print_completions(const struct cli_command *program, char *const *words, size_t count)
{
    const struct cli_command *command = program;
    const struct cli_flag *awaiting_value = NULL;
    for (size_t i = 0; command && i + 1 < count; i++) {
        if (awaiting_value) {
            awaiting_value = NULL;
        } else if (command->commands) {
            command = cli_find_command(command, words[i]);
        } else if (strcmp(words[i], "--") == 0) {
            return;
        } else {
            const char *value;
            const struct cli_flag *flag = cli_find_flag(command, words[i], &value);
            awaiting_value = flag && flag->kind != CLI_SWITCH && !value ? flag : NULL;
        }
    }
    const char *typed = words[count - 1];
    if (awaiting_value)
        offer_values(typed, typed, awaiting_value);
    else if (command)
        offer_word(typed, command);
}
