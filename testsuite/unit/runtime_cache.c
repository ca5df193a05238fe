// RUN: rm -rf %t && mkdir %t && %self %t
/* The program cache: sharing, eviction and the two budgets, which `sim` has as the engine does. */
#include "runtime/schedule/sizes.h"
#include "testsuite/support/fixture.h"

#include <stdio.h>

static const char *folder;

/* Adds 1, 2, ..., `count` to its input, in as many distinct kernels, and then `last`. */
static const char *compile_sum(struct fixture *f, int count, int last)
{
    char gir[256];
    snprintf(gir, sizeof gir,
             "graph main(x: f16[4]) {\n"
             "  for i in 1..%d { kernel step { x = x + i } }\n"
             "  kernel end { x = x + %d }\n"
             "  return y = x\n"
             "}",
             count + 1, last);
    return fixture_compile(f, gir, NULL);
}

static void models_share_programs_and_files(const char *backend)
{
    struct fixture f;
    fixture_open(&f, folder, (struct anert_device_options){.backend = backend});
    struct anert_model *first = fixture_model(
        &f, "graph main(x: f16[8]) { return y = x * weight(\"w\", f16[8], init=ones) }");
    struct anert_model *second = fixture_load(&f, f.path);
    CHECK_INT(fixture_info(&f).compiles, 1);
    CHECK(ir_store_blob(first->selected->artifact->store, 0) ==
          ir_store_blob(second->selected->artifact->store, 0));
    anert_model_destroy(first);
    fixture_write(&f, second, "x", FLOATS(4));
    fixture_run(&f, second);
    CHECK_OUTPUT(&f, second, "y", 4);
    anert_model_destroy(second);

    /* Only a program that would cost part of a budget to get back is kept. */
    bool budgeted = fixture_info(&f).compiles_left >= 0;
    CHECK_INT(fixture_info(&f).loaded_programs, budgeted);
    anert_model_destroy(fixture_load(&f, f.path));
    CHECK_INT(fixture_info(&f).compiles, budgeted ? 1 : 2);
    anert_device_close(f.device);
}

static void the_target_is_part_of_the_key(void)
{
    struct fixture f;
    fixture_open(&f, folder, (struct anert_device_options){.backend = "sim"});
    anert_model_destroy(fixture_load(&f, compile_sum(&f, 0, 5)));
    struct anert_model *model;
    MUST(&f, anert_model_load(f.device, f.path, &(struct anert_model_options){.target = "m4"},
                              &model, &f.err));
    CHECK_INT(fixture_info(&f).compiles, 2);
    anert_model_destroy(model);
    anert_device_close(f.device);
}

static void the_longest_unused_program_makes_way(void)
{
    struct fixture f;
    fixture_open(&f, folder, (struct anert_device_options){.backend = "sim", .max_programs = 2});
    struct anert_model *a = fixture_load(&f, compile_sum(&f, 0, 10));
    struct anert_model *b = fixture_load(&f, compile_sum(&f, 0, 20));
    fixture_write(&f, b, "x", FLOATS(1));
    fixture_run(&f, b);
    fixture_run(&f, a);
    struct anert_model *c = fixture_load(&f, compile_sum(&f, 0, 30));
    fixture_run(&f, a);
    CHECK_INT(fixture_info(&f).evictions, 1);
    CHECK_INT(fixture_info(&f).compiles, 3);
    CHECK_OUTPUT(&f, b, "y", 21);

    fixture_write(&f, b, "x", FLOATS(2));
    fixture_run(&f, b);
    CHECK_OUTPUT(&f, b, "y", 22);
    CHECK_INT(fixture_info(&f).compiles, 4);
    CHECK_INT(fixture_info(&f).loaded_programs, 2);

    struct anert_model *large;
    CHECK_INT(anert_model_load(f.device, compile_sum(&f, 2, 40), NULL, &large, &f.err),
              ANERT_PROGRAM_BUDGET);
    CHECK_CONTAINS(f.err.message, "the limit of 2");
    CHECK(large == NULL);
    fixture_run(&f, c);
    CHECK_OUTPUT(&f, c, "y", 30);
    anert_model_destroy(a);
    anert_model_destroy(b);
    anert_model_destroy(c);
    anert_device_close(f.device);
}

static void the_compile_budget_ends_in_a_status(void)
{
    struct fixture f;
    fixture_open(&f, folder, (struct anert_device_options){.backend = "sim"});
    struct anert_model *model = fixture_load(&f, compile_sum(&f, 0, 500));
    struct anert_model *large;
    compile_sum(&f, fixture_info(&f).compiles_left, 1000);
    CHECK_INT(anert_model_load(f.device, f.path, NULL, &large, &f.err), ANERT_COMPILE_BUDGET);
    CHECK_INT(fixture_info(&f).compiles_left, 0);
    CHECK(fixture_info(&f).loaded_programs <= 17);
    fixture_run(&f, model);
    CHECK_OUTPUT(&f, model, "y", 500);
    anert_model_destroy(model);
    anert_device_close(f.device);
}

/* The two kernels share a program, so the back end alone could not tell which line overflowed. */
static void a_warning_names_its_own_line(void)
{
    struct fixture f;
    fixture_open(&f, folder, (struct anert_device_options){.backend = "sim"});
    struct anert_model *model = fixture_model(&f, "graph main(x: f16[4]) {\n"
                                                  "  kernel a { x = x * x }\n"
                                                  "  kernel b { x = x * x }\n"
                                                  "  kernel c { x = x * x }\n"
                                                  "  return y = x\n"
                                                  "}");
    CHECK_INT(fixture_info(&f).compiles, 1);
    fixture_write(&f, model, "x", FLOATS(20));
    fixture_run(&f, model);
    fixture_run(&f, model);
    CHECK_INT(f.warning_count, 1);
    CHECK_CONTAINS(f.last_warning.message, "test.gir:3:");
    anert_model_destroy(model);
    anert_device_close(f.device);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    folder = argv[1];
    models_share_programs_and_files("sim");
    models_share_programs_and_files("cpu");
    the_target_is_part_of_the_key();
    the_longest_unused_program_makes_way();
    the_compile_budget_ends_in_a_status();
    a_warning_names_its_own_line();
    return check_status();
}
