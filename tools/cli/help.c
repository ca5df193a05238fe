/* The text of --help and --version. */
#include "tools/cli/help.h"

#include "compiler/anec.h"
#include "tools/cli/table.h"

#include <stdio.h>
#include <string.h>

enum { HELP_COLUMN = 30, PAGE_WIDTH = 100 };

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

static void print_flags(const struct cli_flag *flags)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++)
        print_description(printf("  %s %s", flag->names, flag->value ? flag->value : ""),
                          flag->help);
}

static void print_commands(const struct cli_command *parent)
{
    printf("usage: %s COMMAND [options]\n\n%s\n\nCommands:\n", parent->name, parent->summary);
    for (const struct cli_command *const *command = parent->commands; *command; command++)
        print_description(printf("  %s", cli_last_word((*command)->name)), (*command)->summary);
    putchar('\n');
    print_flags(cli_standard_flags);
    printf("\n'%s COMMAND --help' lists a command's options.\n", parent->name);
}

static void print_options(const struct cli_command *command)
{
    printf("usage: %s [options] %s\n\n%s\n", command->name,
           command->operands ? command->operands : "", command->summary);
    for (const struct cli_group *group = command->groups; group && group->flags; group++) {
        printf("\n%s:\n", group->title);
        print_flags(group->flags);
    }
    putchar('\n');
    print_flags(cli_standard_flags);
    puts("\nExit status: " CLI_EXIT_STATUSES);
}

void cli_print_help(const struct cli_command *command)
{
    if (command->commands)
        print_commands(command);
    else
        print_options(command);
}

void cli_print_version(const char *name)
{
    printf("%.*s " ANEC_VERSION "\n", (int)strcspn(name, " "), name);
}
