/* anelm: runs and trains language models through anec. */
#include "runtime/anert.h"
#include "tools/anelm/commands.h"
#include "tools/cli/truncation.h"

#include <fcntl.h>
#include <unistd.h>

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
    &generate_command, &chat_command,  &serve_command, &tokenize_command, &perplexity_command,
    &train_command,    &merge_command, &bench_command, &cache_command,    NULL,
};

static const struct cli_command program = {
    .name = "anelm",
    .summary = "Runs and trains language models.",
    .commands = commands,
};

/* A file that took the number of a closed stream would get all that is printed. The stand-in is
 * open the wrong way round, so that using the stream still fails. */
static void hold_closed_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", fd == STDIN_FILENO ? O_WRONLY : O_RDONLY);
    }
}

int main(int argc, char **argv)
{
    hold_closed_streams();
    cli_start();
    cli_exit_on_truncation(program.name);
    anert_guard_stdout();
    return cli_finish(program.name, cli_dispatch(&program, argc, argv));
}
