/* Reference counting, for Objective-C's objects and e5rt's handles alike. */
#include "testsuite/standin/apple/world.h"

#include <stdlib.h>
#include <string.h>

const char *const kind_names[KIND_COUNT] = {
    [NO_KIND] = "object",
    [CLASS] = "class",
    [STRING] = "NSString",
    [DATA] = "NSData",
    [NUMBER] = "NSNumber",
    [ARRAY] = "NSArray",
    [DICTIONARY] = "NSDictionary",
    [ERROR] = "NSError",
    [SURFACE] = "IOSurface",
    [SURFACE_OBJECT] = "_ANEIOSurfaceObject",
    [DESCRIPTOR] = "_ANEInMemoryModelDescriptor",
    [MODEL] = "_ANEInMemoryModel",
    [REQUEST] = "_ANERequest",
    [DEVICE_INFO] = "_ANEDeviceInfo",
    [URL] = "NSURL",
    [ML_MODEL] = "MLModel",
    [ML_CONFIGURATION] = "MLModelConfiguration",
    [ML_ARRAY] = "MLMultiArray",
    [ML_VALUE] = "MLFeatureValue",
    [ML_FEATURES] = "MLDictionaryFeatureProvider",
    [ML_OPTIONS] = "MLPredictionOptions",
    [ML_PLAN] = "MLComputePlan",
    [ML_STRUCTURE] = "MLModelStructure",
    [ML_PROGRAM] = "MLModelStructureProgram",
    [ML_FUNCTION] = "MLModelStructureProgramFunction",
    [ML_BLOCK] = "MLModelStructureProgramBlock",
    [ML_OPERATION] = "MLModelStructureProgramOperation",
    [ML_USAGE] = "MLComputePlanDeviceUsage",
    [ML_CPU] = "MLCPUComputeDevice",
    [ML_ENGINE] = "MLNeuralEngineComputeDevice",
    [E5_CONFIG] = "compiler config",
    [E5_COMPILER] = "compiler",
    [E5_OPTIONS] = "compiler options",
    [E5_LIBRARY] = "program library",
    [E5_FUNCTION] = "program function",
    [E5_OP_OPTIONS] = "op options",
    [E5_OP] = "op",
    [E5_PORT] = "port",
    [E5_TENSOR] = "tensor descriptor",
    [E5_BUFFER] = "buffer",
    [E5_EVENT] = "event",
    [E5_STREAM] = "stream",
};

struct object *object_create(enum kind kind)
{
    struct object *object = allocate(sizeof *object);
    *object = (struct object){.magic = OBJECT_MAGIC, .kind = kind, .references = 1};
    counts.objects++;
    return object;
}

void object_set_bytes(struct object *object, const void *bytes, size_t size_bytes)
{
    free(object->bytes);
    object->bytes = memcpy(allocate(size_bytes + 1), bytes, size_bytes);
    object->size_bytes = size_bytes;
}

struct object *object_adopt(struct object *parent, struct object *child)
{
    insist(ir_vec_push(&parent->children, object_retain(child)), "out of memory");
    return parent;
}

struct object *object_retain(struct object *object)
{
    object->references += object->references != 0;
    return object;
}

void object_release(struct object *object)
{
    if (!object->references || --object->references)
        return;
    if (object->finalize)
        object->finalize(object);
    for (size_t i = 0; i < object->children.count; i++)
        object_release(child(object, i));
    free(object->children.items);
    free(object->bytes);
    free(object->state);
    *(volatile uint64_t *)&object->magic = 0;
    free(object);
    counts.objects--;
}

struct object *expect(const void *pointer, enum kind kind, const char *user)
{
    struct object *object = (struct object *)pointer;
    insist((uintptr_t)pointer > 0xffff && (uintptr_t)pointer % 8 == 0 &&
               object->magic == OBJECT_MAGIC,
           "%s needs a live %s, and got %p", user, kind_names[kind], pointer);
    insist(kind == NO_KIND || object->kind == kind, "%s needs %s, and got %s", user,
           kind_names[kind], kind_names[object->kind]);
    return object;
}
