/* What a program says about itself, on stdout. All of it comes from its tables. */
#ifndef TOOLS_CLI_HELP_H
#define TOOLS_CLI_HELP_H

#include "tools/cli/cli.h"

#define CLI_EXIT_STATUSES "0 for success, 1 for bad input or a failed check, 2 for wrong usage."

void cli_print_help(const struct cli_command *command);
void cli_print_version(const char *name);

/* A man page for a program and all of its commands. */
void cli_print_manual(const struct cli_command *program);

/* `words` follow the program's name, and the last is being typed. Prints what it may become, a
 * line each, with any description after a tab. Where a file's name belongs it prints nothing. */
void cli_print_completions(const struct cli_command *program, char *const *words, size_t count);

#endif
