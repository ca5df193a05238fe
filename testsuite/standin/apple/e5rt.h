/* What the stand-in's e5rt functions have in common. */
#ifndef TESTSUITE_STANDIN_APPLE_E5RT_H
#define TESTSUITE_STANDIN_APPLE_E5RT_H

#include "testsuite/standin/apple/engine.h"

/* Sets the last error message, and returns the code. */
int e5rt_fail(int code, const char *format, ...) IR_PRINTF(2, 3);

/* Starts an exported function that can be made to fail. */
#define E5RT_ENTER()          \
    ENTER();                  \
    if (call_fails(__func__)) \
    return e5rt_fail(1, "%s was made to fail", __func__)

/* Stores a new handle, which keeps `parent` alive unless that is NULL. */
struct object *e5rt_create(struct object **out, enum kind kind, struct object *parent);

int e5rt_release(struct object **handle, enum kind kind, const char *call);

#define E5RT_RELEASE(name, kind)                             \
    EXPORT int e5rt_##name##_release(struct object **handle) \
    {                                                        \
        return e5rt_release(handle, kind, __func__);         \
    }

#endif
