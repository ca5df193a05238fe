/* The e5rt route: the C runtime beneath Core ML, with ports bound by name to dense buffers. */
#ifndef RUNTIME_ANE_E5RT_E5RT_H
#define RUNTIME_ANE_E5RT_E5RT_H

#include "runtime/ane/route.h"
#include "runtime/ane/staging.h"

struct e5rt_api {
/* NOLINTNEXTLINE(bugprone-macro-parentheses) */
#define E5RT(need, member, name, parameters) int(*member) parameters;
#include "runtime/ane/e5rt/api.def"
#undef E5RT
    const char *(*last_error)(void); /* Optional. */
};

struct e5rt_device {
    struct ane_device base;
    struct e5rt_api api;
    struct ane_staging staging; /* Holds a folder for each loaded program. */
    uint64_t folder_count;
};

struct e5rt_buffer {
    struct rt_buffer base;
    void *handle;
};

enum e5rt_state {
    E5RT_FRESH,   /* The op has never been encoded. */
    E5RT_ENCODED, /* It is in the stream, with the buffers of `current`. */
    E5RT_RESET,   /* It has been taken out again. */
};

/* A function, loaded and ready to run. Zeroed, it is closed. */
struct e5rt_operation {
    void *options, *op, *event, *stream;
    void **ports;
    enum e5rt_state state;
    const struct ane_binding *current;
};

struct e5rt_program {
    struct ane_program base;
    const char *folder;
    void *library, *function;
    struct e5rt_operation operation;
};

/* The status of the call that has just returned `code`. `offset` is that of its member in the api.
 */
enum anert_status ane_e5rt_check(const struct e5rt_api *api, size_t offset, int code,
                                 struct ir_error *err);

#define E5RT_CALL(api, err, member, ...) \
    ane_e5rt_check(api, offsetof(struct e5rt_api, member), (api)->member(__VA_ARGS__), err)

/* The same, for a sequence of calls: made only while `status` is good, and stored in it. */
#define E5RT_THEN(status, ...) ((status) = (status) == ANERT_OK ? E5RT_CALL(__VA_ARGS__) : (status))

void ane_e5rt_look_up(struct e5rt_api *api, struct ane_lookup *lookup);

/* Releases a handle that may be NULL, and leaves it NULL. */
void ane_e5rt_release(int (*release)(void **handle), void **handle);

/* After a failure the operation is closed. */
enum anert_status ane_e5rt_open_operation(const struct e5rt_api *api, struct e5rt_program *program,
                                          struct ir_error *err);
void ane_e5rt_close_operation(const struct e5rt_api *api, struct e5rt_program *program);

/* Takes the ports' geometry from an open operation, where it reports any. */
void ane_e5rt_read_strides(const struct e5rt_api *api, struct e5rt_program *program);

/* Hooks of the route. */
void ane_e5rt_unbind(struct ane_device *device, struct ane_binding *binding);
enum anert_status ane_e5rt_run(struct ane_device *device, struct ane_binding *binding,
                               struct ir_error *err);

#endif
