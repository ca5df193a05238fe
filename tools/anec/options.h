/* The command line of anec. */
#ifndef TOOLS_ANEC_OPTIONS_H
#define TOOLS_ANEC_OPTIONS_H

#include "compiler/anec.h"
#include "tools/cli/cli.h"

struct options {
    const char *input, *output;
    int emit; /* An enum anec_format, or -1 if no flag says. */
    const char *graph, *target, *route, *opset;
    struct cli_list weights, weight_inputs, compress, calibrate, defines, shapes, sizes, allowed;
    bool unoptimized, warnings_are_errors;
    struct cli_list passes, disabled_passes;
    bool list_passes;
    struct cli_list dump_before, dump_after;
    const char *dump_dir;
    bool dump_changed;
    bool time_passes, remarks, verify_each, verify_numerics, verify_diagnostics, split_input_file;
    bool syntax_only, check, report;
    const char *explain;
};

/* As cli_parse. It also refuses flags that contradict each other. */
bool options_parse(int argc, char **argv, struct options *out, struct cli_arguments *arguments);

/* Hands the settings over. False after the compiler has reported a value that it refuses. */
bool options_apply(const struct options *options, struct anec_compiler *compiler);

#endif
