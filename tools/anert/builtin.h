/* The models that anert brings itself, as GIR. They are compiled like anyone else's. */
#ifndef TOOLS_ANERT_BUILTIN_H
#define TOOLS_ANERT_BUILTIN_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

/* Start it zeroed. */
struct builtin {
    const char *path; /* For anert_model_load. */
    const char *folder;
    struct ir_arena arena; /* The caller may use it too. */
};

/* Compiles for this machine, into a temporary folder. `name` is for messages. */
bool builtin_compile(struct builtin *builtin, const char *name, const char *source,
                     struct ir_error *err);

/* Removes the folder, which a loaded model no longer needs. */
void builtin_fini(struct builtin *builtin);

#endif
