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
    struct e5rt_operation *spares; /* The newest first; see operation.c. */
};

struct e5rt_buffer {
    struct rt_buffer base;
    void *handle;
};

struct e5rt_program {
    struct ane_program base;
    const char *folder;
    void *library, *function;
    struct e5rt_operation *own; /* The op in the program's own slot, or NULL. */
    bool spare_refused;
};

/* The status of a call that has just returned `code`, given the offset of its api member. */
enum anert_status ane_e5rt_check(const struct e5rt_api *api, size_t offset, int code,
                                 struct ir_error *err);

#define E5RT_CALL(api, err, member, ...) \
    ane_e5rt_check(api, offsetof(struct e5rt_api, member), (api)->member(__VA_ARGS__), err)

/* The same, for a sequence of calls: made only while `status` is good, and stored in it. */
#define E5RT_THEN(status, ...) ((status) = (status) == ANERT_OK ? E5RT_CALL(__VA_ARGS__) : (status))

void ane_e5rt_look_up(struct e5rt_api *api, struct ane_lookup *lookup);

/* Releases a handle that may be NULL, and leaves it NULL. */
void ane_e5rt_release(int (*release)(void **handle), void **handle);

/* Refuses a program whose bundle shows that it would run elsewhere than on the engine. */
enum anert_status ane_e5rt_check_placement(const char *cache_folder, struct ir_error *err);

/* Loads a program's function, and takes the ports' geometry from it where it reports any. */
enum anert_status ane_e5rt_open_first(const struct e5rt_api *api, struct e5rt_program *program,
                                      struct ir_error *err);

/* `operation` may be NULL. */
void ane_e5rt_close_operation(struct e5rt_device *device, struct e5rt_operation *operation);

/* Hooks of the route. */
bool ane_e5rt_free_slot(struct ane_device *base);
void ane_e5rt_unbind(struct ane_device *device, struct ane_binding *binding);
enum anert_status ane_e5rt_run(struct ane_device *base, struct ane_binding *binding,
                               struct ir_error *err);

#endif
