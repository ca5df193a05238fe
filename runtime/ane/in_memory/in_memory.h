/* The in-memory route: _ANEInMemoryModel, with ports on IOSurfaces. */
#ifndef RUNTIME_ANE_IN_MEMORY_IN_MEMORY_H
#define RUNTIME_ANE_IN_MEMORY_IN_MEMORY_H

#include "runtime/ane/in_memory/api.h"
#include "runtime/ane/staging.h"

struct in_memory_device {
    struct ane_device base;
    struct ane_api api;
    char temporary_folder[ANE_PATH_BYTES];
};

struct in_memory_program {
    struct ane_program base;
    objc_id model;              /* Retained. */
    struct ane_staging staging; /* Named after the model, and locked only within a call. */
    size_t extra_newlines;      /* At the end of the text; see claim_model. */
    bool loaded, rewritten;
};

/* Hooks of the route. */
enum anert_status ane_in_memory_load(struct ane_device *base, struct ane_program *loading,
                                     struct ane_bundle *bundle, struct ir_error *err);
void ane_in_memory_unload(struct ane_device *base, struct ane_program *loaded);
enum anert_status ane_in_memory_reload(struct ane_device *base, struct ane_program *loaded,
                                       struct ane_bundle *bundle, struct ir_error *err);

/* Corrects the ports' order and geometry from a loaded model's `modelAttributes`, where it has
 * them. Fails if they contradict the program, or describe a layout that we cannot fill. */
bool ane_read_attributes(const struct objc *objc, objc_id attributes, struct ane_program *program,
                         struct ir_error *err);

#endif
