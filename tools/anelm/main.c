/* anelm: runs and trains language models through anec. */
#include "tools/anelm/commands.h"

static const struct cli_command *const benchmarks[] = {
    &bench_kernels_command,
    &bench_inference_command,
    &bench_training_command,
    &bench_swap_command,
    NULL,
};

static const struct cli_command bench_command = {
    .name = "anelm bench",
    .summary = "Measures speed.",
    .commands = benchmarks,
};

static const struct cli_command *const commands[] = {
    &generate_command,   &chat_command,  &tokenize_command,
    &perplexity_command, &train_command, &merge_command,
    &bench_command,      &cache_command, NULL,
};

static const struct cli_command program = {
    .name = "anelm",
    .summary = "Runs and trains language models.",
    .commands = commands,
};

int main(int argc, char **argv)
{
    cli_start();
    return cli_finish(program.name, cli_dispatch(&program, argc, argv));
}
