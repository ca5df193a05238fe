/* The back ends that run a device's programs. */
#ifndef RUNTIME_PROGRAMS_PROCESSOR_H
#define RUNTIME_PROGRAMS_PROCESSOR_H

#include "runtime/device.h"

/* The one for host programs, which is opened on first use. */
enum anert_status rt_device_host(struct anert_device *device, struct rt_processor **out_processor,
                                 struct ir_error *err);

/* The same for another route of a device whose engine is `ane`. */
enum anert_status rt_device_route(struct anert_device *device, size_t index,
                                  struct rt_processor **out_processor, struct ir_error *err);

/* A route's place among those of anert_route_name. NULL, and any other name, come after the last.
 */
size_t rt_route_index(const char *route);

/* Says that a model's kernels run on a processor, which the device's info then names if it lies
 * further from the engine than the one named so far. */
void rt_device_note_use(struct anert_device *device, const struct rt_processor *processor,
                        const char *reason);

#endif
