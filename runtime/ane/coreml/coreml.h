/* The coreml route: Apple's public interface. Each program becomes a package, whose ops Core ML
 * shares out between the engine and the CPU as it sees fit. */
#ifndef RUNTIME_ANE_COREML_COREML_H
#define RUNTIME_ANE_COREML_COREML_H

#include "runtime/ane/coreml/api.h"
#include "runtime/ane/staging.h"

struct coreml_device {
    struct ane_device base;
    struct coreml_api api;
    objc_id configuration;      /* Retained. */
    struct ane_staging staging; /* Holds each package while it is compiled. */
};

struct coreml_program {
    struct ane_program base;
    objc_id model;         /* Retained. */
    const char *temporary; /* The compiled folder, if it goes when the program does. */
};

/* Hooks of the route. */
enum anert_status ane_coreml_load_program(struct ane_device *base, struct ane_program *loading,
                                          struct ane_bundle *bundle, struct ir_error *err);
void ane_coreml_unload_program(struct ane_device *base, struct ane_program *loaded);

/* Removes the compiled models that no process has loaded for a month. */
void ane_coreml_sweep_cache(void);

/* Asks where the ops of a compiled model run. Leaves `out` alone if Core ML does not say. */
void ane_coreml_read_plan(const struct coreml_device *device, const char *path,
                          struct rt_placement *out);

/* Copies an MLMultiArray with as many elements as `type` to dense memory, by its strides. */
bool ane_coreml_read_array(const struct coreml_api *api, objc_id array, const struct ir_type *type,
                           void *data, struct ir_error *err);

#endif
