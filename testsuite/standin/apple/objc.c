/* libobjc: classes, pools, and a message send that checks every argument. */
#include "testsuite/standin/apple/objc.h"

#include <string.h>

static const struct method *const tables[] = {foundation_methods,        model_methods,
                                              request_methods,           coreml_model_methods,
                                              coreml_prediction_methods, coreml_plan_methods};

/* The pools of a thread are a chain of arrays, each with the one before it as its state. */
static _Thread_local struct object *top_pool;

struct object *make(enum kind kind)
{
    insist(top_pool, "an %s is autoreleased with no pool in place", kind_names[kind]);
    struct object *object = object_create(kind);
    object_adopt(top_pool, object);
    object_release(object);
    return object;
}

EXPORT void *objc_autoreleasePoolPush(void)
{
    ENTER();
    struct object *pool = object_create(ARRAY);
    pool->state = top_pool;
    counts.pools++;
    return top_pool = pool;
}

EXPORT void objc_autoreleasePoolPop(void *pool)
{
    ENTER();
    insist(pool && pool == top_pool, "a pool is popped out of order");
    struct object *popped = top_pool;
    top_pool = popped->state;
    popped->state = NULL;
    counts.pools--;
    object_release(popped);
}

EXPORT const void *const _NSConcreteGlobalBlock[32]; /* NOLINT(bugprone-reserved-identifier) */

static struct object *holdable(void *pointer, const char *user)
{
    struct object *object = expect(pointer, NO_KIND, user);
    insist(object->kind >= SURFACE_OBJECT && object->kind <= ML_PLAN, "%s is not imitated for %s",
           user, kind_names[object->kind]);
    return object;
}

void abandon(struct object *object)
{
    object->holds--;
    object_release(object);
}

EXPORT void *objc_retain(void *pointer)
{
    ENTER();
    holdable(pointer, __func__)->holds++;
    return object_retain(pointer);
}

EXPORT void objc_release(void *pointer)
{
    ENTER();
    insist(holdable(pointer, __func__)->holds-- > 0, "an object is released but was not retained");
    insist(top_pool, "an object is released with no pool in place");
    object_release(pointer);
}

EXPORT void *objc_getClass(const char *name)
{
    static struct object classes[KIND_COUNT];
    ENTER();
    if (lookup_fails(name) || !framework_is_open(name[0] == '_'   ? "AppleNeuralEngine"
                                                 : name[0] == 'M' ? "CoreML"
                                                                  : "Foundation"))
        return NULL;
    for (int kind = STRING; kind <= ML_ENGINE; kind++) {
        if (strcmp(kind_names[kind], name) != 0)
            continue;
        classes[kind] = (struct object){.magic = OBJECT_MAGIC, .kind = CLASS, .number = kind};
        return &classes[kind];
    }
    return NULL;
}

/* A selector is its method's row, since no two classes here have one in common. */
EXPORT const void *sel_registerName(const char *name)
{
    for (size_t i = 0; i < IR_COUNT_OF(tables); i++) {
        for (const struct method *method = tables[i]; method->selector; method++) {
            if (strcmp(method->selector, name) == 0)
                return method;
        }
    }
    violation("no class has the selector %s", name);
}

static bool has_method(enum kind kind, char side, const struct method *method)
{
    return (method->kind == kind || method->kind == NO_KIND) && method->side == side &&
           !setting_is("missing", method->selector);
}

static const void *find_method(const void *class, char side, const struct method *method)
{
    ENTER();
    enum kind kind = (enum kind)expect(class, CLASS, "a method's look-up")->number;
    return !lookup_fails(method->selector) && has_method(kind, side, method) ? method : NULL;
}

EXPORT const void *class_getClassMethod(const void *class, const struct method *selector)
{
    return find_method(class, '+', selector);
}

EXPORT const void *class_getInstanceMethod(const void *class, const struct method *selector)
{
    return find_method(class, '-', selector);
}

/* Returns the error slot, if the method has one. */
static struct object **check_arguments(const struct method *method, const union word *arguments)
{
    struct object **slot = NULL;
    for (int i = 0; i < MAX_ARGUMENTS && method->takes[i]; i++) {
        switch (method->takes[i]) {
        case ANY_WORD:
            break;
        case NIL:
            insist(!arguments[i].object, "argument %d of %s must be nil", i + 1, method->selector);
            break;
        case QOS:
            insist((uint32_t)arguments[i].number == 21, "%s needs a QoS of 21", method->selector);
            break;
        case BLOCK:
            insist(arguments[i].block && arguments[i].block->isa == _NSConcreteGlobalBlock &&
                       arguments[i].block->flags == 1 << 28 && arguments[i].block->invoke &&
                       arguments[i].block->descriptor[1] >= sizeof(struct block),
                   "%s needs a global block", method->selector);
            break;
        case ERROR_SLOT:
            slot = arguments[i].objects;
            insist(slot && !*slot, "%s needs an error slot that holds nil", method->selector);
            break;
        default:
            expect(arguments[i].object, (enum kind)method->takes[i], method->selector);
        }
    }
    return slot;
}

/* Words beyond a method's own arguments hold whatever was there, and are not looked at. */
EXPORT CALLED_BY_ANY_TYPE uintptr_t objc_msgSend(struct object *self, const struct method *method,
                                                 uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d,
                                                 uintptr_t e, uintptr_t f, uintptr_t g)
{
    ENTER();
    if (!self)
        return 0;
    insist(top_pool, "%s is sent with no pool in place", method->selector);
    bool to_class = expect(self, NO_KIND, method->selector)->kind == CLASS;
    enum kind kind = to_class ? (enum kind)self->number : self->kind;
    insist(has_method(kind, to_class ? '+' : '-', method), "%c[%s %s]: unrecognized selector",
           to_class ? '+' : '-', kind_names[kind], method->selector);
    const union word arguments[] = {number_word(a), number_word(b), number_word(c), number_word(d),
                                    number_word(e), number_word(f), number_word(g)};
    /* A method that can report an error decides for itself what a failure leaves behind. */
    bool reports = check_arguments(method, arguments) != NULL;
    if (!reports && !method->never_fails && call_fails(method->selector))
        return 0;
    return method->run(self, arguments).number;
}
