/* Command lines, as all of our programs read them. A table of flags fills a struct of options and
 * yields the help, the man page and the shell's completions. `--flag=value`, `--flag value`,
 * `-o value` and `-ovalue` all work; `-` is an operand, and so is everything after `--`. */
#ifndef TOOLS_CLI_CLI_H
#define TOOLS_CLI_CLI_H

#include "ir/support/arena.h"
#include "ir/support/suggest.h"

#include <stdint.h>

enum cli_exit { CLI_SUCCESS = 0, CLI_FAILURE = 1, CLI_USAGE = 2 };

/* What a flag stores at its offset. A flag that is not given leaves its field alone. */
enum cli_kind {
    CLI_SWITCH, /* bool */
    CLI_STRING, /* const char *; the last one given counts */
    CLI_LIST,   /* struct cli_list, an item each time that the flag is given */
    CLI_NAMES,  /* struct cli_list, likewise, and also split at commas */
    CLI_COUNT,  /* int64_t, zero or more */
    CLI_REAL,   /* double, finite */
    CLI_CHOICE, /* int, an index into the flag's `value`, which reads "a|b|c" */
};

struct cli_list {
    const char **items; /* Not NULL once the flag has been given, even with no names. */
    size_t count;
};

struct cli_flag {
    const char *names; /* "--graph", "-O0", or with a short form "-o, --output". */
    const char *value; /* What the help calls the value; NULL for a switch. */
    enum cli_kind kind;
    size_t offset;
    const char *help;
};

/* Flags under one heading. Commands that fill the same struct can share a group. */
struct cli_group {
    const char *title;
    const struct cli_flag *flags; /* Ends with a zeroed row. */
};

/* The words that a placeholder in a flag's `value` stands for, which completion offers. */
struct cli_words {
    const char *placeholder;         /* "PASS" */
    const char *(*at)(size_t index); /* NULL after the last. */
};

struct cli_command {
    const char *name;     /* "anert run" */
    const char *operands; /* "MODEL.mil" */
    const char *summary;
    size_t min_operands, max_operands;
    const struct cli_group *groups; /* Ends with a zeroed row. --help and --version are implied. */
    const struct cli_words *words;  /* Likewise, or NULL. CHIP and RULE are implied. */
    /* For cli_dispatch: receives the arguments from the command's last word on. */
    int (*run)(const struct cli_command *command, int argc, char **argv);
    /* In place of `groups` and `run`, for a command that only leads to others. Ends with NULL. */
    const struct cli_command *const *commands;
};

struct cli_arguments {
    struct cli_list operands;
    struct ir_arena arena; /* Holds every list; the caller frees it, whatever the result. */
    int exit_code;
};

/* Reads argv[1..]. False when the program should end with `out->exit_code`: it has printed the
 * help, the version or what is wrong. */
bool cli_parse(const struct cli_command *command, int argc, char **argv, void *options,
               struct cli_arguments *out);

/* Runs the one of `parent->commands` whose name ends with argv[1], and returns its exit code. */
int cli_dispatch(const struct cli_command *parent, int argc, char **argv);

/* Each prints "NAME: error: ..." and returns its exit code: CLI_USAGE, or CLI_FAILURE. */
int cli_usage_error(const char *name, const char *format, ...) IR_PRINTF(2, 3);
int cli_error(const char *name, const char *format, ...) IR_PRINTF(2, 3);

/* The usage error "unknown WHAT 'typed'", with the suggestion if there is one. */
int cli_unknown(const char *name, const char *what, const struct ir_suggestion *suggestion);

/* For `return` in main: flushes stdout, and turns a write that failed into CLI_FAILURE. */
int cli_finish(const char *name, int exit_code);

/* Every main begins with this. */
void cli_start(void);

#endif
