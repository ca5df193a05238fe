#include "tools/anelm/train/process.h"

#include "ir/support/clock.h"
#include "ir/support/file.h"

#include <errno.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const int interrupts[] = {SIGINT, SIGTERM, SIGHUP};

/* A handler may run on any thread. */
static atomic_int caught;
static atomic_llong caught_at_ms;

/* Wrappers such as timeout(1) deliver one signal twice in a row, which is not a user insisting. */
static void note_interrupt(int number)
{
    enum { ECHO_MS = 500 };
    long long now_ms = (long long)(ir_seconds() * 1000);
    if (!caught) {
        caught_at_ms = now_ms;
        caught = number;
    } else if (number == SIGINT && now_ms - caught_at_ms > ECHO_MS) {
        _exit(128 + number);
    }
}

/* Under nohup, a hang-up stays ignored. */
static void handle_interrupts(void (*handler)(int))
{
    for (size_t i = 0; i < IR_COUNT_OF(interrupts); i++) {
        struct sigaction old, action = {.sa_flags = SA_RESTART};
        action.sa_handler = handler;
        sigemptyset(&action.sa_mask);
        sigaction(interrupts[i], NULL, &old);
        if (interrupts[i] != SIGHUP || old.sa_handler != SIG_IGN)
            sigaction(interrupts[i], &action, NULL);
    }
}

void process_survive_writes(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
}

void process_catch_interrupts(void)
{
    handle_interrupts(note_interrupt);
}

int process_interrupt(void)
{
    return caught;
}

static bool become(struct ir_arena *arena, int argc, char **argv, struct ir_error *err)
{
    char link[IR_PATH_BYTES], real[PATH_MAX];
    if (!ir_program_path(link))
        return ir_fail(err, "cannot restart: cannot find this program");
    /* Under its real name the process stays "anelm" in ps. */
    char *path = realpath(link, real) ? real : link;
    char **words = ir_arena_array(arena, (size_t)argc + 3, sizeof *words);
    if (!words)
        return ir_fail_memory(err);
    bool resumes = argc > 1 && strcmp(argv[1], "--resume") == 0;
    words[0] = path;
    words[1] = argv[0];
    words[2] = "--resume";
    memcpy(words + 3, argv + 1 + resumes, (size_t)(argc - 1 - resumes) * sizeof *words);
    execv(path, words);
    return ir_fail(err, "%s: cannot restart: %s", path, strerror(errno));
}

/* All is saved, so an interrupt may simply end the process until the next one catches them. */
bool process_restart(int argc, char **argv, struct ir_error *err)
{
    handle_interrupts(SIG_DFL);
    if (caught)
        return true;
    struct ir_arena arena = {0};
    become(&arena, argc, argv, err);
    ir_arena_fini(&arena);
    return false;
}
