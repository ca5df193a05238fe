// RUN: rm -rf %t && mkdir %t && cd %t && %self
/* libanec through its public header. */
#include "compiler/anec.h"
#include "testsuite/support/check.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const char source[] = "import \"lib\"\n"
                             "graph main(x: f16[1, N, 1, 32]) { return y = twice(x) }\n";
static const char library[] = "param N = 4\nfunc twice(x) { return x * 2 }\n";

struct log {
    int errors, notes;
    unsigned line, column;
    char path[64], text[512];
};

static void record(void *user, const struct anec_diagnostic *diagnostic)
{
    struct log *log = user;
    log->notes += diagnostic->severity == ANEC_NOTE;
    if (diagnostic->severity != ANEC_ERROR)
        return;
    log->errors++;
    log->line = diagnostic->line;
    log->column = diagnostic->column;
    snprintf(log->path, sizeof log->path, "%s", diagnostic->path ? diagnostic->path : "");
    snprintf(log->text, sizeof log->text, "%s", diagnostic->text);
}

static bool stop_after_two(void *user, struct anec_model *model,
                           const struct anec_pass_event *event)
{
    int *finished = user;
    CHECK_CONTAINS(anec_print(model, ANEC_GIR), "graph main");
    *finished += event->finished;
    return *finished < 2;
}

static void test_steps(struct anec_compiler *compiler)
{
    struct anec_model *model = anec_load_text(compiler, "net.gir", source, strlen(source));
    REQUIRE(model);
    CHECK_CONTAINS(anec_print(model, ANEC_GIR), "y: f16[1, 8, 1, 32] = mul(x, 2)");
    CHECK_CONTAINS(anec_print(model, ANEC_MIL), "tensor<fp16, [1, 8, 1, 32]> i000");
    int finished = 0;
    CHECK(!anec_run_passes(model, stop_after_two, &finished));
    CHECK_INT(finished, 2);
    anec_unload(model);
}

static void test_failure(struct anec_compiler *compiler, const struct log *log)
{
    CHECK(anec_add_import(compiler, "lib", "param N = 4\nfunc twice(x) { return x * q }\n"));
    CHECK(!anec_compile_text(compiler, "net.gir", source, strlen(source), "bad/model.mil"));
    CHECK(access("bad", F_OK) != 0);
    CHECK_INT(log->errors, 1);
    CHECK_INT(log->notes, 1);
    CHECK_STRING(log->path, "lib");
    CHECK_INT(log->line, 2);
    CHECK_INT(log->column, 28);
    CHECK_CONTAINS(log->text, "lib:2:28: error: unknown name 'q'\nfunc twice");

    CHECK(!anec_set(compiler, ANEC_TARGET, "m9"));
    CHECK(!anec_compile_file(compiler, "absent.gir", "bad/model.mil"));
    CHECK_INT(log->errors, 3);
}

int main(void)
{
    struct log log = {0};
    struct anec_compiler *compiler = anec_create(record, &log);
    REQUIRE(compiler);
    CHECK(anec_add_import(compiler, "lib", library) && anec_define(compiler, "N", "8"));
    test_steps(compiler);
    test_failure(compiler, &log);

    /* A failure leaves the compiler as good as new. */
    CHECK(anec_add_import(compiler, "lib", library));
    CHECK(anec_compile_text(compiler, "net.gir", source, strlen(source), "out/model.mil"));
    CHECK(access("out/model.mil", R_OK) == 0 && access("out/model.json", R_OK) == 0);
    anec_destroy(compiler);

    compiler = anec_create(NULL, NULL);
    CHECK(compiler && !anec_check_text(compiler, "net.gir", "graph", 5, ANEC_SYNTAX));
    anec_destroy(compiler);
    return check_status();
}
