/* The text of --help and --version. */
#ifndef TOOLS_CLI_HELP_H
#define TOOLS_CLI_HELP_H

#include "tools/cli/cli.h"

void cli_print_help(const struct cli_command *command);
void cli_print_commands(const char *program, const char *summary,
                        const struct cli_command *commands, size_t command_count);
void cli_print_version(const char *name);

/* "run" for "anert run". */
const char *cli_last_word(const char *words);

#endif
