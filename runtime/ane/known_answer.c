#include "runtime/ane/known_answer.h"

static float known_output(struct ane_element at)
{
    float second = ane_test_pattern((struct ane_element){1, at.row, at.column});
    return ane_test_rotated(at) - (at.port == 0 ? 0 : second);
}

#define BLOCK "tensor<fp16, [1, 32, 1, 64]>"

/* clang-format off */
const struct ane_experiment ane_lone_conv = {
    .function = "(" BLOCK " i000) {"
        ANE_TEST_WEIGHTS
        ANE_TEST_OP(BLOCK, "o000", "conv(" ANE_TEST_CONV ", x = i000)")
        "} -> (o000);",
    .input = ane_test_pattern,
    .output = ane_test_rotated,
    .tolerance = 0.01F,
};

const struct ane_experiment ane_known_answer = {
    .function = "(" BLOCK " i000, " BLOCK " i001) {"
        ANE_TEST_WEIGHTS
        ANE_TEST_CONST("fp16", "one", "1.0")
        ANE_TEST_OP(BLOCK, "shared", "conv(" ANE_TEST_CONV ", x = i000)")
        ANE_TEST_OP(BLOCK, "o001", "sub(x = shared, y = i001)")
        ANE_TEST_OP(BLOCK, "o000", "mul(x = shared, y = one)")
        "} -> (o000, o001);",
    .input = ane_test_pattern,
    .output = known_output,
    .tolerance = 0.01F,
};
/* clang-format on */

/* The second run has other buffers, which tests that the route can change them. */
bool ane_check_known_answer(struct rt_device *device, struct ir_error *err)
{
    struct ane_test test;
    bool ok = ane_test_load(&test, device, &ane_known_answer, NULL, 1, err) == ANERT_OK &&
              ane_test_run(&test, 1, err) == ANERT_OK && ane_test_run(&test, 1, err) == ANERT_OK;
    ane_test_fini(&test);
    return ok;
}

static enum anert_status test_reload(struct rt_device *device, bool *out_works,
                                     struct ir_error *err)
{
    struct ane_test test;
    enum anert_status status = ane_test_load(&test, device, &ane_lone_conv, NULL, 1, err);
    if (status == ANERT_OK)
        status = ane_test_run(&test, 1, err);
    bool tried = status == ANERT_OK;
    if (tried)
        status = ane_test_reload(&test, out_works, err);
    ane_test_fini(&test);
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
