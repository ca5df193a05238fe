/* The private classes of AppleNeuralEngine.framework, and IOSurface, as C functions. Those that
 * take or return objects need a pool, and return NULL on failure or when given a NULL. */
#ifndef RUNTIME_ANE_IN_MEMORY_API_H
#define RUNTIME_ANE_IN_MEMORY_API_H

#include "runtime/ane/objc.h"
#include "runtime/ane/route.h"

enum ane_method {
    ANE_DESCRIBE,
    ANE_CREATE_MODEL,
    ANE_WRAP_SURFACE,
    ANE_CREATE_REQUEST,
    ANE_IDENTIFIER,
    ANE_COMPILE,
    ANE_LOAD,
    ANE_EVALUATE,
    ANE_UNLOAD,
    ANE_ATTRIBUTES,
    ANE_IS_COMPILED,
    ANE_PURGE,
    ANE_HAS_ENGINE,
    ANE_METHOD_COUNT
};

#define ANE_SURFACE_KEYS 6

struct ane_api {
    struct objc objc;
    struct objc_method methods[ANE_METHOD_COUNT];

    void *(*surface_create)(objc_id properties);
    int (*surface_lock)(void *surface, uint32_t options, uint32_t *seed);
    int (*surface_unlock)(void *surface, uint32_t options, uint32_t *seed);
    void *(*surface_data)(void *surface);
    size_t (*surface_bytes)(void *surface);
    void (*surface_release)(const void *surface);
    const objc_id *surface_keys[ANE_SURFACE_KEYS]; /* The addresses of variables. */
};

void ane_api_look_up(struct ane_api *api, struct ane_lookup *lookup);

/* Sends a message that takes nothing and returns a BOOL. `otherwise` stands in for a method that is
 * missing. A NULL receiver means the class. */
bool ane_api_ask(const struct ane_api *api, objc_id receiver, enum ane_method method,
                 bool otherwise);

/* Likewise for one that returns an object. */
objc_id ane_api_get(const struct ane_api *api, objc_id model, enum ane_method method);

objc_id ane_api_create_model(const struct ane_api *api, const struct ane_bundle *bundle);

/* ANE_COMPILE, ANE_LOAD, ANE_UNLOAD, or with a request ANE_EVALUATE. */
enum anert_status ane_api_perform(const struct ane_api *api, objc_id model, enum ane_method method,
                                  objc_id request, struct ir_error *err);

/* Drops the model's compiled form from the system's cache, if this system can. */
void ane_api_purge(const struct ane_api *api, objc_id model);

/* The caller releases the surface. */
void *ane_api_create_surface(const struct ane_api *api, size_t size_bytes);
objc_id ane_api_wrap_surface(const struct ane_api *api, void *surface);

/* Arrays of wrapped surfaces, and of their indices. */
struct ane_request_side {
    objc_id surfaces, indices;
};

objc_id ane_api_create_request(const struct ane_api *api, struct ane_request_side inputs,
                               struct ane_request_side outputs);

#endif
