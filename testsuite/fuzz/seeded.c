/* The targets without libFuzzer, in any build: seeded TARGET DICTIONARY COUNT LAST FILE...
 * Runs each file and COUNT mutants of it, which depend on nothing but it and the dictionary. If
 * one aborts, it is written to LAST. */
#include "ir/support/digest.h"
#include "testsuite/fuzz/support/mutate.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

enum { MAX_GROWTH_BYTES = 1024 };

static const char *last_path;
static struct fuzz_input current;

static void keep_current(int signal_number)
{
    int fd = open(last_path, O_WRONLY | O_CREAT | O_TRUNC, 0666);
    (void)!write(fd, current.bytes, current.size_bytes);
    signal(signal_number, SIG_DFL);
    raise(signal_number);
}

static void run_mutants(const struct ir_file *seed, long count)
{
    size_t capacity = seed->size_bytes + MAX_GROWTH_BYTES;
    char *bytes = malloc(capacity);
    uint64_t hash = ir_hash(seed->bytes, seed->size_bytes);
    FUZZ_REQUIRE(bytes, "out of memory");
    for (long i = 0; i <= count; i++) {
        current =
            (struct fuzz_input){memcpy(bytes, seed->bytes, seed->size_bytes), seed->size_bytes};
        if (i)
            current.size_bytes = fuzz_mutate(bytes, seed->size_bytes, capacity, hash + (uint64_t)i);
        fuzz_one(current);
    }
    current = (struct fuzz_input){0};
    free(bytes);
}

int main(int argc, char **argv)
{
    FUZZ_REQUIRE(argc > 5, "usage: seeded TARGET DICTIONARY COUNT LAST FILE...");
    fuzz_set_up(argv[1]);
    fuzz_read_dictionary(argv[2]);
    last_path = argv[4];
    signal(SIGABRT, keep_current);
    for (int i = 5; i < argc; i++) {
        struct ir_file seed;
        struct ir_error err;
        FUZZ_REQUIRE(ir_file_read(&seed, argv[i], &err), err.message);
        run_mutants(&seed, strtol(argv[3], NULL, 10));
        ir_file_close(&seed);
    }
    return 0;
}
