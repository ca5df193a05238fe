/* A device: the back end that runs kernels, the one that runs host programs, and what the models
 * on them share. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "ir/weights/store.h"
#include "runtime/backend.h"

/* A back end that is open. */
struct rt_processor {
    const struct rt_backend *backend;
    struct rt_device *device;
    struct anert_device *parent;
};

struct anert_device {
    struct rt_processor engine;
    struct rt_processor host; /* Opened on first use, and only if `engine` cannot stand in. */
    struct anert_device_options options; /* Without its strings. */
    struct anert_device_info info;
    struct ir_error reason;
    struct ir_store_pool files;
    struct rt_loaded *programs; /* See cache.h. */
    uint64_t clock;
    size_t holders; /* The caller, each model, and each buffer in a back end's own memory. */
};

/* anert_device_close lets go again. */
struct anert_device *rt_device_hold(struct anert_device *device);

enum anert_status rt_device_host(struct anert_device *device, struct rt_processor **out_processor,
                                 struct ir_error *err);

void rt_warn(const struct anert_device *device, const char *format, ...) IR_PRINTF(2, 3);

/* For `return` in a public function: hands the cause of a failure to a caller who asked for it. */
enum anert_status rt_report(enum anert_status status, const struct ir_error *cause,
                            struct anert_error *err);

/* For code below the runtime, which fails without a status. */
static inline enum anert_status rt_invalid_unless(bool succeeded)
{
    return succeeded ? ANERT_OK : ANERT_INVALID;
}

/* Refuses a NULL argument, such as the handle that a failed call has left. */
static inline bool rt_check_given(const void *argument, const char *what, struct ir_error *err)
{
    return argument || ir_fail(err, "%s is NULL", what);
}

/* Refuses options from a later release. */
bool rt_check_reserved(const uint64_t *reserved, size_t count, struct ir_error *err);

#endif
