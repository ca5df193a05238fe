/* A device: the back ends that run kernels and host programs, and what the models on them share. */
#ifndef RUNTIME_DEVICE_H
#define RUNTIME_DEVICE_H

#include "ir/weights/store.h"
#include "runtime/backend.h"

#include <pthread.h>
#include <stdatomic.h>

#define RT_MAX_ROUTES 3

/* A back end, which is open unless `device` is NULL. */
struct rt_processor {
    const struct rt_backend *backend;
    struct rt_device *device;
};

struct anert_device {
    struct rt_processor engine; /* What the options asked for, or the first that works. */
    /* These are opened on first use. The routes are by anert_route_name, but for the engine's. */
    struct rt_processor host, routes[RT_MAX_ROUTES];
    bool falls_back;                     /* The back end is "auto". */
    bool route_is_fixed;                 /* By the options. */
    struct anert_device_options options; /* Without its strings. */
    struct anert_device_info info;
    struct ir_error reason;
    struct ir_store_pool files;
    struct rt_loaded *programs; /* See programs/cache.h. */
    void *programs_by_key;      /* A tree of <search.h>. */
    uint64_t clock;
    pthread_mutex_t turn;  /* Recursive, since callbacks may ask for the device's info. */
    atomic_size_t holders; /* The caller, each model and each buffer. */
};

/* anert_device_close lets go again. */
struct anert_device *rt_device_hold(struct anert_device *device);

/* Each public function that uses a device, or its models or buffers, runs between these. */
void rt_device_enter(const struct anert_device *device);
void rt_device_leave(const struct anert_device *device);

void rt_warn(const struct anert_device *device, const char *format, ...) IR_PRINTF(2, 3);

#endif
