/* anelm: runs and trains language models through anec. */
#include "tools/anelm/commands.h"

static int run_bench(const struct cli_command *command, int argc, char **argv)
{
    const struct cli_command commands[] = {
        bench_kernels_command,
        bench_inference_command,
        bench_training_command,
    };
    return cli_dispatch(command->name, command->summary, commands, IR_COUNT_OF(commands), argc,
                        argv);
}

int main(int argc, char **argv)
{
    const struct cli_command commands[] = {
        generate_command, chat_command,
        tokenize_command, perplexity_command,
        train_command,    {.name = "anelm bench", .summary = "Measures speed.", .run = run_bench},
        cache_command,
    };
    return cli_finish("anelm", cli_dispatch("anelm", "Runs and trains language models.", commands,
                                            IR_COUNT_OF(commands), argc, argv));
}
