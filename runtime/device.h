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
    struct rt_loaded *programs; /* See programs/cache.h. */
    uint64_t clock;
    size_t holders; /* The caller, each model, and each buffer in a back end's own memory. */
};

/* anert_device_close lets go again. */
struct anert_device *rt_device_hold(struct anert_device *device);

void rt_warn(const struct anert_device *device, const char *format, ...) IR_PRINTF(2, 3);

#endif
