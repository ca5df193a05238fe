/* IOSurface. Its pages are protected while unlocked, so any access without the lock faults. */
#include "testsuite/standin/apple/model.h"

#include <sys/mman.h>

#define READ_ONLY 1U
#define GENERAL_ERROR ((int)0xe00002bc) /* kIOReturnError */

struct surface {
    void *pages;
    bool locked, released;
    uint32_t options;
};

#define KEY(name)                                                                         \
    static struct object name##_key = {OBJECT_MAGIC, STRING, .bytes = "IOSurface" #name}; \
    EXPORT struct object *const kIOSurface##name = &name##_key

KEY(Width);
KEY(Height);
KEY(BytesPerElement);
KEY(BytesPerRow);
KEY(AllocSize);
KEY(PixelFormat);

static int64_t property(const struct object *properties, const struct object *key)
{
    return expect(dictionary_get(properties, key->bytes), NUMBER, key->bytes)->number;
}

static void protect(const struct object *object, int access)
{
    const struct surface *surface = object->state;
    insist(mprotect(surface->pages, object->size_bytes, access) == 0, "mprotect failed");
}

static void finalize(struct object *object)
{
    const struct surface *surface = object->state;
    insist(!surface->locked, "a surface is destroyed while locked");
    munmap(surface->pages, object->size_bytes);
}

EXPORT struct object *IOSurfaceCreate(const struct object *properties)
{
    ENTER();
    int64_t size = property(expect(properties, DICTIONARY, __func__), kIOSurfaceAllocSize);
    insist(size > 0 && property(properties, kIOSurfaceWidth) == size &&
               property(properties, kIOSurfaceBytesPerRow) == size &&
               property(properties, kIOSurfaceHeight) == 1 &&
               property(properties, kIOSurfaceBytesPerElement) == 1 &&
               property(properties, kIOSurfacePixelFormat) == 0,
           "a surface must be one row of bytes");
    if (call_fails(__func__))
        return NULL;
    void *pages = mmap(NULL, (size_t)size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (pages == MAP_FAILED)
        return NULL;
    struct object *object = object_create(SURFACE);
    struct surface *surface = object->state = allocate(sizeof *surface);
    surface->pages = memset(pages, 0xff, (size_t)size);
    object->size_bytes = (size_t)size;
    object->finalize = finalize;
    protect(object, PROT_NONE);
    return object;
}

static struct surface *surface_of(const struct object *object, const char *user)
{
    struct surface *surface = expect(object, SURFACE, user)->state;
    insist(!surface->released, "%s is given a surface that was released", user);
    return surface;
}

EXPORT int IOSurfaceLock(const struct object *object, uint32_t options, const uint32_t *seed)
{
    ENTER();
    struct surface *surface = surface_of(object, __func__);
    insist(!surface->locked, "a surface is locked twice");
    insist(options <= READ_ONLY && !seed, "a lock has unknown options");
    if (call_fails(__func__))
        return GENERAL_ERROR;
    surface->locked = true;
    surface->options = options;
    protect(object, options == READ_ONLY ? PROT_READ : PROT_READ | PROT_WRITE);
    return 0;
}

EXPORT int IOSurfaceUnlock(const struct object *object, uint32_t options, const uint32_t *seed)
{
    ENTER();
    struct surface *surface = surface_of(object, __func__);
    insist(surface->locked && surface->options == options && !seed,
           "an unlock does not match its lock");
    surface->locked = false;
    protect(object, PROT_NONE);
    return call_fails(__func__) ? GENERAL_ERROR : 0;
}

EXPORT void *IOSurfaceGetBaseAddress(const struct object *object)
{
    ENTER();
    const struct surface *surface = surface_of(object, __func__);
    insist(surface->locked, "a surface's address is taken without the lock");
    return call_fails(__func__) ? NULL : surface->pages;
}

EXPORT size_t IOSurfaceGetAllocSize(const struct object *object)
{
    ENTER();
    surface_of(object, __func__);
    return call_fails(__func__) ? 0 : object->size_bytes;
}

EXPORT void CFRelease(struct object *object)
{
    ENTER();
    surface_of(object, __func__)->released = true;
    object_release(object);
}

struct rt_buffer surface_lend(struct object *object)
{
    const struct surface *surface = surface_of(object, "a request");
    insist(!surface->locked, "a surface is locked during an evaluation");
    protect(object, PROT_READ | PROT_WRITE);
    return (struct rt_buffer){surface->pages, object->size_bytes};
}

void surface_take_back(struct object *object)
{
    protect(object, PROT_NONE);
}
