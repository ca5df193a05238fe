/* Looking things up in a command's tables. */
#ifndef TOOLS_CLI_TABLE_H
#define TOOLS_CLI_TABLE_H

#include "tools/cli/cli.h"

/* --help and --version, which every command has and no table lists. */
extern const struct cli_flag cli_standard_flags[];

/* "run" for "anert run". */
const char *cli_last_word(const char *words);

/* Both give NULL for none. If the argument also holds a value, `out_value` points at that. */
const struct cli_command *cli_find_command(const struct cli_command *parent, const char *word);
const struct cli_flag *cli_find_flag(const struct cli_command *command, const char *argument,
                                     const char **out_value);

#endif
