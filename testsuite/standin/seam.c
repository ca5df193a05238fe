/* Linked into test builds in place of runtime/ane/system.c. */
#include "testsuite/standin/standin.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

static const struct standin *loaded;

static void load(void)
{
    const char *path = getenv("ANEC_STANDIN_LIBRARY");
    if (!path)
        return;
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    const struct standin *(*attach)(void *library) =
        library ? (const struct standin *(*)(void *))dlsym(library, "standin_attach") : NULL;
    if (!attach) {
        fprintf(stderr, "cannot load the stand-in: %s\n", dlerror());
        abort();
    }
    loaded = attach(library);
}

const struct standin *standin(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    return loaded;
}

const struct ane_system *ane_system(void)
{
    return standin() ? &standin()->system : &ane_native_system;
}
