/* The other tests mean little unless the stand-in does object to misuse. */
// RUN: %self
#include "runtime/ane/in_memory/in_memory.h"
#include "testsuite/support/ane_rig.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

static struct rt_device *device;
static const struct ane_api *api;
static struct ir_error err;

static objc_id new_model(void)
{
    api->objc.push_pool();
    return ane_api_create_model(api, &(struct ane_bundle){.text = {.bytes = "text", .length = 4}});
}

static struct rt_buffer *new_buffer(void)
{
    struct rt_buffer *buffer;
    REQUIRE(rt_backend_ane.buffer_create(device, 64, &buffer, &err) == ANERT_OK);
    return buffer;
}

static void no_pool(void)
{
    ane_objc_number(&api->objc, 1);
}

static void text_as_string(void)
{
    const struct objc *objc = &api->objc;
    objc->push_pool();
    OBJC_METHOD(objc, objc_id, objc_id, objc_sel, objc_id, objc_id, objc_id)
    (api->methods[ANE_DESCRIBE].class, api->methods[ANE_DESCRIBE].selector,
     ane_objc_string(objc, "text"), ane_objc_dictionary(objc, NULL, NULL, 0), NULL);
}

static void unknown_selector(void)
{
    ane_objc_get(&api->objc, new_model(), "allKeys");
}

static void release_without_retain(void)
{
    api->objc.release(new_model());
}

static void unload_without_load(void)
{
    ane_api_perform(api, new_model(), ANE_UNLOAD, NULL, &err);
}

static void mismatched_unlock(void)
{
    struct rt_buffer *buffer = new_buffer();
    rt_backend_ane.lock(device, buffer, ANERT_READ, &err);
    rt_backend_ane.unlock(device, buffer, ANERT_READ_WRITE, &err);
}

static void write_without_lock(void)
{
    signal(SIGSEGV, SIG_DFL); /* A sanitizer's report would only take time. */
    signal(SIGBUS, SIG_DFL);
    *(volatile char *)new_buffer()->data = 1;
}

static void leak(void)
{
    standin()->configure("exit=audited");
    new_buffer();
    exit(0);
}

static void check_is_fatal(void (*misuse)(void), const char *complaint)
{
    int ends[2];
    REQUIRE(pipe(ends) == 0);
    pid_t pid = fork();
    if (pid == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
        dup2(ends[1], STDERR_FILENO);
        misuse();
        _exit(0);
    }
    close(ends[1]);
    int status;
    char said[512] = "";
    REQUIRE(waitpid(pid, &status, 0) == pid && read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    CHECK(WIFSIGNALED(status));
    CHECK_CONTAINS(said, complaint);
}

static void test_compile_needs_staging(void)
{
    void *pool = api->objc.push_pool();
    struct ane_bundle bundle = {.text = {.bytes = "text", .length = 4}};
    CHECK_INT(ane_api_perform(api, ane_api_create_model(api, &bundle), ANE_COMPILE, NULL, &err),
              ANERT_FAILED);
    CHECK_CONTAINS(err.message, "verifyBundleAtPath");
    CHECK_CONTAINS(err.message, "TMPDIR");
    api->objc.pop_pool(pool);
}

int main(void)
{
    rig_begin();
    REQUIRE(rt_backend_ane.open(&(struct anert_device_options){.route = "in-memory"}, &device,
                                &err) == ANERT_OK);
    api = &((struct in_memory_device *)device)->api;
    check_is_fatal(no_pool, "with no pool in place");
    check_is_fatal(text_as_string, "needs NSData, and got NSString");
    check_is_fatal(unknown_selector, "-[_ANEInMemoryModel allKeys]: unrecognized selector");
    check_is_fatal(release_without_retain, "released but was not retained");
    check_is_fatal(unload_without_load, "unloaded that is not loaded");
    check_is_fatal(mismatched_unlock, "does not match its lock");
    check_is_fatal(write_without_lock, "");
    check_is_fatal(leak, "2 objects and 0 pools outlive the program");
    test_compile_needs_staging();
    rt_backend_ane.close(device);
    return rig_end();
}
