/* Man pages, in the macros of man(7). */
#include "compiler/anec.h"
#include "tools/cli/help.h"
#include "tools/cli/table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static void print_text(const char *text)
{
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else if (*text == '\'')
            fputs("\\(aq", stdout);
        else
            putchar(*text == '\n' ? ' ' : *text);
    }
}

static void print_line(const char *before, const char *text)
{
    fputs(before, stdout);
    print_text(text);
    putchar('\n');
}

/* Ends a line with what is typed as it stands, in bold, and what is filled in, in italics. */
static void print_form(const char *literal, const char *between, const char *variable)
{
    fputs("\\fB", stdout);
    print_text(literal);
    printf("\\fR%s", between);
    if (variable && *variable) {
        fputs(" \\fI", stdout);
        print_text(variable);
        fputs("\\fR", stdout);
    }
    putchar('\n');
}

static void print_flags(const struct cli_flag *flags)
{
    for (const struct cli_flag *flag = flags; flag->names; flag++) {
        puts(".TP");
        print_form(flag->names, "", flag->value);
        print_line("", flag->help);
    }
}

static void print_groups(const struct cli_command *command)
{
    for (const struct cli_group *group = command->groups; group && group->flags; group++) {
        print_line(".SS ", group->title);
        print_flags(group->flags);
    }
}

static void print_synopsis(const struct cli_command *command)
{
    print_form(command->name, " [\\fIoptions\\fR]", command->operands);
}

static void print_section(const struct cli_command *command)
{
    print_line(".SH ", command->name);
    print_line("", command->summary);
    print_groups(command);
}

static void for_each_leaf(const struct cli_command *parent,
                          void (*print)(const struct cli_command *))
{
    if (!parent->commands)
        print(parent);
    for (const struct cli_command *const *command = parent->commands; command && *command;
         command++)
        for_each_leaf(*command, print);
}

static void print_title(const struct cli_command *program)
{
    fputs(".TH \"", stdout);
    for (const char *c = program->name; *c; c++)
        putchar(toupper((unsigned char)*c));
    puts("\" 1 \"\" \"anec " ANEC_VERSION "\"\n.nh\n.ad l\n.SH NAME");
    const char *summary = program->summary;
    printf("%s \\- %c%.*s\n", program->name, tolower((unsigned char)*summary),
           (int)strcspn(summary + 1, "."), summary + 1);
}

void cli_print_manual(const struct cli_command *program)
{
    print_title(program);
    puts(".SH SYNOPSIS\n.nf");
    for_each_leaf(program, print_synopsis);
    puts(".fi");
    print_line(".SH DESCRIPTION\n", program->summary);
    print_line(".PP\n", "--flag=value and --flag value are the same. Results go to standard "
                        "output, and all else to standard error.");
    puts(".SH OPTIONS");
    print_flags(cli_standard_flags);
    if (program->commands)
        for_each_leaf(program, print_section);
    else
        print_groups(program);
    puts(".SH EXIT STATUS\n" CLI_EXIT_STATUSES "\n"
         ".SH SEE ALSO\n.BR anec (1),\n.BR anert (1),\n.BR anelm (1),\n"
         "and the manual, in\n.I share/doc/anec\nunder the prefix of the installation.");
}
