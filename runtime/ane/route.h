/* A route is one of Apple's interfaces to the engine. The back end does all that routes
 * have in common, and allocates their devices and programs, which start with the structs below. */
#ifndef RUNTIME_ANE_ROUTE_H
#define RUNTIME_ANE_ROUTE_H

#include "ir/target/target.h"
#include "runtime/ane/bundle.h"
#include "runtime/ane/geometry.h"
#include "runtime/ane/lookup.h"
#include "runtime/ane/system.h"

#include <stdatomic.h>

#define ANE_LOAD_RETRY_SECONDS 0.1

/* What a process has learnt of a route. Each test costs a compile, so all devices share these. */
struct ane_findings {
    atomic_bool answers_right, reload_tested, reload_works;
};

struct ane_device {
    struct rt_device base;
    const struct ane_route *route;
    struct ane_findings *findings;
    struct anert_machine machine;
    bool by_name; /* The caller chose this route, and takes it even where there is no engine. */
    bool reuse;   /* May load what an earlier process compiled. */
    void (*warn)(void *user, const char *message);
    void *user;
    char description[256];
};

/* These start as what the route is known to do; a load corrects them from the program's report. */
struct ane_port {
    const char *name;
    struct ir_type type;
    bool output;
    bool unread;  /* An input that no op reads. */
    bool dropped; /* Such an input, left out by Apple's compiler. */
    int index;    /* Among the engine's inputs, or among its outputs. */
    struct ane_geometry geometry;
    /* What the engine uses in place of the caller's buffer, where no rt_layout can describe the
     * geometry. Each run then copies between the two. */
    struct rt_buffer *relay;
};

struct ane_program {
    struct rt_program base;
    struct ir_arena arena;
    struct ane_port *ports; /* In the source's order. */
    size_t input_count, port_count;
};

struct ane_binding {
    struct ane_program *program;
    void *request;               /* The route's own. */
    struct rt_buffer *buffers[]; /* What the engine sees at each port. */
};

/* Hooks are as in struct rt_backend, but `close`, `unload` and `unbind` also follow a failure. */
struct ane_route {
    const char *name;
    enum ir_route rules;
    size_t device_bytes, program_bytes;
    bool uses_surfaces;    /* With padded rows, and the rules on their sizes. */
    bool compiles_limited; /* By compile-budget. */

    /* Comes first, and keeps nothing that needs closing. */
    void (*look_up)(struct ane_device *device, struct ane_lookup *lookup);
    enum anert_status (*open)(struct ane_device *device, struct ir_error *err);
    void (*close)(struct ane_device *device); /* Optional. */

    enum anert_status (*buffer_create)(struct ane_device *device, size_t size_bytes,
                                       struct rt_buffer **out_buffer, struct ir_error *err);
    void (*buffer_destroy)(struct ane_device *device, struct rt_buffer *buffer);
    /* Optional. */
    enum anert_status (*set_locked)(struct ane_device *device, struct rt_buffer *buffer,
                                    enum anert_access access, bool locked, struct ir_error *err);

    /* Optional: returns a slot that the device holds only for speed, if it has one. */
    bool (*free_slot)(struct ane_device *device);
    enum anert_status (*load)(struct ane_device *device, struct ane_program *program,
                              struct ane_bundle *bundle, struct ir_error *err);
    void (*unload)(struct ane_device *device, struct ane_program *program);
    /* Optional. */
    enum anert_status (*reload)(struct ane_device *device, struct ane_program *program,
                                struct ane_bundle *bundle, struct ir_error *err);

    /* Optional. */
    enum anert_status (*bind)(struct ane_device *device, struct ane_binding *binding,
                              struct ir_error *err);
    void (*unbind)(struct ane_device *device, struct ane_binding *binding);
    enum anert_status (*run)(struct ane_device *device, struct ane_binding *binding,
                             struct ir_error *err);
};

/* Core ML itself keeps the engine's rules and budgets, by leaving work to the CPU. */
static inline bool ane_route_is_public(const struct ane_route *route)
{
    return route->rules == IR_ROUTE_COREML;
}

extern const struct ane_route ane_route_e5rt, ane_route_in_memory, ane_route_coreml;

#endif
