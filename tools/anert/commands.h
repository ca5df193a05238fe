/* The subcommands of anert. Each takes the arguments from its own name on. */
#ifndef TOOLS_ANERT_COMMANDS_H
#define TOOLS_ANERT_COMMANDS_H

#include "tools/cli/cli.h"

extern const struct cli_command run_command, compare_command, bench_command, doctor_command;

#endif
