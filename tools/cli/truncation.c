#include "tools/cli/truncation.h"

#include "ir/support/mappings.h"

#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

static const char *program_name;
static struct sigaction previous;
static atomic_flag reported = ATOMIC_FLAG_INIT;

static void say(const char *text)
{
    ssize_t ignored = write(STDERR_FILENO, text, strlen(text));
    (void)ignored;
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    const char *path = ir_mappings_find(info->si_addr);
    if (!path) {
        sigaction(number, &previous, NULL);
        (void)raise(number);
        return;
    }
    /* Threads that read one file fault together. The first speaks, and ends them all. */
    while (atomic_flag_test_and_set(&reported))
        pause();
    say(program_name);
    say(": error: ");
    say(path);
    say(": " IR_CUT_SHORT_MESSAGE "\n");
    _exit(1);
}

void cli_exit_on_truncation(const char *program)
{
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO};
    if (!program_name) {
        ir_mappings_record();
        sigaction(SIGBUS, &action, &previous);
    }
    program_name = program;
}
