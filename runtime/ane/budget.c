#include "runtime/ane/budget.h"

#include <pthread.h>
#include <stdio.h>

#define PAUSE_SECONDS 15.0

static struct {
    pthread_mutex_t mutex;
    int compiles, loaded;
    double ready_at_seconds;
} process = {.mutex = PTHREAD_MUTEX_INITIALIZER};

static bool take(int *counter, int limit)
{
    pthread_mutex_lock(&process.mutex);
    bool available = *counter < limit;
    *counter += available;
    pthread_mutex_unlock(&process.mutex);
    return available;
}

enum anert_status ane_take_slot(struct ir_error *err)
{
    if (take(&process.loaded, RT_MAX_LOADED))
        return ANERT_OK;
    return rt_fail(err, ANERT_PROGRAM_BUDGET,
                   "this process has %d programs loaded on the engine, and must unload one first "
                   "[load-budget]",
                   RT_MAX_LOADED);
}

void ane_return_slot(void)
{
    pthread_mutex_lock(&process.mutex);
    process.loaded--;
    pthread_mutex_unlock(&process.mutex);
}

int ane_compiles_left(void)
{
    pthread_mutex_lock(&process.mutex);
    int left = RT_MAX_COMPILES - process.compiles;
    pthread_mutex_unlock(&process.mutex);
    return left;
}

/* `device` may be NULL. */
static void await_compiler(const struct ane_device *device)
{
    pthread_mutex_lock(&process.mutex);
    double seconds = process.ready_at_seconds - ane_system()->seconds();
    pthread_mutex_unlock(&process.mutex);
    if (seconds <= 0)
        return;
    if (device && device->warn) {
        char message[128];
        snprintf(message, sizeof message,
                 "waiting %.0f s for Apple's compiler to restart after a failure [compile-pause]",
                 seconds);
        device->warn(device->user, message);
    }
    ane_system()->sleep(seconds);
}

void anert_await_compiler(void)
{
    await_compiler(NULL);
}

enum anert_status ane_begin_compile(struct ane_device *device, struct ane_program *program,
                                    struct ir_error *err)
{
    if (device->route->compiles_limited && !take(&process.compiles, RT_MAX_COMPILES))
        return rt_fail(err, ANERT_COMPILE_BUDGET,
                       "this process has made the %d compiles that the %s route allows; go on in a "
                       "new process, or pass changing weights as inputs [compile-budget]",
                       RT_MAX_COMPILES, device->route->name);
    await_compiler(device);
    program->base.compile_seconds -= ane_system()->seconds();
    return ANERT_OK;
}

void ane_end_compile(struct ane_program *program, bool succeeded)
{
    double now = ane_system()->seconds();
    program->base.compile_seconds += now;
    program->base.compiled = true;
    if (succeeded)
        return;
    pthread_mutex_lock(&process.mutex);
    process.ready_at_seconds = now + PAUSE_SECONDS;
    pthread_mutex_unlock(&process.mutex);
}
