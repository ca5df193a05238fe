/* The back ends that run a device's programs. */
#ifndef RUNTIME_PROGRAMS_PROCESSOR_H
#define RUNTIME_PROGRAMS_PROCESSOR_H

#include "runtime/device.h"

/* The one for host programs, which is opened on first use. */
enum anert_status rt_device_host(struct anert_device *device, struct rt_processor **out_processor,
                                 struct ir_error *err);

#endif
