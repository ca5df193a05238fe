#include "tools/anert/builtin.h"

#include "compiler/anec.h"
#include "ir/support/file.h"
#include "runtime/anert.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void keep_first_error(void *user, const struct anec_diagnostic *diagnostic)
{
    struct ir_error *err = user;
    if (diagnostic->severity == ANEC_ERROR && !*err->message)
        ir_error_set(err, "%s", diagnostic->message);
}

bool builtin_make_folder(struct builtin *builtin, struct ir_error *err)
{
    const char *parent = builtin->parent ? builtin->parent : getenv("TMPDIR");
    parent = parent && *parent ? parent : "/tmp";
    char *pattern = ir_path_join(&builtin->arena, parent, "anert-XXXXXX");
    if (!pattern)
        return ir_fail_memory(err);
    builtin->folder = mkdtemp(pattern);
    if (!builtin->folder)
        return ir_fail(err, "%s: cannot make a temporary folder: %s", parent, strerror(errno));
    builtin->path = ir_path_join(&builtin->arena, builtin->folder, "model.mil");
    return builtin->path || ir_fail_memory(err);
}

struct anec_compiler *builtin_compiler(struct builtin *builtin, struct ir_error *err)
{
    *err->message = '\0';
    if (!builtin->compiler && !(builtin->compiler = anec_create(keep_first_error, err)))
        ir_error_set(err, "out of memory");
    return builtin->compiler;
}

bool builtin_compile(struct builtin *builtin, const char *name, const char *source,
                     struct ir_error *err)
{
    struct anec_compiler *compiler = builtin_compiler(builtin, err);
    if (!compiler || !builtin_make_folder(builtin, err))
        return false;
    bool ok = anec_set(compiler, ANEC_OPSET, anert_opset()) &&
              anec_compile_text(compiler, name, source, strlen(source), builtin->path);
    return ok || ir_fail_in(err, "compiling '%s'", name);
}

void builtin_fini(struct builtin *builtin)
{
    anec_destroy(builtin->compiler);
    if (builtin->folder)
        ir_remove_tree(builtin->folder);
    ir_arena_fini(&builtin->arena);
}
