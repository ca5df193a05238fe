/* The public classes of CoreML.framework, as C functions. Those that take or return objects need a
 * pool, and return NULL on failure or when given a NULL. */
#ifndef RUNTIME_ANE_COREML_API_H
#define RUNTIME_ANE_COREML_API_H

#include "ir/encoding.h"
#include "runtime/ane/objc.h"
#include "runtime/ane/route.h"

enum coreml_method {
    COREML_FILE_URL,
    COREML_COMPILE,
    COREML_LOAD,
    COREML_PREDICT,
    COREML_SET_UNITS,
    COREML_WRAP_MEMORY,
    COREML_GET_BYTES,
    COREML_WRAP_ARRAY,
    COREML_CREATE_INPUTS,
    COREML_SET_BACKINGS,
    COREML_LIST_DEVICES,
    COREML_LOAD_PLAN,
    COREML_USAGE,
    COREML_METHOD_COUNT
};

struct coreml_api {
    struct objc objc;
    struct objc_method methods[COREML_METHOD_COUNT];
    objc_id engine_class; /* MLNeuralEngineComputeDevice; NULL before macOS 14. */
    void *global_block_class;
};

/* A block, as Clang's Block-ABI-Apple lays it out. It is global, so no one copies it. */
struct coreml_block {
    void *isa;
    int flags, reserved;
    void (*invoke)(void); /* Takes the block, and then the block's own arguments. */
    const unsigned long *descriptor;
    void *user;
};

struct coreml_block ane_coreml_block(const struct coreml_api *api, void (*invoke)(void),
                                     void *user);

void ane_coreml_look_up(struct coreml_api *api, struct ane_lookup *lookup);

/* Whether Core ML lists an engine; `otherwise` where it cannot be asked. */
bool ane_coreml_has_engine(const struct coreml_api *api, bool otherwise);

objc_id ane_coreml_url(const struct coreml_api *api, const char *path);

/* The caller releases it. It allows the CPU, and perhaps the engine, but never the GPU. */
objc_id ane_coreml_configuration(const struct coreml_api *api, bool with_engine);

/* Gives the path of a temporary .mlmodelc, which lasts as long as the pool. */
enum anert_status ane_coreml_compile(const struct coreml_api *api, const char *package,
                                     const char **out_path, struct ir_error *err);

/* The caller releases the model. */
enum anert_status ane_coreml_load(const struct coreml_api *api, const char *path,
                                  objc_id configuration, objc_id *out_model, struct ir_error *err);

/* An MLMultiArray over dense memory, which must outlast it. The caller releases it. */
enum anert_status ane_coreml_wrap(const struct coreml_api *api, void *data,
                                  const struct ir_type *type, objc_id *out_array,
                                  struct ir_error *err);

/* For an MLMultiArrayDataType; IR_STORE_UNKNOWN for one that no port has. */
enum ir_storage ane_coreml_storage(long data_type);

/* Of `count` names and arrays each, which the first overwrites. The caller releases the results. */
enum anert_status ane_coreml_inputs(const struct coreml_api *api, const objc_id *names,
                                    objc_id *arrays, size_t count, objc_id *out_inputs,
                                    struct ir_error *err);
enum anert_status ane_coreml_options(const struct coreml_api *api, const objc_id *names,
                                     const objc_id *backings, size_t count, objc_id *out_options,
                                     struct ir_error *err);

enum anert_status ane_coreml_predict(const struct coreml_api *api, objc_id model, objc_id inputs,
                                     objc_id options, objc_id *out_results, struct ir_error *err);

/* The MLMultiArray of that name among a prediction's results. */
objc_id ane_coreml_result(const struct coreml_api *api, objc_id results, const char *name);

/* Takes NULL. */
void ane_coreml_release(const struct coreml_api *api, objc_id object);

#endif
