/* The stand-in's Objective-C: tables of methods, and Foundation's values. */
#ifndef TESTSUITE_STANDIN_APPLE_OBJC_H
#define TESTSUITE_STANDIN_APPLE_OBJC_H

#include "testsuite/standin/apple/world.h"

#define MAX_ARGUMENTS 7

/* An argument or a result: whatever was in the register. */
union word {
    struct object *object;
    struct object **objects;
    const char *text;
    const struct block *block;
    uintptr_t number;
};

/* What a method takes, besides objects of one kind. */
enum { ANY_WORD = KIND_COUNT, NIL, QOS, ERROR_SLOT, BLOCK };

struct method {
    char side; /* '+' or '-' */
    enum kind kind;
    const char *selector; /* NULL ends a table. */
    /* Runs after the arguments are checked. */
    union word (*run)(struct object *self, const union word *arguments);
    int takes[MAX_ARGUMENTS];
    bool never_fails;
};

#define METHOD(name)                                                    \
    static union word name(__attribute__((unused)) struct object *self, \
                           __attribute__((unused)) const union word *arguments)

extern const struct method foundation_methods[], model_methods[], request_methods[];
extern const struct method coreml_model_methods[], coreml_prediction_methods[],
    coreml_plan_methods[];

static inline union word object_word(struct object *object)
{
    return (union word){.object = object};
}

static inline union word number_word(uintptr_t number)
{
    return (union word){.number = number};
}

/* As Clang's Block-ABI-Apple lays one out. */
struct block {
    const void *isa;
    int flags, reserved;
    void (*invoke)(void);
    const unsigned long *descriptor;
};

/* Callers cast the send to each method's own type, and we cast a block's function likewise. */
#ifdef __clang__
#define CALLED_BY_ANY_TYPE __attribute__((no_sanitize("function")))
#else
#define CALLED_BY_ANY_TYPE
#endif

/* Ends an object whose `init` has failed. */
void abandon(struct object *object);

/* All of these are autoreleased. */
struct object *make(enum kind kind);
struct object *make_string(const char *format, ...) IR_PRINTF(1, 2);
struct object *make_number(int64_t value);

/* Fills a method's error slot, and returns NO. */
union word fail_with(struct object **slot, const char *format, ...) IR_PRINTF(2, 3);

void dictionary_put(struct object *dictionary, const char *key, struct object *value);
struct object *dictionary_get(const struct object *dictionary, const char *key);

/* The first key that a dictionary enumerates is child(dictionary, this). */
size_t dictionary_key_at(const struct object *dictionary, size_t position);

#endif
