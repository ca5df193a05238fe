/* All that the back end takes from the machine, apart from files. */
#ifndef RUNTIME_ANE_SYSTEM_H
#define RUNTIME_ANE_SYSTEM_H

#include "runtime/anert_ane.h"

struct ane_system {
    void (*describe)(struct anert_machine *out_machine);
    /* Handles are never closed. NULL when there is no such library or symbol. */
    void *(*open_library)(const char *path);
    void *(*find_symbol)(void *library, const char *name);
    double (*seconds)(void); /* Never goes back. */
    void (*sleep)(double seconds);
};

extern const struct ane_system ane_native_system;

const struct ane_system *ane_system(void);

#endif
