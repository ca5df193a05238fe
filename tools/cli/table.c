#include "tools/cli/table.h"

#include <string.h>

const struct cli_flag cli_standard_flags[] = {
    {.names = "-h, --help", .help = "Show this help."},
    {.names = "--version", .help = "Show the version."},
    {0},
};

const char *cli_last_word(const char *words)
{
    const char *space = strrchr(words, ' ');
    return space ? space + 1 : words;
}

const struct cli_command *cli_find_command(const struct cli_command *parent, const char *word)
{
    for (const struct cli_command *const *command = parent->commands; *command; command++)
        if (strcmp(cli_last_word((*command)->name), word) == 0)
            return *command;
    return NULL;
}

static bool matches(const struct cli_flag *flag, const char *argument, const char **out_value)
{
    for (const char *name = flag->names; *name; name += strspn(name, ", ")) {
        size_t length = strcspn(name, ",");
        bool takes_joined_value = length == 2 && flag->kind != CLI_SWITCH;
        if (strncmp(argument, name, length) == 0) {
            const char *rest = argument + length;
            *out_value = *rest ? rest + (*rest == '=') : NULL;
            if (!*rest || *rest == '=' || takes_joined_value)
                return true;
        }
        name += length;
    }
    return false;
}

const struct cli_flag *cli_find_flag(const struct cli_command *command, const char *argument,
                                     const char **out_value)
{
    for (const struct cli_group *group = command->groups; group && group->flags; group++)
        for (const struct cli_flag *flag = group->flags; flag->names; flag++)
            if (matches(flag, argument, out_value))
                return flag;
    return NULL;
}
