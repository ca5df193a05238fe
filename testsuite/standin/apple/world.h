/* What the parts of the stand-in share: settings, counts, complaints, and counted objects. */
#ifndef TESTSUITE_STANDIN_APPLE_WORLD_H
#define TESTSUITE_STANDIN_APPLE_WORLD_H

#include "ir/support/arena.h"
#include "ir/support/vec.h"
#include "testsuite/standin/standin.h"

#define EXPORT __attribute__((visibility("default")))

/* Starts each exported function: holds the one lock until it returns. */
#define ENTER() __attribute__((cleanup(world_leave), unused)) int entered = world_enter()
int world_enter(void);
void world_leave(const int *entered);

extern struct standin_counts counts;

_Noreturn void violation(const char *format, ...) IR_PRINTF(1, 2);
#define insist(condition, ...) ((condition) ? (void)0 : violation(__VA_ARGS__))

void *allocate(size_t size_bytes); /* Zeroed, and never NULL. */

const char *setting(const char *key); /* Its first value, or NULL. */
long number_setting(const char *key, long otherwise);
bool setting_is(const char *key, const char *value);

/* Counts a call that can fail, and says whether this one is to. */
bool call_fails(const char *name);

/* The same for the look-up of a name, which `missing` fails and `refuse` does not. */
bool lookup_fails(const char *name);

/* Whether this load is one of those that `busy` turns away. */
bool engine_is_busy(void);

bool framework_is_open(const char *name);
double world_seconds(void);
const char *temporary_folder(void);

enum kind {
    NO_KIND,
    CLASS,
    STRING,
    DATA,
    NUMBER,
    ARRAY,
    DICTIONARY,
    ERROR,
    SURFACE,
    SURFACE_OBJECT,
    DESCRIPTOR,
    MODEL,
    REQUEST,
    DEVICE_INFO,
    URL,
    ML_MODEL,
    ML_CONFIGURATION,
    ML_ARRAY,
    ML_VALUE,
    ML_FEATURES,
    ML_OPTIONS,
    ML_PLAN,
    ML_STRUCTURE,
    ML_PROGRAM,
    ML_FUNCTION,
    ML_BLOCK,
    ML_OPERATION,
    ML_USAGE,
    ML_CPU,
    ML_ENGINE,
    E5_CONFIG,
    E5_COMPILER,
    E5_OPTIONS,
    E5_LIBRARY,
    E5_FUNCTION,
    E5_OP_OPTIONS,
    E5_OP,
    E5_PORT,
    E5_TENSOR,
    E5_BUFFER,
    E5_EVENT,
    E5_STREAM,
    KIND_COUNT
};

extern const char *const kind_names[KIND_COUNT];

#define OBJECT_MAGIC UINT64_C(0x6e69646e617473)

/* Any object or handle. A dictionary's children are its keys and values, in turn. */
struct object {
    uint64_t magic;
    enum kind kind;
    long references; /* 0 for one that is static. */
    IR_VEC(struct object *) children;
    char *bytes; /* Terminated, and freed with the object. */
    size_t size_bytes;
    int64_t number;
    long holds;  /* The references that the caller must release. */
    void *state; /* Freed with the object, after `finalize`. */
    void (*finalize)(struct object *object);
};

struct object *object_create(enum kind kind);
void object_set_bytes(struct object *object, const void *bytes, size_t size_bytes);
struct object *object_adopt(struct object *parent, struct object *child); /* Returns `parent`. */
struct object *object_retain(struct object *object);
void object_release(struct object *object);

/* Insists that a pointer is a live object, and unless NO_KIND of that kind. */
struct object *expect(const void *pointer, enum kind kind, const char *user);

static inline struct object *child(const struct object *parent, size_t index)
{
    return parent->children.items[index];
}

#endif
