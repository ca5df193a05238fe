/* Choosing a route, and running on whatever layout it reports. */
// RUN: %self
#include "testsuite/support/ane_rig.h"

#include <stddef.h>

static const char *expected; /* A route's name, or part of a message. */

/* The two models share one program, and so take turns on it with different buffers. */
static void runs(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_device_info info = anert_device_get_info(device);
    CHECK_STRING(info.route, route ? route : expected);
    CHECK_CONTAINS(info.description, "stand-in");
    struct anert_model *models[2];
    REQUIRE(sample_load(device, 2, &models[0]) == ANERT_OK);
    REQUIRE(sample_load(device, 2, &models[1]) == ANERT_OK);
    for (int i = 0; i < 6; i++)
        CHECK_INT(sample_run(models[i / 2 % 2], 2), ANERT_OK);
    anert_model_destroy(models[0]);
    CHECK_INT(sample_run(models[1], 2), ANERT_OK);
    anert_model_destroy(models[1]);
    anert_device_close(device);
}

/* As when a model on another device still has the buffer, or a garbage collector picks the order.
 */
static void outlives_its_close(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *model;
    struct anert_buffer *buffer;
    REQUIRE(sample_load(device, 2, &model) == ANERT_OK);
    const char *name = anert_model_tensor(model, ANERT_OUTPUT, 0)->name;
    REQUIRE(anert_model_buffer(model, ANERT_OUTPUT, name, &buffer, NULL) == ANERT_OK);
    anert_device_close(device);
    CHECK_INT(sample_run(model, 2), ANERT_OK);
    anert_model_destroy(model);
    struct anert_view view;
    CHECK_INT(anert_buffer_map(buffer, ANERT_READ, &view, NULL), ANERT_OK);
    anert_buffer_release(buffer);
}

static void says_why_it_moved_on(const char *route)
{
    expected = "in-memory";
    runs(route);
    CHECK_CONTAINS(rig_warnings, "route e5rt: the known-answer test failed: output 'o000' has "
                                 "1234 in row 0, column 0, where -2 is right");
}

static void is_unavailable(const char *route)
{
    struct anert_device *device;
    CHECK_INT(rig_try_open(route, true, &device), ANERT_UNAVAILABLE);
    CHECK_CONTAINS(rig_error.message, expected);
}

static void encodes_once_for_each_model(const char *route)
{
    struct anert_device *device = rig_open(route, true);
    struct anert_model *models[2];
    REQUIRE(sample_load(device, 2, &models[0]) == ANERT_OK);
    REQUIRE(sample_load(device, 2, &models[1]) == ANERT_OK);
    long before = standin()->counts().encodes;
    for (int i = 0; i < 6; i++)
        CHECK_INT(sample_run(models[i % 2], 2), ANERT_OK);
    CHECK_INT(standin()->counts().encodes - before, 2);
    anert_model_destroy(models[0]);
    anert_model_destroy(models[1]);
    anert_device_close(device);
}

static void test_layouts(void)
{
    static const char *const settings[] = {
        "",
        "strides=wide",
        "strides=uneven",
        "order=reversed",
        "unread=dropped",
        "report=none",
        "report=renamed",
        "keys=as-given",
        "backings=ignored",
        "allow=row-stride,allow=port-order",
        "strides=uneven,order=reversed,unread=dropped",
    };
    for (size_t route = 0; anert_route_name(route); route++) {
        for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
            rig_run(runs, anert_route_name(route), settings[i]);
    }
    rig_run(encodes_once_for_each_model, "e5rt", "");
}

static void test_without_optional_parts(void)
{
    rig_run(runs, "in-memory",
            "missing=modelAttributes,missing=compiledModelExists,missing=purgeCompiledModel,"
            "missing=_ANEDeviceInfo");
    rig_run(runs, "e5rt",
            "missing=e5rt_async_event_release,"
            "missing=e5rt_tensor_desc_get_strides,missing=e5rt_get_last_error_message");
}

static void test_choice(void)
{
    expected = "e5rt";
    rig_run(runs, NULL, "");
    expected = "in-memory";
    rig_run(runs, NULL, "missing=Espresso");
    rig_run(runs, NULL, "missing=e5rt_e5_compiler_compile");
    rig_run(runs, NULL, "refuse=e5rt_e5_compiler_compile");
    rig_run(runs, NULL, "placed=bnns");
    rig_run(runs, "e5rt", "placed=bnns,placed=ane");
    rig_run(runs, "e5rt", "placed=unsaid");
    rig_run(says_why_it_moved_on, NULL, "wrong=e5rt");
    expected = "coreml";
    rig_run(runs, NULL, "missing=Espresso,missing=AppleNeuralEngine");
}

static void test_reasons(void)
{
    static const struct {
        const char *route, *settings, *reason;
    } cases[] = {
        {NULL, "machine=intel,chip=Intel Core i7", "this Mac (Intel Core i7) has no Neural Engine"},
        {NULL, "machine=rosetta", "runs under Rosetta"},
        {NULL, "macos=12", "needs macOS 13 or later, and this is macOS 12.0"},
        {NULL, "machine=virtual", "from this virtual machine"},
        {NULL, "wrong=e5rt,wrong=in-memory,wrong=coreml",
         "route in-memory: the known-answer test failed"},
        {NULL, "machine=virtual", "Core ML has no Neural Engine here; --route coreml takes it"},
        {"coreml", "missing=CoreML", "lacks /System/Library/Frameworks/CoreML.framework/CoreML"},
        {"coreml", "missing=setOutputBackings:", "-[MLPredictionOptions setOutputBackings:]"},
        {"e5rt", "wrong=e5rt", "route e5rt: the known-answer test failed"},
        {"e5rt", "placed=bnns", "none of the program on the engine: its bundle has main_bnns"},
        {"e5rt", "missing=e5rt_io_port_release,missing=e5rt_buffer_object_alloc",
         "lacks e5rt_io_port_release, e5rt_buffer_object_alloc"},
        {"in-memory", "missing=loadWithQoS:options:error:",
         "lacks -[_ANEInMemoryModel loadWithQoS:options:error:]"},
        {"in-memory", "missing=_ANERequest", "lacks +[_ANERequest requestWithInputs:"},
        {"in-memory", "report=interleaved",
         "port 'i000': the engine interleaves 4 of its channels"},
        {"in-memory", "report=misshapen", "reports [1, 33, 1, 1] rows of 64"},
        {"in-memory", "report=none,strides=wide", "the known-answer test failed"},
        {"in-memory", "refuse=evaluateWithQoS:options:request:error:",
         "Program Inference error\"\nnote: this is seen when surfaces are too small"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        expected = cases[i].reason;
        rig_run(is_unavailable, cases[i].route, cases[i].settings);
    }
}

int main(void)
{
    rig_begin();
    test_layouts();
    test_without_optional_parts();
    test_choice();
    test_reasons();
    for (size_t i = 0; anert_route_name(i); i++)
        rig_run(outlives_its_close, anert_route_name(i), "");
    return rig_end();
}
