#include "runtime/ane/coreml/api.h"

#include "runtime/ane/explain.h"

#define BLOCK_IS_GLOBAL (1 << 28)
#define UNITS_CPU_ONLY 0L
#define UNITS_CPU_AND_ENGINE 3L

static const struct objc_method_name method_names[COREML_METHOD_COUNT] = {
    [COREML_FILE_URL] = {'+', "NSURL", "fileURLWithPath:", ANE_REQUIRED},
    [COREML_COMPILE] = {'+', "MLModel", "compileModelAtURL:error:", ANE_REQUIRED},
    [COREML_LOAD] = {'+', "MLModel", "modelWithContentsOfURL:configuration:error:", ANE_REQUIRED},
    [COREML_PREDICT] = {'-', "MLModel", "predictionFromFeatures:options:error:", ANE_REQUIRED},
    [COREML_SET_UNITS] = {'-', "MLModelConfiguration", "setComputeUnits:", ANE_REQUIRED},
    [COREML_WRAP_MEMORY] = {'-', "MLMultiArray",
                            "initWithDataPointer:shape:dataType:strides:deallocator:error:",
                            ANE_REQUIRED},
    [COREML_GET_BYTES] = {'-', "MLMultiArray", "getBytesWithHandler:", ANE_REQUIRED},
    [COREML_WRAP_ARRAY] = {'+', "MLFeatureValue", "featureValueWithMultiArray:", ANE_REQUIRED},
    [COREML_CREATE_INPUTS] = {'-', "MLDictionaryFeatureProvider",
                              "initWithDictionary:error:", ANE_REQUIRED},
    [COREML_SET_BACKINGS] = {'-', "MLPredictionOptions", "setOutputBackings:", ANE_REQUIRED},
    [COREML_LIST_DEVICES] = {'+', "MLModel", "availableComputeDevices", ANE_OPTIONAL},
    [COREML_LOAD_PLAN] = {'+', "MLComputePlan",
                          "loadContentsOfURL:configuration:completionHandler:", ANE_OPTIONAL},
    [COREML_USAGE] = {'-', "MLComputePlan",
                      "computeDeviceUsageForMLProgramOperation:", ANE_OPTIONAL},
};

static const struct ane_symbol block_symbols[] = {
    {"_NSConcreteGlobalBlock", offsetof(struct coreml_api, global_block_class), ANE_REQUIRED},
    {0},
};

/* The receiver and the selector, for a method of a class. */
#define OF_CLASS(method) api->methods[method].class, api->methods[method].selector

void ane_coreml_look_up(struct coreml_api *api, struct ane_lookup *lookup)
{
    static const char engine_class[] = "MLNeuralEngineComputeDevice";
    ane_objc_look_up(&api->objc, lookup);
    bool can_ask = ane_lookup_complete(lookup);
    ane_lookup_library(lookup, "/usr/lib/libSystem.B.dylib", block_symbols, api);
    ane_lookup_library(lookup, ANE_FRAMEWORK("Frameworks", "CoreML"), NULL, NULL);
    if (!can_ask)
        return;
    ane_objc_find_methods(&api->objc, method_names, api->methods, COREML_METHOD_COUNT, lookup);
    if (!(api->engine_class = api->objc.find_class(engine_class)))
        ane_lookup_miss(lookup, ANE_OPTIONAL, "%s", engine_class);
}

struct coreml_block ane_coreml_block(const struct coreml_api *api, void (*invoke)(void), void *user)
{
    static const unsigned long descriptor[] = {0, sizeof(struct coreml_block)};
    return (struct coreml_block){
        api->global_block_class, BLOCK_IS_GLOBAL, 0, invoke, descriptor, user};
}

void ane_coreml_release(const struct coreml_api *api, objc_id object)
{
    if (object)
        api->objc.release(object);
}

static enum anert_status explain(const struct coreml_api *api, enum coreml_method method,
                                 objc_id error, struct ir_error *err)
{
    struct ir_error call;
    ir_error_set(&call, "%s's %s", method_names[method].class, method_names[method].selector);
    const char *words = ane_objc_text(&api->objc, ane_objc_get(&api->objc, error, "description"));
    /* Our budgets do not apply here, whatever the words say. */
    ane_explain(call.message, words, err);
    return method == COREML_COMPILE || method == COREML_LOAD ? ANERT_REFUSED : ANERT_FAILED;
}

bool ane_coreml_has_engine(const struct coreml_api *api, bool otherwise)
{
    const struct objc *objc = &api->objc;
    if (!api->methods[COREML_LIST_DEVICES].selector || !api->engine_class)
        return otherwise;
    objc_id devices = OBJC_METHOD(objc, objc_id, objc_id, objc_sel)(OF_CLASS(COREML_LIST_DEVICES));
    for (size_t i = 0; i < ane_objc_count(objc, devices); i++) {
        if (ane_objc_is_a(objc, ane_objc_item(objc, devices, i), api->engine_class))
            return true;
    }
    return false;
}

objc_id ane_coreml_url(const struct coreml_api *api, const char *path)
{
    objc_id string = ane_objc_string(&api->objc, path);
    if (!string)
        return NULL;
    return OBJC_METHOD(&api->objc, objc_id, objc_id, objc_sel, objc_id)(OF_CLASS(COREML_FILE_URL),
                                                                        string);
}

/* Sends `new` or `alloc` to the class that has a method. */
static objc_id instance_for(const struct coreml_api *api, enum coreml_method method,
                            const char *how)
{
    return ane_objc_get(&api->objc, api->methods[method].class, how);
}

objc_id ane_coreml_configuration(const struct coreml_api *api, bool with_engine)
{
    objc_id configuration = instance_for(api, COREML_SET_UNITS, "new");
    OBJC_METHOD(&api->objc, void, objc_id, objc_sel, long)
    (configuration, api->methods[COREML_SET_UNITS].selector,
     with_engine ? UNITS_CPU_AND_ENGINE : UNITS_CPU_ONLY);
    return configuration;
}

enum anert_status ane_coreml_compile(const struct coreml_api *api, const char *package,
                                     const char **out_path, struct ir_error *err)
{
    const struct objc *objc = &api->objc;
    objc_id url = ane_coreml_url(api, package), error = NULL;
    if (!url)
        return rt_fail_memory(err);
    objc_id compiled = OBJC_METHOD(objc, objc_id, objc_id, objc_sel, objc_id,
                                   objc_id *)(OF_CLASS(COREML_COMPILE), url, &error);
    if (!compiled)
        return explain(api, COREML_COMPILE, error, err);
    *out_path = OBJC_METHOD(objc, const char *, objc_id,
                            objc_sel)(compiled, objc->selector("fileSystemRepresentation"));
    return ANERT_OK;
}

enum anert_status ane_coreml_load(const struct coreml_api *api, const char *path,
                                  objc_id configuration, objc_id *out_model, struct ir_error *err)
{
    objc_id url = ane_coreml_url(api, path), error = NULL;
    if (!url)
        return rt_fail_memory(err);
    objc_id model = OBJC_METHOD(&api->objc, objc_id, objc_id, objc_sel, objc_id, objc_id,
                                objc_id *)(OF_CLASS(COREML_LOAD), url, configuration, &error);
    if (!model)
        return explain(api, COREML_LOAD, error, err);
    *out_model = api->objc.retain(model);
    return ANERT_OK;
}

/* The values of MLMultiArrayDataType. */
static const struct {
    long code;
    enum ir_storage storage;
} data_types[] = {
    {0x10000 | 16, IR_STORE_F16}, {0x10000 | 32, IR_STORE_F32}, {0x20000 | 32, IR_STORE_I32}};

enum ir_storage ane_coreml_storage(long data_type)
{
    for (size_t i = 0; i < IR_COUNT_OF(data_types); i++) {
        if (data_types[i].code == data_type)
            return data_types[i].storage;
    }
    return IR_STORE_UNKNOWN;
}

enum anert_status ane_coreml_wrap(const struct coreml_api *api, void *data,
                                  const struct ir_type *type, objc_id *out_array,
                                  struct ir_error *err)
{
    const struct objc *objc = &api->objc;
    long code = 0;
    for (size_t i = 0; i < IR_COUNT_OF(data_types); i++)
        code = data_types[i].storage == ir_storage_of(type->dtype) ? data_types[i].code : code;
    objc_id sizes[IR_MAX_RANK], steps[IR_MAX_RANK];
    for (int axis = 0; axis < type->rank; axis++) {
        sizes[axis] = ane_objc_number(objc, (size_t)type->dims[axis]);
        steps[axis] = ane_objc_number(objc, (size_t)ir_type_span(type, axis + 1, type->rank));
    }
    objc_id shape = ane_objc_array(objc, sizes, (size_t)type->rank);
    objc_id strides = ane_objc_array(objc, steps, (size_t)type->rank), error = NULL;
    if (!shape || !strides)
        return rt_fail_memory(err);
    *out_array = OBJC_METHOD(objc, objc_id, objc_id, objc_sel, void *, objc_id, long, objc_id,
                             void *, objc_id *)(instance_for(api, COREML_WRAP_MEMORY, "alloc"),
                                                api->methods[COREML_WRAP_MEMORY].selector, data,
                                                shape, code, strides, NULL, &error);
    return *out_array ? ANERT_OK : explain(api, COREML_WRAP_MEMORY, error, err);
}

enum anert_status ane_coreml_inputs(const struct coreml_api *api, const objc_id *names,
                                    objc_id *arrays, size_t count, objc_id *out_inputs,
                                    struct ir_error *err)
{
    const struct objc *objc = &api->objc;
    for (size_t i = 0; i < count; i++)
        arrays[i] = OBJC_METHOD(objc, objc_id, objc_id, objc_sel,
                                objc_id)(OF_CLASS(COREML_WRAP_ARRAY), arrays[i]);
    objc_id values = ane_objc_dictionary(objc, names, arrays, count), error = NULL;
    if (!values)
        return rt_fail_memory(err);
    *out_inputs = OBJC_METHOD(objc, objc_id, objc_id, objc_sel, objc_id, objc_id *)(
        instance_for(api, COREML_CREATE_INPUTS, "alloc"),
        api->methods[COREML_CREATE_INPUTS].selector, values, &error);
    return *out_inputs ? ANERT_OK : explain(api, COREML_CREATE_INPUTS, error, err);
}

enum anert_status ane_coreml_options(const struct coreml_api *api, const objc_id *names,
                                     const objc_id *backings, size_t count, objc_id *out_options,
                                     struct ir_error *err)
{
    objc_id by_name = ane_objc_dictionary(&api->objc, names, backings, count);
    if (!by_name || !(*out_options = instance_for(api, COREML_SET_BACKINGS, "new")))
        return rt_fail_memory(err);
    OBJC_METHOD(&api->objc, void, objc_id, objc_sel, objc_id)
    (*out_options, api->methods[COREML_SET_BACKINGS].selector, by_name);
    return ANERT_OK;
}

enum anert_status ane_coreml_predict(const struct coreml_api *api, objc_id model, objc_id inputs,
                                     objc_id options, objc_id *out_results, struct ir_error *err)
{
    objc_id error = NULL;
    *out_results = OBJC_METHOD(&api->objc, objc_id, objc_id, objc_sel, objc_id, objc_id, objc_id *)(
        model, api->methods[COREML_PREDICT].selector, inputs, options, &error);
    return *out_results ? ANERT_OK : explain(api, COREML_PREDICT, error, err);
}

objc_id ane_coreml_result(const struct coreml_api *api, objc_id results, const char *name)
{
    const struct objc *objc = &api->objc;
    objc_id key = ane_objc_string(objc, name);
    if (!key)
        return NULL;
    objc_id value = OBJC_METHOD(objc, objc_id, objc_id, objc_sel,
                                objc_id)(results, objc->selector("featureValueForName:"), key);
    return ane_objc_get(objc, value, "multiArrayValue");
}
