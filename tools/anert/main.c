/* anert: runs, compares and measures what anec has compiled. */
#include "runtime/anert.h"
#include "tools/anert/commands.h"

static const struct cli_command *const commands[] = {
    &run_command, &compare_command, &bench_command, &doctor_command, NULL,
};

static const struct cli_command program = {
    .name = "anert",
    .summary = "Runs models that anec has compiled.",
    .commands = commands,
};

int main(int argc, char **argv)
{
    cli_start();
    anert_guard_stdout();
    return cli_finish(program.name, cli_dispatch(&program, argc, argv));
}
