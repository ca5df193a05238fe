#include "runtime/ane/in_memory/api.h"

#include "runtime/ane/explain.h"

#define MODEL "_ANEInMemoryModel"
#define QOS_DEFAULT 21U

static const struct objc_method_name method_table[ANE_METHOD_COUNT] = {
    [ANE_DESCRIBE] = {'+', MODEL "Descriptor",
                      "modelWithMILText:weights:optionsPlist:", ANE_REQUIRED},
    [ANE_CREATE_MODEL] = {'+', MODEL, "inMemoryModelWithDescriptor:", ANE_REQUIRED},
    [ANE_WRAP_SURFACE] = {'+', "_ANEIOSurfaceObject", "objectWithIOSurface:", ANE_REQUIRED},
    [ANE_CREATE_REQUEST] = {'+', "_ANERequest",
                            "requestWithInputs:inputIndices:outputs:outputIndices:weightsBuffer:"
                            "perfStats:procedureIndex:",
                            ANE_REQUIRED},
    [ANE_IDENTIFIER] = {'-', MODEL, "hexStringIdentifier", ANE_REQUIRED},
    [ANE_COMPILE] = {'-', MODEL, "compileWithQoS:options:error:", ANE_REQUIRED},
    [ANE_LOAD] = {'-', MODEL, "loadWithQoS:options:error:", ANE_REQUIRED},
    [ANE_EVALUATE] = {'-', MODEL, "evaluateWithQoS:options:request:error:", ANE_REQUIRED},
    [ANE_UNLOAD] = {'-', MODEL, "unloadWithQoS:error:", ANE_REQUIRED},
    [ANE_ATTRIBUTES] = {'-', MODEL, "modelAttributes", ANE_OPTIONAL},
    [ANE_IS_COMPILED] = {'-', MODEL, "compiledModelExists", ANE_OPTIONAL},
    [ANE_PURGE] = {'-', MODEL, "purgeCompiledModel", ANE_OPTIONAL},
    [ANE_HAS_ENGINE] = {'+', "_ANEDeviceInfo", "hasANE", ANE_OPTIONAL},
};

#define AT(member) offsetof(struct ane_api, member), ANE_REQUIRED

static const struct ane_symbol surface_symbols[] = {
    {"IOSurfaceCreate", AT(surface_create)},
    {"IOSurfaceLock", AT(surface_lock)},
    {"IOSurfaceUnlock", AT(surface_unlock)},
    {"IOSurfaceGetBaseAddress", AT(surface_data)},
    {"IOSurfaceGetAllocSize", AT(surface_bytes)},
    {"kIOSurfaceWidth", AT(surface_keys[0])},
    {"kIOSurfaceHeight", AT(surface_keys[1])},
    {"kIOSurfaceBytesPerElement", AT(surface_keys[2])},
    {"kIOSurfaceBytesPerRow", AT(surface_keys[3])},
    {"kIOSurfaceAllocSize", AT(surface_keys[4])},
    {"kIOSurfacePixelFormat", AT(surface_keys[5])},
    {0},
};

static const struct ane_symbol core_symbols[] = {{"CFRelease", AT(surface_release)}, {0}};

void ane_api_look_up(struct ane_api *api, struct ane_lookup *lookup)
{
    ane_objc_look_up(&api->objc, lookup);
    bool can_ask = ane_lookup_complete(lookup);
    ane_lookup_library(lookup, ANE_FRAMEWORK("Frameworks", "CoreFoundation"), core_symbols, api);
    ane_lookup_library(lookup, ANE_FRAMEWORK("Frameworks", "IOSurface"), surface_symbols, api);
    ane_lookup_library(lookup, ANE_FRAMEWORK("PrivateFrameworks", "AppleNeuralEngine"), NULL, NULL);
    if (can_ask)
        ane_objc_find_methods(&api->objc, method_table, api->methods, ANE_METHOD_COUNT, lookup);
}

bool ane_api_ask(const struct ane_api *api, objc_id receiver, enum ane_method method,
                 bool otherwise)
{
    if (!api->methods[method].selector)
        return otherwise;
    return OBJC_METHOD(&api->objc, bool, objc_id, objc_sel)(
        receiver ? receiver : api->methods[method].class, api->methods[method].selector);
}

objc_id ane_api_get(const struct ane_api *api, objc_id model, enum ane_method method)
{
    if (!api->methods[method].selector)
        return NULL;
    return OBJC_METHOD(&api->objc, objc_id, objc_id, objc_sel)(model,
                                                               api->methods[method].selector);
}

/* The framework does not look these keys up: it takes whichever entry comes first for the data, and
 * aborts if that is the number. Every working program has both keys, so we keep both if we can. */
static objc_id weight_entry(const struct objc *objc, objc_id data)
{
    objc_id keys[] = {ane_objc_string(objc, "offset"), ane_objc_string(objc, "data")};
    objc_id values[] = {ane_objc_number(objc, 0), data};
    objc_id entry = ane_objc_dictionary(objc, keys, values, 2);
    const char *first =
        ane_objc_text(objc, ane_objc_item(objc, ane_objc_get(objc, entry, "allKeys"), 0));
    if (first && strcmp(first, "data") == 0)
        return entry;
    return ane_objc_dictionary(objc, keys + 1, values + 1, 1);
}

static objc_id weight_dictionary(const struct objc *objc, const struct ane_bundle *bundle)
{
    if (!bundle->blob)
        return ane_objc_dictionary(objc, NULL, NULL, 0);
    objc_id path = ane_objc_string(objc, ANE_BLOB_PATH);
    objc_id entry = weight_entry(objc, ane_objc_data(objc, bundle->blob, bundle->blob_bytes));
    return ane_objc_dictionary(objc, &path, &entry, 1);
}

objc_id ane_api_create_model(const struct ane_api *api, const struct ane_bundle *bundle)
{
    const struct objc *objc = &api->objc;
    objc_id text = ane_objc_data(objc, bundle->text.bytes, bundle->text.length);
    objc_id weights = weight_dictionary(objc, bundle);
    if (!text || !weights)
        return NULL;
    objc_id descriptor = OBJC_METHOD(objc, objc_id, objc_id, objc_sel, objc_id, objc_id, objc_id)(
        api->methods[ANE_DESCRIBE].class, api->methods[ANE_DESCRIBE].selector, text, weights, NULL);
    if (!descriptor)
        return NULL;
    return OBJC_METHOD(objc, objc_id, objc_id, objc_sel, objc_id)(
        api->methods[ANE_CREATE_MODEL].class, api->methods[ANE_CREATE_MODEL].selector, descriptor);
}

enum anert_status ane_api_perform(const struct ane_api *api, objc_id model, enum ane_method method,
                                  objc_id request, struct ir_error *err)
{
    const struct objc *objc = &api->objc;
    objc_sel selector = api->methods[method].selector;
    objc_id options = NULL;
    objc_id error = NULL;
    bool ok;
    /* The framework adds the model's type to the options, so they may be empty but not nil. */
    if (method == ANE_UNLOAD)
        ok = OBJC_METHOD(objc, bool, objc_id, objc_sel, unsigned, objc_id *)(model, selector,
                                                                             QOS_DEFAULT, &error);
    else if (!(options = ane_objc_dictionary(objc, NULL, NULL, 0)))
        return rt_fail_memory(err);
    else if (method == ANE_EVALUATE)
        ok = OBJC_METHOD(objc, bool, objc_id, objc_sel, unsigned, objc_id, objc_id,
                         objc_id *)(model, selector, QOS_DEFAULT, options, request, &error);
    else
        ok = OBJC_METHOD(objc, bool, objc_id, objc_sel, unsigned, objc_id,
                         objc_id *)(model, selector, QOS_DEFAULT, options, &error);
    if (ok)
        return ANERT_OK;
    return ane_explain(method_table[method].selector,
                       ane_objc_text(objc, ane_objc_get(objc, error, "description")), err);
}

void ane_api_purge(const struct ane_api *api, objc_id model)
{
    if (api->methods[ANE_PURGE].selector)
        OBJC_METHOD(&api->objc, void, objc_id, objc_sel)(model, api->methods[ANE_PURGE].selector);
}

/* To the engine a surface is plain bytes, so it is one row of one-byte pixels in no format. */
void *ane_api_create_surface(const struct ane_api *api, size_t size_bytes)
{
    const size_t numbers[ANE_SURFACE_KEYS] = {size_bytes, 1, 1, size_bytes, size_bytes, 0};
    objc_id keys[ANE_SURFACE_KEYS], values[ANE_SURFACE_KEYS];
    for (int i = 0; i < ANE_SURFACE_KEYS; i++) {
        keys[i] = *api->surface_keys[i];
        values[i] = ane_objc_number(&api->objc, numbers[i]);
    }
    objc_id properties = ane_objc_dictionary(&api->objc, keys, values, ANE_SURFACE_KEYS);
    return properties ? api->surface_create(properties) : NULL;
}

objc_id ane_api_wrap_surface(const struct ane_api *api, void *surface)
{
    return OBJC_METHOD(&api->objc, objc_id, objc_id, objc_sel, void *)(
        api->methods[ANE_WRAP_SURFACE].class, api->methods[ANE_WRAP_SURFACE].selector, surface);
}

objc_id ane_api_create_request(const struct ane_api *api, struct ane_request_side inputs,
                               struct ane_request_side outputs)
{
    objc_id procedure = ane_objc_number(&api->objc, 0);
    if (!inputs.surfaces || !inputs.indices || !outputs.surfaces || !outputs.indices || !procedure)
        return NULL;
    return OBJC_METHOD(&api->objc, objc_id, objc_id, objc_sel, objc_id, objc_id, objc_id, objc_id,
                       objc_id, objc_id, objc_id)(
        api->methods[ANE_CREATE_REQUEST].class, api->methods[ANE_CREATE_REQUEST].selector,
        inputs.surfaces, inputs.indices, outputs.surfaces, outputs.indices, NULL, NULL, procedure);
}
