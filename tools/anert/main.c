/* anert: runs, compares and measures what anec has compiled. */
#include "tools/anert/commands.h"

int main(int argc, char **argv)
{
    const struct cli_command commands[] = {
        run_command,
        compare_command,
        bench_command,
        doctor_command,
    };
    return cli_finish("anert", cli_dispatch("anert", "Runs models that anec has compiled.",
                                            commands, IR_COUNT_OF(commands), argc, argv));
}
