/* The hooks of rt_backend_ane that concern buffers and programs, on whichever route. */
#ifndef RUNTIME_ANE_PROGRAM_H
#define RUNTIME_ANE_PROGRAM_H

#include "runtime/ane/route.h"

enum anert_status ane_buffer_create(struct rt_device *base, size_t size_bytes,
                                    struct rt_buffer **out_buffer, struct ir_error *err);
void ane_buffer_destroy(struct rt_device *base, struct rt_buffer *buffer);
enum anert_status ane_lock(struct rt_device *base, struct rt_buffer *buffer,
                           enum anert_access access, struct ir_error *err);
enum anert_status ane_unlock(struct rt_device *base, struct rt_buffer *buffer,
                             enum anert_access access, struct ir_error *err);

enum anert_status ane_load(struct rt_device *base, const struct rt_source *source,
                           struct rt_program **out_program, struct ir_error *err);
void ane_unload(struct rt_device *base, struct rt_program *loaded);
enum anert_status ane_reload(struct rt_device *base, struct rt_program *loaded,
                             const struct rt_source *source, struct ir_error *err);

enum anert_status ane_bind(struct rt_device *base, struct rt_call *call, struct ir_error *err);
void ane_unbind(struct rt_device *base, struct rt_call *call);
enum anert_status ane_run(struct rt_device *base, const struct rt_call *call,
                          const struct rt_listener *listener, struct ir_error *err);

#endif
