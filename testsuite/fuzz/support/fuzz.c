#include "testsuite/fuzz/support/fuzz.h"

#include "ir/support/digest.h"

#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

#define SEPARATOR "\n%%%%\n"

/* Of processor time, so that a busy machine or a stopped process is not taken for a hang. */
/* Other builds have the full limits on work, and with sanitizers a graph near those takes longer.
 */
#ifdef FUZZING_BUILD_MODE_UNSAFE_FOR_PRODUCTION
enum { HANG_SECONDS = 10 };
#else
enum { HANG_SECONDS = 60 };
#endif

static void (*target)(struct fuzz_input input);
static char folder[IR_PATH_BYTES];
static struct ir_arena paths;

/* A request for much memory fails as it would under a cap, which tests the way back too. */
__attribute__((visibility("default"))) const char *
__asan_default_options(void) /* NOLINT: the sanitizer chooses this name. */
{
    return "allocator_may_return_null=1:max_allocation_size_mb=64:quarantine_size_mb=32";
}

void fuzz_fail(const char *promise, const char *detail)
{
    fprintf(stderr, "broken promise: %s\n%s\n", promise, detail ? detail : "");
    abort();
}

const char *fuzz_find(struct fuzz_input input, const char *text)
{
    size_t length = strlen(text);
    const char *end = input.bytes + input.size_bytes;
    for (const char *at = input.bytes; (at = memchr(at, *text, (size_t)(end - at))); at++) {
        if ((size_t)(end - at) >= length && memcmp(at, text, length) == 0)
            return at;
    }
    return NULL;
}

bool fuzz_may_leave_folder(struct fuzz_input input)
{
    return fuzz_find(input, "\"/") || fuzz_find(input, "../") || fuzz_find(input, "\\/") ||
           fuzz_find(input, "\\u002");
}

struct fuzz_input fuzz_take_part(struct fuzz_input *rest)
{
    const char *end = fuzz_find(*rest, SEPARATOR);
    struct fuzz_input part = {rest->bytes, end ? (size_t)(end - rest->bytes) : rest->size_bytes};
    size_t taken = part.size_bytes + (end ? strlen(SEPARATOR) : 0);
    *rest = (struct fuzz_input){rest->bytes + taken, rest->size_bytes - taken};
    return part;
}

unsigned fuzz_choose(struct fuzz_input input, const char *question, unsigned count)
{
    uint64_t both[] = {ir_hash(input.bytes, input.size_bytes), ir_hash(question, strlen(question))};
    return (unsigned)(ir_hash(both, sizeof both) % count);
}

const char *fuzz_path(const char *name)
{
    const char *path = ir_path_join(&paths, folder, name);
    FUZZ_REQUIRE(path, name);
    return path;
}

const char *fuzz_write(const char *name, struct fuzz_input contents)
{
    const char *path = fuzz_path(name);
    struct ir_error err;
    unlink(path); /* ext4 flushes a file that is renamed over another. */
    FUZZ_REQUIRE(ir_file_write(path, contents.bytes, contents.size_bytes, &err), err.message);
    return path;
}

void fuzz_touch(const void *bytes, size_t size_bytes)
{
    static volatile uint64_t sink;
    sink = sink ^ ir_hash(bytes, size_bytes);
}

static void remove_folder(void)
{
    ir_remove_tree(folder);
}

static void report_hang(int signal_number)
{
    static const char message[] = "hang: this input takes too long\n";
    (void)signal_number;
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    abort();
}

void fuzz_set_up(const char *name)
{
#define CHOOSE(candidate)              \
    if (strcmp(name, #candidate) == 0) \
        target = fuzz_##candidate;
    FUZZ_TARGETS(CHOOSE)
    FUZZ_REQUIRE(target, "there is no such target");

    const char *parent = getenv("TMPDIR");
    struct ir_error err;
    snprintf(folder, sizeof folder, "%s/anec-fuzz-XXXXXX", parent ? parent : "/tmp");
    FUZZ_REQUIRE(mkdtemp(folder), folder);
    FUZZ_REQUIRE(ir_make_folders(fuzz_path("weights"), NULL, &err), err.message);
    FUZZ_REQUIRE(ir_make_folders(fuzz_path("run"), NULL, &err), err.message);
    atexit(remove_folder);
    signal(SIGVTALRM, report_hang);
}

static void set_alarm(int seconds)
{
    setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

void fuzz_one(struct fuzz_input input)
{
    set_alarm(HANG_SECONDS);
    target(input);
    set_alarm(0);
    ir_arena_fini(&paths);
}
