/* What processes share: the staging folders, and the system's cache of compiled programs. */
// RUN: %self
#include "ir/support/file.h"
#include "runtime/ane/staging.h"
#include "runtime/device.h"
#include "testsuite/support/ane_rig.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static const char *cache;

static const char *with_cache(const char *more)
{
    static char settings[256];
    snprintf(settings, sizeof settings, "cache=%s,%s", cache, more);
    return settings;
}

/* Returns the number of compiles that it took. */
static long load_and_run(const char *route, bool reuse, float gain)
{
    long before = standin()->counts().compiles;
    struct anert_device *device = rig_open(route, reuse);
    struct anert_model *model;
    if (CHECK_INT(sample_load(device, gain, &model), ANERT_OK))
        CHECK_INT(sample_run(model, gain), ANERT_OK);
    anert_model_destroy(model);
    anert_device_close(device);
    return standin()->counts().compiles - before;
}

static void compiles_all(const char *route)
{
    CHECK_INT(load_and_run(route, true, 1), 2);
}

static void compiles_nothing(const char *route)
{
    CHECK_INT(load_and_run(route, true, 1), 0);
    CHECK_INT(load_and_run(route, true, 2), 1);
}

static void compiles_when_told_to(const char *route)
{
    CHECK_INT(load_and_run(route, false, 1), 2);
}

static void compiles_if_the_cached_one_does_not_load(const char *route)
{
    anert_device_close(rig_open(route, true));
    struct anert_device *device = rig_open(route, true);
    struct anert_model *model;
    standin()->configure(with_cache("refuse=loadWithQoS:options:error:"));
    CHECK_INT(sample_load(device, 1, &model), ANERT_FAILED);
    CHECK_INT(standin()->counts().compiles, 1);
    anert_device_close(device);
}

static void test_reuse(void)
{
    rig_run(compiles_all, "in-memory", with_cache(""));
    rig_run(compiles_nothing, "in-memory", with_cache(""));
    rig_run(compiles_when_told_to, "in-memory", with_cache(""));
    rig_run(compiles_if_the_cached_one_does_not_load, "in-memory", with_cache(""));
    rig_run(compiles_all, "e5rt", with_cache(""));
    rig_run(compiles_all, "e5rt", with_cache(""));
}

/* Without the lock, one process's unload deletes the folder that another is compiling. */
static void loads_again_and_again(const char *route)
{
    for (int i = 0; i < 5; i++)
        load_and_run(route, false, 1);
}

static void test_at_once(const char *route)
{
    pid_t pids[4];
    for (int i = 0; i < 4; i++)
        pids[i] = rig_start(loads_again_and_again, route, "pace=slow");
    for (int i = 0; i < 4; i++)
        rig_join(pids[i]);
    rig_is_clean();
}

static void dies_while_staging(const char *route)
{
    (void)route;
    struct ane_staging staging;
    struct ir_error err;
    REQUIRE(ane_staging_init_private(&staging, getenv("TMPDIR"), &err));
    REQUIRE(chdir(staging.folder) == 0 && ir_make_folders("weights", NULL, &err) &&
            symlink(cache, "weights/link") == 0);
}

static void opens(const char *route)
{
    anert_device_close(rig_open(route, true));
}

static void test_sweep(const char *route)
{
    struct ane_staging living;
    struct ir_error err;
    rig_join(rig_start(dies_while_staging, route, ""));
    REQUIRE(ane_staging_init_private(&living, getenv("TMPDIR"), &err));
    rig_join(rig_start(opens, route, ""));
    CHECK_INT(ir_path_kind(living.folder), IR_PATH_FOLDER);
    CHECK_INT(ir_path_kind(cache), IR_PATH_FOLDER);
    ane_staging_release(&living);
    rig_is_clean();
    CHECK(!ane_staging_init(&living, "/tmp", "../home", &err));
}

static enum anert_swap expected_way;

/* A device that honours a reload then has the new weights in its cache, under the old identifier.
 */
static void swaps_without_spoiling_the_cache(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *model;
    REQUIRE(sample_load(device, 5, &model) == ANERT_OK);
    for (int gain = 6; gain < 9; gain++) {
        enum anert_swap way;
        REQUIRE(sample_swap(model, (float)gain, &way) == ANERT_OK);
        CHECK_INT(way, expected_way);
        CHECK_INT(sample_run(model, (float)gain), ANERT_OK);
        load_and_run(route, true, 5);
    }
    anert_model_destroy(model);
    anert_device_close(device);
    load_and_run(route, true, 5);
}

/* The first to unload purges the compiled program that both were reloading. */
static void swaps_after_its_twin_has_gone(const char *route)
{
    struct anert_device *devices[2];
    struct anert_model *models[2];
    enum anert_swap way;
    for (int i = 0; i < 2; i++) {
        devices[i] = rig_open(route, true);
        REQUIRE(sample_load(devices[i], 5, &models[i]) == ANERT_OK);
    }
    REQUIRE(sample_swap(models[0], 6, &way) == ANERT_OK);
    anert_model_destroy(models[0]);
    anert_device_close(devices[0]);
    REQUIRE(sample_swap(models[1], 7, &way) == ANERT_OK);
    CHECK_INT(way, ANERT_SWAP_RECOMPILE);
    CHECK_CONTAINS(rig_warnings, "recompiling, since a reload failed");
    CHECK_INT(sample_run(models[1], 7), ANERT_OK);
    anert_model_destroy(models[1]);
    anert_device_close(devices[1]);
}

/* Two devices, and on the route that has a reload one test between them. */
static void tests_the_reload_once(const char *route)
{
    for (int i = 0; i < 2; i++) {
        struct anert_device *device = rig_open(route, false);
        struct rt_device *engine = device->engine.device;
        struct ir_error err;
        bool works;
        long before = standin()->counts().compiles;
        CHECK_INT(rt_backend_ane.can_reload(engine, &works, &err), ANERT_OK);
        CHECK_INT(works, expected_way == ANERT_SWAP_RELOAD);
        CHECK_INT(standin()->counts().compiles - before, i == 0 && strcmp(route, "e5rt") != 0);
        anert_device_close(device);
    }
}

static void test_reload(void)
{
    expected_way = ANERT_SWAP_RELOAD;
    rig_run(swaps_without_spoiling_the_cache, "in-memory", with_cache("reload=honoured"));
    rig_run(tests_the_reload_once, "in-memory", "reload=honoured");
    rig_run(tests_the_reload_once, "in-memory", "reload=honoured,macos=13");
    rig_run(swaps_after_its_twin_has_gone, "in-memory", "reload=honoured");
    expected_way = ANERT_SWAP_RECOMPILE;
    rig_run(tests_the_reload_once, "in-memory", "");
    rig_run(tests_the_reload_once, "in-memory", "reload=refused");
    rig_run(tests_the_reload_once, "e5rt", "reload=honoured");
    rig_run(swaps_without_spoiling_the_cache, "in-memory", "reload=refused");
    rig_run(swaps_without_spoiling_the_cache, "in-memory", "");
    rig_run(swaps_without_spoiling_the_cache, "in-memory",
            "reload=honoured,missing=purgeCompiledModel");
    rig_run(swaps_without_spoiling_the_cache, "e5rt", "reload=honoured");
}

int main(void)
{
    rig_begin();
    cache = rig_make_folder();
    test_reuse();
    for (size_t i = 0; anert_route_name(i); i++) {
        test_at_once(anert_route_name(i));
        test_sweep(anert_route_name(i));
    }
    test_reload();
    ir_remove_tree(cache);
    return rig_end();
}
