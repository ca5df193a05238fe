#include "runtime/device.h"

#include <stdio.h>

struct anert_device *rt_device_hold(struct anert_device *device)
{
    device->holders++;
    return device;
}

void rt_device_enter(const struct anert_device *device)
{
    pthread_mutex_lock((pthread_mutex_t *)&device->turn);
}

void rt_device_leave(const struct anert_device *device)
{
    pthread_mutex_unlock((pthread_mutex_t *)&device->turn);
}

void rt_warn(const struct anert_device *device, const char *format, ...)
{
    if (!device->options.warn)
        return;
    struct ir_error warning;
    va_list args;
    va_start(args, format);
    vsnprintf(warning.message, sizeof warning.message, format, args);
    va_end(args);
    device->options.warn(device->options.user, warning.message);
}
