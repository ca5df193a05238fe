/* The models that anert brings itself, as GIR. They are compiled like anyone else's. */
#ifndef TOOLS_ANERT_BUILTIN_H
#define TOOLS_ANERT_BUILTIN_H

#include "ir/support/arena.h"
#include "ir/support/error.h"

/* Start it zeroed. */
struct builtin {
    const char *parent; /* Of the folder; the temporary folder unless the caller sets it. */
    const char *path;   /* For anert_model_load. */
    const char *folder;
    struct anec_compiler *compiler;
    struct ir_arena arena; /* The caller may use it too. */
};

/* Makes `folder`, as builtin_compile does. */
bool builtin_make_folder(struct builtin *builtin, struct ir_error *err);

/* The compiler, for settings of the caller's. Its first error goes to `err`, which must be that of
 * builtin_compile. NULL on failure. */
struct anec_compiler *builtin_compiler(struct builtin *builtin, struct ir_error *err);

/* Compiles for this machine, into a temporary folder. `name` is for messages. */
bool builtin_compile(struct builtin *builtin, const char *name, const char *source,
                     struct ir_error *err);

/* Removes the folder, which a loaded model no longer needs. */
void builtin_fini(struct builtin *builtin);

#endif
