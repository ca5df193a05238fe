/* Ends a command with an error that names the file, in the place of "Bus error", when a file that
 * it has mapped is cut short. */
#ifndef TOOLS_CLI_TRUNCATION_H
#define TOOLS_CLI_TRUNCATION_H

/* Call it before any thread starts. Borrows the name. */
void cli_exit_on_truncation(const char *program);

#endif
