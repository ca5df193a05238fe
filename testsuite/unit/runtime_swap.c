// RUN: rm -rf %t && mkdir %t && %self %t
/* Swaps as transactions, on a back end that is `sim` with a reload of our own: one that works, is
 * ignored, or fails when it is told to. */
#include "runtime/schedule/sizes.h"
#include "testsuite/support/fixture.h"

#include <stdlib.h>

struct wrapped {
    struct rt_program base;
    struct rt_program *inner;
};

static struct rt_backend backend;
static const char *folder;
static bool ignores_reloads, refuses_loads;
static int calls_until_failure, load_count;

static bool fails_now(void)
{
    return calls_until_failure > 0 && --calls_until_failure == 0;
}

static enum anert_status load(struct rt_device *device, const struct rt_source *source,
                              struct rt_program **out_program, struct ir_error *err)
{
    if (fails_now() || refuses_loads)
        return rt_fail(err, ANERT_FAILED, "injected");
    struct wrapped *program = calloc(1, sizeof *program);
    REQUIRE(program && rt_backend_sim.load(device, source, &program->inner, err) == ANERT_OK);
    program->base = *program->inner;
    *out_program = &program->base;
    load_count++;
    return ANERT_OK;
}

static void unload(struct rt_device *device, struct rt_program *program)
{
    rt_backend_sim.unload(device, ((struct wrapped *)program)->inner);
    free(program);
}

static enum anert_status can_reload(struct rt_device *device, bool *out_works, struct ir_error *err)
{
    (void)device;
    *out_works = !ignores_reloads;
    return fails_now() ? rt_fail(err, ANERT_FAILED, "injected") : ANERT_OK;
}

static enum anert_status reload(struct rt_device *device, struct rt_program *base,
                                const struct rt_source *source, struct ir_error *err)
{
    struct wrapped *program = (struct wrapped *)base;
    if (fails_now())
        return rt_fail(err, ANERT_FAILED, "injected");
    if (!ignores_reloads) {
        rt_backend_sim.unload(device, program->inner);
        REQUIRE(rt_backend_sim.load(device, source, &program->inner, err) == ANERT_OK);
        program->base = *program->inner;
    }
    return ANERT_OK;
}

static enum anert_status run(struct rt_device *device, const struct rt_call *call,
                             const struct rt_listener *listener, struct ir_error *err)
{
    struct rt_call inner = {((struct wrapped *)call->program)->inner, call->buffers, NULL};
    return rt_backend_sim.run(device, &inner, listener, err);
}

static void open_wrapped(struct fixture *f, bool ignores)
{
    fixture_open(f, folder, (struct anert_device_options){.backend = "sim"});
    f->device->engine.backend = &backend;
    ignores_reloads = ignores;
}

/* Three programs read "w", and a fourth does not. */
static struct anert_model *load_model(struct fixture *f)
{
    struct anert_model *model =
        fixture_model(f, "graph main(x: f16[1, 2, 1, 1]) {\n"
                         "  w = weight(\"w\", f16[2, 2], init=ones)\n"
                         "  for i in 1..4 { kernel layer { x = conv(x, w) + i } }\n"
                         "  kernel last { x = x * weight(\"gain\", f16[2, 1, 1], init=ones) }\n"
                         "  return y = x\n"
                         "}");
    fixture_write(f, model, "x", FLOATS(1, 2));
    return model;
}

static void check_factor(struct fixture *f, struct anert_model *model, float k)
{
    float offset = k * k + 2 * k + 3;
    fixture_run(f, model);
    CHECK_OUTPUT(f, model, "y", k * k * k + offset, 2 * k * k * k + offset);
}

static void the_back_end_decides_the_way(bool ignores)
{
    struct fixture f;
    open_wrapped(&f, ignores);
    struct anert_model *model = load_model(&f);
    for (int k = 2; k <= 3; k++) {
        enum anert_swap taken;
        load_count = 0;
        MUST(&f, fixture_swap(&f, model, "w", 2, (float)k, ANERT_SWAP_AUTO, &taken));
        CHECK_INT(taken, ignores ? ANERT_SWAP_RECOMPILE : ANERT_SWAP_RELOAD);
        CHECK_INT(load_count, ignores ? 3 : 0);
        CHECK_INT(fixture_info(&f).loaded_programs, 4);
        check_factor(&f, model, (float)k);
    }
    anert_model_destroy(model);
    anert_device_close(f.device);
}

static void a_failure_anywhere_leaves_the_old_weights(enum anert_swap way)
{
    struct fixture f;
    open_wrapped(&f, false);
    struct anert_model *model = load_model(&f);
    MUST(&f, fixture_swap(&f, model, "w", 2, 2, ANERT_SWAP_RECOMPILE, NULL));
    int failures = 0;
    for (;; failures++) {
        calls_until_failure = failures + 1;
        refuses_loads = way == ANERT_SWAP_RELOAD; /* Or a compile would make up for a reload. */
        enum anert_status status = fixture_swap(&f, model, "w", 2, 3, way, NULL);
        calls_until_failure = 0;
        refuses_loads = false;
        if (status == ANERT_OK)
            break;
        CHECK_CONTAINS(f.err.message, "injected");
        check_factor(&f, model, 2);
        CHECK_INT(fixture_info(&f).loaded_programs, 4);
    }
    CHECK(failures >= 3);
    check_factor(&f, model, 3);
    anert_model_destroy(model);
    anert_device_close(f.device);
}

static void a_shared_program_is_not_rewritten(void)
{
    struct fixture f;
    open_wrapped(&f, false);
    struct anert_model *model = load_model(&f), *twin = load_model(&f);
    enum anert_swap taken;
    MUST(&f, fixture_swap(&f, model, "w", 2, 2, ANERT_SWAP_RELOAD, &taken));
    CHECK_INT(taken, ANERT_SWAP_RECOMPILE);
    MUST(&f, fixture_swap(&f, twin, "w", 2, 2, ANERT_SWAP_RELOAD, &taken));
    CHECK_INT(fixture_info(&f).loaded_programs, 4);
    MUST(&f, fixture_swap(&f, twin, "w", 2, 3, ANERT_SWAP_RELOAD, &taken));
    check_factor(&f, model, 2);
    check_factor(&f, twin, 3);
    anert_model_destroy(model);
    anert_model_destroy(twin);
    anert_device_close(f.device);
}

static void an_inputs_swap_touches_only_its_weights(void)
{
    struct fixture f;
    fixture_open(&f, folder, (struct anert_device_options){.backend = "sim"});
    struct anert_model *model = fixture_load(
        &f, fixture_compile(&f,
                            "graph main(x: f16[1, 2, 1, 1]) {\n"
                            "  h = conv(x, weight(\"a\", f16[2, 2], init=ones)) + 1\n"
                            "  return y = conv(h, weight(\"b\", f16[2, 2], init=zeros))\n"
                            "}",
                            "*"));
    fixture_write(&f, model, "x", FLOATS(1, 2));
    MUST(&f, fixture_swap(&f, model, "b", 2, 2, ANERT_SWAP_INPUTS, NULL));
    fixture_run(&f, model);
    CHECK_OUTPUT(&f, model, "y", 8, 8);
    MUST(&f, fixture_swap(&f, model, "a", 2, 3, ANERT_SWAP_INPUTS, NULL));
    CHECK_INT(fixture_swap(&f, model, "b", 2, 1e6F, ANERT_SWAP_INPUTS, NULL), ANERT_INVALID);
    int stale_count = 0;
    for (size_t i = 0; i < model->selected->actions.count; i++)
        stale_count += model->selected->actions.items[i].stale;
    CHECK_INT(stale_count, 1);
    fixture_run(&f, model);
    CHECK_OUTPUT(&f, model, "y", 8, 14);
    anert_model_destroy(model);
    anert_device_close(f.device);
}

int main(int argc, char **argv)
{
    REQUIRE(argc == 2);
    folder = argv[1];
    backend = rt_backend_sim;
    backend.load = load;
    backend.unload = unload;
    backend.can_reload = can_reload;
    backend.reload = reload;
    backend.run = run;
    the_back_end_decides_the_way(false);
    the_back_end_decides_the_way(true);
    a_failure_anywhere_leaves_the_old_weights(ANERT_SWAP_RELOAD);
    a_failure_anywhere_leaves_the_old_weights(ANERT_SWAP_RECOMPILE);
    a_shared_program_is_not_rewritten();
    an_inputs_swap_touches_only_its_weights();
    return check_status();
}
