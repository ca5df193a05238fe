/* The limits on compiles and loaded programs, retries, and the pause after a failed compile. */
// RUN: %self
#include "runtime/ane/known_answer.h"
#include "testsuite/support/ane_rig.h"

#include <string.h>

static void compiles_run_out(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *first, *model;
    REQUIRE(sample_load(device, 1, &first) == ANERT_OK);
    CHECK_INT(anert_device_get_info(device).compiles_left, 98); /* One was the known-answer test. */
    for (int gain = 2; gain < 100; gain++) {
        REQUIRE(sample_load(device, (float)gain, &model) == ANERT_OK);
        anert_model_destroy(model);
    }
    CHECK_INT(sample_load(device, 100, &model), ANERT_COMPILE_BUDGET);
    CHECK_CONTAINS(rig_error.message, "[compile-budget]");
    CHECK_INT(sample_run(first, 1), ANERT_OK);
    anert_model_destroy(first);
    anert_device_close(device);

    /* The budget is the process's, and what is compiled already costs none of it. */
    device = rig_open(route, true);
    CHECK_INT(sample_load(device, 100, &model), ANERT_COMPILE_BUDGET);
    REQUIRE(sample_load(device, 7, &model) == ANERT_OK);
    CHECK_INT(sample_run(model, 7), ANERT_OK);
    anert_model_destroy(model);
    anert_device_close(device);
}

/* Beneath the runtime, which would evict. */
static void slots_run_out(const char *route)
{
    static struct ane_test tests[101];
    struct rt_device *device;
    struct ir_error err;
    REQUIRE(rt_backend_ane.open(&(struct anert_device_options){.route = route}, &device, &err) ==
            ANERT_OK);
    for (int i = 0; i < 100; i++)
        REQUIRE(ane_test_load(&tests[i], device, &ane_known_answer, NULL, 1, &err) == ANERT_OK);
    long compiles = standin()->counts().compiles;
    CHECK_INT(ane_test_load(&tests[100], device, &ane_known_answer, NULL, 1, &err),
              ANERT_PROGRAM_BUDGET);
    CHECK_INT(standin()->counts().compiles, compiles);
    ane_test_fini(&tests[100]);
    ane_test_fini(&tests[0]);
    CHECK_INT(ane_test_load(&tests[0], device, &ane_known_answer, NULL, 1, &err), ANERT_OK);
    for (int i = 0; i < 100; i++)
        ane_test_fini(&tests[i]);
    rt_backend_ane.close(device);
}

/* Models that share a program each want an op of their own, and there are more than can have one.
 */
static void spare_ops_give_way(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *models[103], *other;
    for (size_t i = 0; i < IR_COUNT_OF(models); i++)
        REQUIRE(sample_load(device, 1, &models[i]) == ANERT_OK);
    long encodes = 0;
    for (int round = 0; round < 2; round++) {
        encodes = standin()->counts().encodes;
        for (size_t i = 0; i < IR_COUNT_OF(models); i++)
            CHECK_INT(sample_run(models[i], 1), ANERT_OK);
    }
    CHECK_INT(standin()->counts().encodes - encodes, 4);
    REQUIRE(sample_load(device, 2, &other) == ANERT_OK);
    CHECK_INT(sample_run(other, 2), ANERT_OK);
    CHECK_INT(anert_device_get_info(device).evictions, 0);
    CHECK_INT(standin()->counts().loaded, 100);
    anert_model_destroy(other);
    for (size_t i = 0; i < IR_COUNT_OF(models); i++)
        anert_model_destroy(models[i]);
    anert_device_close(device);
}

static void a_full_engine_is_asked_for_a_spare_once(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *models[2];
    for (int i = 0; i < 2; i++)
        REQUIRE(sample_load(device, 1, &models[i]) == ANERT_OK);
    standin()->configure("busy=2");
    for (int i = 0; i < 6; i++)
        CHECK_INT(sample_run(models[i % 2], 1), ANERT_OK);
    CHECK_INT(standin()->counts().loaded, 1);
    for (int i = 0; i < 2; i++)
        anert_model_destroy(models[i]);
    anert_device_close(device);
}

static void spare_ops_give_way_to_a_full_engine(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *models[3];
    for (int i = 0; i < 2; i++) {
        REQUIRE(sample_load(device, 1, &models[i]) == ANERT_OK);
        CHECK_INT(sample_run(models[i], 1), ANERT_OK);
    }
    standin()->configure("busy=2");
    REQUIRE(sample_load(device, 2, &models[2]) == ANERT_OK);
    CHECK_INT(anert_device_get_info(device).evictions, 0);
    CHECK_INT(standin()->counts().loaded, 2);
    for (int i = 0; i < 3; i++) {
        CHECK_INT(sample_run(models[i], i < 2 ? 1 : 2), ANERT_OK);
        anert_model_destroy(models[i]);
    }
    anert_device_close(device);
}

static void loads_are_retried_once(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *model;
    standin()->configure("busy=2");
    CHECK_INT(sample_load(device, 1, &model), ANERT_PROGRAM_BUDGET);
    CHECK_CONTAINS(rig_error.message, "[load-budget]");
    standin()->configure("busy=1");
    REQUIRE(sample_load(device, 1, &model) == ANERT_OK);
    CHECK_NEAR(standin()->counts().slept_seconds, 0.2, 1e-9);
    CHECK_INT(sample_run(model, 1), ANERT_OK);
    anert_model_destroy(model);
    anert_device_close(device);
}

/* The stand-in aborts on a compile that comes too soon. */
static void failed_compiles_are_followed_by_a_pause(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *model;
    standin()->configure("refuse=e5rt_e5_compiler_compile,refuse=compileWithQoS:options:error:");
    long compiles = standin()->counts().compiles;
    CHECK_INT(sample_load(device, 1, &model), ANERT_REFUSED);
    CHECK_CONTAINS(rig_error.message, "ANECCompile() FAILED");
    CHECK_CONTAINS(rig_error.message, "breaks no known rule");
    CHECK_INT(standin()->counts().compiles, compiles + 1);
    CHECK_NEAR(standin()->counts().slept_seconds, 0, 0);
    standin()->configure("");
    REQUIRE(sample_load(device, 1, &model) == ANERT_OK);
    CHECK_CONTAINS(rig_warnings, "[compile-pause]");
    anert_model_destroy(model);
    anert_device_close(device);
}

int main(void)
{
    rig_begin();
    rig_run(compiles_run_out, "in-memory", "");
    rig_run(spare_ops_give_way, "e5rt", "");
    rig_run(a_full_engine_is_asked_for_a_spare_once, "e5rt", "");
    rig_run(spare_ops_give_way_to_a_full_engine, "e5rt", "");
    /* Core ML keeps its own budgets. */
    for (size_t i = 0; strcmp(anert_route_name(i), "coreml") != 0; i++) {
        rig_run(slots_run_out, anert_route_name(i), "");
        rig_run(loads_are_retried_once, anert_route_name(i), "");
        rig_run(failed_compiles_are_followed_by_a_pause, anert_route_name(i), "");
    }
    return rig_end();
}
