#include "tools/cli/help.h"

#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 30, PAGE_WIDTH = 100 };

const char *cli_last_word(const char *words)
{
    const char *space = strrchr(words, ' ');
    return space ? space + 1 : words;
}

/* Ends a row whose first `column` characters have been printed, wrapping at spaces. */
static void print_description(int column, const char *text)
{
    while (*text) {
        int length = (int)strcspn(text, " ");
        if (column > HELP_COLUMN - 2) {
            putchar('\n');
            column = 0;
        }
        while (text[length]) {
            int longer = length + 1 + (int)strcspn(text + length + 1, " ");
            if (longer > PAGE_WIDTH - HELP_COLUMN)
                break;
            length = longer;
        }
        column += printf("%*s%.*s", HELP_COLUMN - column, "", length, text);
        text += length + (text[length] == ' ');
    }
    putchar('\n');
}

static void print_standard_flags(void)
{
    putchar('\n');
    print_description(printf("  -h, --help"), "Show this help.");
    print_description(printf("  --version"), "Show the version.");
}

void cli_print_help(const struct cli_command *command)
{
    printf("usage: %s [options] %s\n\n%s\n", command->name,
           command->operands ? command->operands : "", command->summary);
    for (const struct cli_group *group = command->groups; group && group->flags; group++) {
        printf("\n%s:\n", group->title);
        for (const struct cli_flag *flag = group->flags; flag->names; flag++)
            print_description(printf("  %s %s", flag->names, flag->value ? flag->value : ""),
                              flag->help);
    }
    print_standard_flags();
    puts("\nExit status: 0 for success, 1 for bad input or a failed check, 2 for wrong usage.");
}

void cli_print_commands(const char *program, const char *summary,
                        const struct cli_command *commands, size_t command_count)
{
    printf("usage: %s COMMAND [options]\n\n%s\n\nCommands:\n", program, summary);
    for (size_t i = 0; i < command_count; i++)
        print_description(printf("  %s", cli_last_word(commands[i].name)), commands[i].summary);
    print_standard_flags();
    printf("\n'%s COMMAND --help' lists a command's options.\n", program);
}

void cli_print_version(const char *name)
{
    printf("%.*s " CLI_VERSION "\n", (int)strcspn(name, " "), name);
}
