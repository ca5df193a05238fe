/* The subcommands of anelm. Each takes the arguments from its own name on. */
#ifndef TOOLS_ANELM_COMMANDS_H
#define TOOLS_ANELM_COMMANDS_H

#include "tools/cli/cli.h"

extern const struct cli_command generate_command;
extern const struct cli_command chat_command;
extern const struct cli_command serve_command;
extern const struct cli_command tokenize_command;
extern const struct cli_command perplexity_command;
extern const struct cli_command train_command;
extern const struct cli_command merge_command;
extern const struct cli_command cache_command;

/* Those of `anelm bench`. */
extern const struct cli_command bench_kernels_command;
extern const struct cli_command bench_inference_command;
extern const struct cli_command bench_training_command;
extern const struct cli_command bench_swap_command;

#endif
