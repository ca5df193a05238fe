// RUN: rm -rf %t && mkdir %t && cd %t && %self
/* libanec answers NULL, as from getenv or a failed load, with false and a diagnostic. */
#include "compiler/anec.h"
#include "testsuite/support/check.h"

#include <string.h>

static const char source[] = "graph main(x: f16[4]) { return y = -x }";
static int complaints;

static void count(void *user, const struct anec_diagnostic *diagnostic)
{
    (void)user;
    complaints += diagnostic->severity == ANEC_ERROR && strstr(diagnostic->message, "NULL for '");
}

#define REFUSED(call) (complaints = 0, CHECK(!(call) && complaints == 1))

static void test_null_arguments(struct anec_compiler *compiler, struct anec_model *model)
{
    REFUSED(anec_set(compiler, ANEC_WEIGHTS, NULL));
    REFUSED(anec_define(compiler, NULL, "1"));
    REFUSED(anec_define(compiler, "D", NULL));
    REFUSED(anec_alias_weight(compiler, NULL, "w"));
    REFUSED(anec_alias_weight(compiler, "w", NULL));
    REFUSED(anec_add_import(compiler, NULL, ""));
    REFUSED(anec_add_import(compiler, "a.gir", NULL));
    REFUSED(anec_compile_file(compiler, NULL, "m.mil"));
    REFUSED(anec_compile_file(compiler, "m.gir", NULL));
    REFUSED(anec_compile_text(compiler, NULL, source, strlen(source), "m.mil"));
    REFUSED(anec_compile_text(compiler, "m.gir", NULL, 4, "m.mil"));
    REFUSED(anec_compile_text(compiler, "m.gir", source, strlen(source), NULL));
    REFUSED(anec_load_file(compiler, NULL));
    REFUSED(anec_load_text(compiler, NULL, source, strlen(source)));
    REFUSED(anec_load_text(compiler, "m.gir", NULL, 4));
    REFUSED(anec_check_file(compiler, NULL, ANEC_RULES));
    REFUSED(anec_check_text(compiler, NULL, source, strlen(source), ANEC_RULES));
    REFUSED(anec_check_text(compiler, "m.gir", NULL, 4, ANEC_SYNTAX));
    REFUSED(anec_visit_sources(model, NULL, NULL));
    REFUSED(anec_write(model, NULL));

    struct anec_model *models[] = {model, NULL};
    REFUSED(anec_write_together(models, NULL, 1));
    REFUSED(anec_write_together(models, (const char *[]){NULL}, 1));
    REFUSED(anec_write_together(models, (const char *[]){"a.mil", "b.mil"}, 2));
    CHECK(anec_pass_at(0, NULL, NULL));
}

static void test_null_handles(void)
{
    CHECK(!anec_set(NULL, ANEC_GRAPH, "main") && !anec_enable(NULL, ANEC_REMARKS));
    CHECK(!anec_define(NULL, "D", "1") && !anec_alias_weight(NULL, "a", "b"));
    CHECK(!anec_add_import(NULL, "a", "") && !anec_compile_file(NULL, "m.gir", "m.mil"));
    CHECK(!anec_compile_text(NULL, "m.gir", source, strlen(source), "m.mil"));
    CHECK(!anec_load_file(NULL, "m.gir") && !anec_load_text(NULL, "m.gir", "", 0));
    CHECK(!anec_check_file(NULL, "m.gir", ANEC_RULES));
    CHECK(!anec_check_text(NULL, "m.gir", "", 0, ANEC_RULES));
    CHECK(!anec_run_passes(NULL, NULL, NULL) && !anec_visit_sources(NULL, NULL, NULL));
    CHECK(!anec_write(NULL, "m.mil") && !anec_print(NULL, ANEC_MIL));
    CHECK(!anec_write_together(NULL, NULL, 1));
}

int main(void)
{
    struct anec_compiler *compiler = anec_create(count, NULL);
    struct anec_model *model = anec_load_text(compiler, "m.gir", source, strlen(source));
    test_null_arguments(compiler, model);
    test_null_handles();
    CHECK(anec_run_passes(model, NULL, NULL) && anec_write(model, "m.mil"));
    anec_unload(model);
    anec_destroy(compiler);
    return check_status();
}
