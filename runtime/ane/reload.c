/* New weights without a compile, and the test of whether that has any effect. */
#include "runtime/ane/known_answer.h"
#include "runtime/ane/program.h"

static enum anert_status test_reload(struct rt_device *device, bool *out_works,
                                     struct ir_error *err)
{
    struct ane_known_answer test;
    enum anert_status status = ane_known_answer_load(&test, device, &ane_lone_conv, 0, 1, err);
    if (status == ANERT_OK)
        status = ane_known_answer_run(&test, 1, err);
    bool tried = status == ANERT_OK;
    if (tried)
        status = ane_known_answer_reload(&test, out_works, err);
    ane_known_answer_fini(&test);
    /* Whatever else the engine makes of a reload, a compile is sure to work. */
    return (tried && status != ANERT_PROGRAM_BUDGET) || test.wrong ? ANERT_OK : status;
}

enum anert_status ane_can_reload(struct rt_device *base, bool *out_works, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    struct ane_findings *findings = device->findings;
    *out_works = false;
    if (!device->route->reload || atomic_load(&findings->reload_tested)) {
        *out_works = atomic_load(&findings->reload_works);
        return ANERT_OK;
    }
    enum anert_status status = test_reload(base, out_works, err);
    /* With no room for the test, this swap compiles, for which the runtime makes room. */
    if (status == ANERT_PROGRAM_BUDGET)
        return ANERT_OK;
    if (status != ANERT_OK) {
        ir_error_prefix(err, "testing whether a reload takes effect");
        return status;
    }
    atomic_store(&findings->reload_works, *out_works);
    atomic_store(&findings->reload_tested, true);
    return ANERT_OK;
}

enum anert_status ane_reload(struct rt_device *base, struct rt_program *loaded,
                             const struct rt_source *source, struct ir_error *err)
{
    struct ane_device *device = (struct ane_device *)base;
    if (!device->route->reload)
        return rt_fail(err, ANERT_UNAVAILABLE, "the %s route cannot reload a program",
                       device->route->name);
    struct ane_bundle bundle;
    enum anert_status status = ane_bundle_init(&bundle, source, err);
    if (status == ANERT_OK)
        status = device->route->reload(device, (struct ane_program *)loaded, &bundle, err);
    ane_bundle_fini(&bundle);
    return status;
}
