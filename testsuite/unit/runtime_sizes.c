// RUN: rm -rf %t && mkdir %t && %self %t %backend && %self %t cpu
/* Models with several sizes, and with states. */
#include "compiler/anec.h"
#include "testsuite/support/fixture.h"

#include <stdio.h>
#include <string.h>

static struct fixture f;

static struct anert_model *load_sizes(const struct anert_model_options *options)
{
    static const char gir[] =
        "param S = 1\n"
        "graph main(x: f16[S, 4], shift: f16[4]) {\n"
        "  return y = matmul(x, weight(\"w\", f16[4, 4], init=ones)) + shift\n"
        "}";
    snprintf(f.path, sizeof f.path, "%s/sizes.mil", f.folder);
    struct anec_compiler *compiler = anec_create(NULL, NULL);
    REQUIRE(compiler && anec_set(compiler, ANEC_SIZES, "S=2,3,5") &&
            anec_compile_text(compiler, "sizes.gir", gir, strlen(gir), f.path));
    anec_destroy(compiler);
    struct anert_model *model;
    MUST(&f, anert_model_load(f.device, f.path, options, &model, &f.err));
    return model;
}

static enum anert_status fit(struct anert_model *model, int64_t rows)
{
    return anert_model_fit(model, &(struct anert_shape){"x", 2, {rows, 4}}, 1, &f.err);
}

static void run_rows(struct anert_model *model, int64_t rows)
{
    MUST(&f, fit(model, rows));
    CHECK_INT(anert_model_tensor(model, ANERT_OUTPUT, 0)->type.dims[0], rows);
    fixture_write(&f, model, "x", FLOATS(1, 2, 3, 4));
    fixture_run(&f, model);
}

static void the_shape_chooses_the_size(void)
{
    struct anert_model *model = load_sizes(NULL);
    CHECK_INT(anert_model_size_count(model), 3);
    CHECK_STRING(anert_model_size_name(model, 2), "S=5");
    CHECK(!anert_model_size_name(model, 3));
    CHECK_INT(fixture_info(&f).compiles, 1);

    fixture_write(&f, model, "shift", FLOATS(100));
    run_rows(model, 5);
    CHECK_OUTPUT(&f, model, "y", 110);
    CHECK_INT(fixture_info(&f).compiles, 2);
    fixture_write(&f, model, "shift", FLOATS(200));
    run_rows(model, 2);
    CHECK_OUTPUT(&f, model, "y", 210);

    CHECK_INT(fit(model, 4), ANERT_INVALID);
    CHECK_CONTAINS(f.err.message, "has no size for 'x' [4, 4]\nnote: S=2 takes 'x' [2, 4]");
    CHECK_INT(anert_model_select(model, 3, &f.err), ANERT_INVALID);
    CHECK_INT(anert_model_selected(model), 0);

    /* The middle size has not been loaded yet, and must get the new weights all the same. */
    MUST(&f, fixture_swap(&f, model, "w", 4, 2, ANERT_SWAP_AUTO, NULL));
    CHECK_INT(fixture_swap(&f, model, "w", 3, 7, ANERT_SWAP_AUTO, NULL), ANERT_INVALID);
    for (int64_t rows = 2; rows <= 5; rows += rows - 1) {
        run_rows(model, rows);
        CHECK_OUTPUT(&f, model, "y", 202, 204, 206, 208);
    }
    anert_model_destroy(model);

    struct anert_shape shape = {"x", 2, {3, 4}};
    model = load_sizes(&(struct anert_model_options){.shapes = &shape, .shape_count = 1});
    CHECK_INT(anert_model_selected(model), 1);
    anert_model_destroy(model);
}

#define ROW "tensor<fp16, [1, 32]>"

static void a_state_goes_from_run_to_run(void)
{
    static const char text[] =
        "program(1.3)[buildInfo = dict<string, string>({{\"coremlc-version\", \"3505.4.1\"}})] {"
        "func main<ios18>(state<" ROW "> sum, " ROW " x) {" ROW
        " old = read_state(input = sum);" ROW " new = add(x = old, y = x);"
        "write_state(data = new, input = sum);" ROW " again = read_state(input = sum);" ROW
        " y = add(x = again, y = old);"
        "} -> (y); }";
    struct anert_model *model;
    MUST(&f,
         anert_model_load_text(f.device, "state.mil", text, strlen(text), NULL, &model, &f.err));
    CHECK(anert_model_tensor(model, ANERT_INPUT, 0)->is_state);
    CHECK(!anert_model_tensor(model, ANERT_INPUT, 1)->is_state);
    fixture_write(&f, model, "x", FLOATS(3));
    for (int run = 1; run <= 3; run++) {
        fixture_run(&f, model);
        CHECK_OUTPUT(&f, model, "sum", (float)(3 * run));
        CHECK_OUTPUT(&f, model, "y", (float)(6 * run - 3));
    }
    fixture_write(&f, model, "sum", FLOATS(100));
    fixture_run(&f, model);
    CHECK_OUTPUT(&f, model, "sum", 103);
    MUST(&f, anert_model_reset(model, &f.err));
    fixture_run(&f, model);
    CHECK_OUTPUT(&f, model, "sum", 3);
    anert_model_destroy(model);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 3);
    fixture_open(&f, argv[1], (struct anert_device_options){.backend = argv[2], .no_reuse = true});
    the_shape_chooses_the_size();
    a_state_goes_from_run_to_run();
    anert_device_close(f.device);
    return check_status();
}
