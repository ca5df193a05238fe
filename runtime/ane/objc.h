/* Objective-C from plain C: the runtime, and the little of Foundation that the routes need.
 * Results are autoreleased, so every caller has a pool. */
#ifndef RUNTIME_ANE_OBJC_H
#define RUNTIME_ANE_OBJC_H

#include "runtime/ane/lookup.h"

typedef struct objc_object *objc_id; /* Also a class. */
typedef struct objc_selector *objc_sel;

enum objc_class { OBJC_STRING, OBJC_DATA, OBJC_NUMBER, OBJC_ARRAY, OBJC_DICTIONARY, OBJC_CLASSES };

struct objc {
    /* Cast this to the method's exact type, with OBJC_METHOD. On arm64 variadic arguments go on the
     * stack, so a prototype with `...` would work everywhere but on Apple silicon. */
    void (*send)(void);
    objc_id (*find_class)(const char *name);
    objc_sel (*selector)(const char *name);
    void *(*class_method)(objc_id class, objc_sel selector);
    void *(*instance_method)(objc_id class, objc_sel selector);
    void *(*push_pool)(void);
    void (*pop_pool)(void *pool);
    objc_id (*retain)(objc_id object);
    void (*release)(objc_id object);
    objc_id (*temporary_folder)(void);
    objc_id classes[OBJC_CLASSES];
};

/* objc_msgSend as a function that returns `result` and takes the listed types. */
#define OBJC_METHOD(objc, result, ...) ((result(*)(__VA_ARGS__))(objc)->send)

void ane_objc_look_up(struct objc *objc, struct ane_lookup *lookup);

struct objc_method_name {
    char kind; /* '+' for a method of the class, '-' for one of its instances. */
    const char *class, *selector;
    enum ane_need need;
};

struct objc_method {
    objc_id class;
    objc_sel selector; /* NULL for an optional method that this system lacks. */
};

/* For classes of frameworks that are open. */
void ane_objc_find_methods(const struct objc *objc, const struct objc_method_name *names,
                           struct objc_method *out, size_t count, struct ane_lookup *lookup);

/* Constructors return NULL on failure, or when given a NULL, which a collection would throw on. */
objc_id ane_objc_string(const struct objc *objc, const char *text);
objc_id ane_objc_data(const struct objc *objc, const void *bytes, size_t size_bytes);
objc_id ane_objc_number(const struct objc *objc, size_t value);
objc_id ane_objc_array(const struct objc *objc, const objc_id *items, size_t count);
objc_id ane_objc_dictionary(const struct objc *objc, const objc_id *keys, const objc_id *values,
                            size_t count);

/* Sends a message that takes nothing and returns an object. */
objc_id ane_objc_get(const struct objc *objc, objc_id receiver, const char *selector);

bool ane_objc_is_a(const struct objc *objc, objc_id object, objc_id class);

/* Readers take any object or NULL. Unless it has the right class they return NULL, 0 or, for a
 * number, -1: an unknown selector would throw an exception that C cannot catch. */
const char *ane_objc_text(const struct objc *objc, objc_id string);
int64_t ane_objc_integer(const struct objc *objc, objc_id number);
size_t ane_objc_count(const struct objc *objc, objc_id array);
objc_id ane_objc_item(const struct objc *objc, objc_id array, size_t index);
objc_id ane_objc_value(const struct objc *objc, objc_id dictionary, const char *key);

#endif
