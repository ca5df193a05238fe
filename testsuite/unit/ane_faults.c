/* Makes each call into Apple's side fail in turn, over the whole life of a model. Every run must
 * give the right values or a clear error, and leave no object, no memory and no file. */
// RUN: %self
#include "runtime/ane/known_answer.h"
#include "runtime/device.h"
#include "testsuite/support/ane_rig.h"

#include <stdio.h>
#include <string.h>

/* Small enough that a process keeps within its compiles. */
enum { FAULTS_PER_PROCESS = 25 };

static long first_fault, call_count;

static enum anert_status use(struct anert_device *device)
{
    /* Opening runs this only until it has passed once. */
    struct ir_error err;
    if (!ane_check_known_answer(device->engine.device, &err))
        return rt_report(ANERT_UNAVAILABLE, &err, &rig_error);

    struct anert_model *first = NULL, *second = NULL;
    enum anert_status status;
    if (!(status = sample_load(device, 1, &first)) && !(status = sample_run(first, 1)) &&
        !(status = sample_load(device, 1, &second)))
        status = sample_run(second, 1);
    anert_model_destroy(second);
    if (status == ANERT_OK) {
        status = sample_swap(first, 2, NULL);
        /* After a swap that failed, the old weights still work. */
        enum anert_status ran = sample_run(first, status == ANERT_OK ? 2 : 1);
        if (status != ANERT_OK)
            CHECK_INT(ran, ANERT_OK);
        else
            status = ran;
    }
    anert_model_destroy(first);
    return status;
}

static enum anert_status live(const char *route, long fault)
{
    char settings[64];
    snprintf(settings, sizeof settings, "reload=honoured,backings=ignored,fail=%ld", fault);
    standin()->configure(settings);
    rig_empty_cache();
    rig_error.message[0] = '\0';
    struct anert_device *device;
    enum anert_status status = rig_try_open(route, true, &device);
    if (status == ANERT_OK)
        status = use(device);
    anert_device_close(device);
    return status;
}

/* An error must name what failed, in Apple's terms or in ours. */
static bool is_clear(const char *message, const char *call)
{
    static const char *const subjects[] = {
        "IOSurface",    "modelAttributes",  "e5rt_",         "_ANE", "NSTemporaryDirectory",
        "system lacks", "no Neural Engine", "out of memory", "MLM",  "MLDictionary"};
    for (size_t i = 0; i < sizeof subjects / sizeof *subjects; i++) {
        if (strstr(message, subjects[i]))
            return true;
    }
    return strstr(message, call) != NULL;
}

static void inject(const char *route)
{
    for (long i = first_fault; i < first_fault + FAULTS_PER_PROCESS && i <= call_count; i++) {
        enum anert_status status = live(route, i);
        const char *call = standin()->counts().failed;
        REQUIRE(call);
        if (!CHECK(status == ANERT_OK || is_clear(rig_error.message, call)) || !rig_is_clean() ||
            check_status()) {
            fprintf(stderr, "with a failure at call %ld, %s\n", i, call);
            return;
        }
    }
}

/* A first life does what a process does only once, so that the later ones are all alike. */
static void inject_all(const char *route)
{
    REQUIRE(live(route, 0) == ANERT_OK && live(route, 0) == ANERT_OK);
    call_count = standin()->counts().calls;
    CHECK(call_count > 100);
    for (first_fault = 1; first_fault <= call_count; first_fault += FAULTS_PER_PROCESS)
        rig_run(inject, route, "");
    printf("%s: %ld calls\n", route, call_count);
}

int main(void)
{
    rig_begin();
    rig_run(inject_all, "e5rt", "");
    rig_run(inject_all, "in-memory", "");
    rig_run(inject_all, "coreml", "");
    return rig_end();
}
