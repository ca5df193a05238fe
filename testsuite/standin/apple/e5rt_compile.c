/* Espresso's e5rt functions, from a file to a program function. */
#include "testsuite/standin/apple/e5rt.h"

#include <stdarg.h>
#include <stdio.h>

#define ENGINE_ALONE 4

static _Thread_local char last_error[512];

int e5rt_fail(int code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(last_error, sizeof last_error, format, args);
    va_end(args);
    return code;
}

EXPORT const char *e5rt_get_last_error_message(void)
{
    return last_error;
}

struct object *e5rt_create(struct object **out, enum kind kind, struct object *parent)
{
    insist(out && !*out, "the place for a new %s is missing, or holds something", kind_names[kind]);
    *out = object_create(kind);
    return parent ? object_adopt(*out, parent) : *out;
}

/* Only a buffer or an event may go before what uses it, and a buffer not while it is encoded. */
int e5rt_release(struct object **handle, enum kind kind, const char *call)
{
    ENTER();
    struct object *object = expect(*handle, kind, call);
    insist(kind == E5_BUFFER ? !object->number : object->references == 1 || kind == E5_EVENT,
           "a %s is released while in use", kind_names[kind]);
    object_release(object);
    *handle = NULL;
    return call_fails(call) ? e5rt_fail(1, "%s was made to fail", call) : 0;
}

E5RT_RELEASE(e5_compiler_config_options, E5_CONFIG)
E5RT_RELEASE(e5_compiler, E5_COMPILER)
E5RT_RELEASE(e5_compiler_options, E5_OPTIONS)
E5RT_RELEASE(program_library, E5_LIBRARY)
E5RT_RELEASE(program_function, E5_FUNCTION)

EXPORT int e5rt_e5_compiler_config_options_create(struct object **out)
{
    E5RT_ENTER();
    e5rt_create(out, E5_CONFIG, NULL);
    return 0;
}

EXPORT int e5rt_e5_compiler_config_options_set_cache_bundle_location(void *config, const char *path)
{
    E5RT_ENTER();
    insist(ir_path_kind(path) == IR_PATH_FOLDER, "the cache folder must exist");
    object_set_bytes(expect(config, E5_CONFIG, __func__), path, strlen(path));
    return 0;
}

EXPORT int e5rt_e5_compiler_create_with_config(struct object **out, struct object *config)
{
    E5RT_ENTER();
    insist(expect(config, E5_CONFIG, __func__)->bytes, "the config has no cache folder");
    e5rt_create(out, E5_COMPILER, config);
    return 0;
}

EXPORT int e5rt_e5_compiler_options_create(struct object **out)
{
    E5RT_ENTER();
    e5rt_create(out, E5_OPTIONS, NULL);
    return 0;
}

EXPORT int e5rt_e5_compiler_options_set_compute_device_types_mask(void *options, uint64_t mask)
{
    E5RT_ENTER();
    expect(options, E5_OPTIONS, __func__)->number = (int64_t)mask;
    return 0;
}

EXPORT int e5rt_e5_compiler_options_set_force_recompilation(void *options, int on)
{
    E5RT_ENTER();
    insist(expect(options, E5_OPTIONS, __func__) && on == 1, "cached bundles may not load");
    return 0;
}

EXPORT int e5rt_e5_compiler_options_set_segmenter(void *options, const char *name)
{
    E5RT_ENTER();
    insist(expect(options, E5_OPTIONS, __func__) && strcmp(name, "graph") == 0,
           "there is no segmenter '%s'", name);
    return 0;
}

static void finalize_library(struct object *library)
{
    engine_close_files(library->state);
}

static const char *write_bundle(struct ir_arena *arena, const char *cache)
{
    static const char *const segments[] = {"ane", "bnns"};
    const char *bundle = ir_path_join(arena, cache, "build/key/model.bundle/H16G.bundle/main");
    struct ir_error err;
    for (size_t i = 0; i < IR_COUNT_OF(segments); i++) {
        const char *path = ir_arena_printf(arena, "%s/main_%s", bundle, segments[i]);
        if (setting("placed") ? setting_is("placed", segments[i]) : i == 0)
            insist(ir_make_folders(path, NULL, &err), "%s", err.message);
    }
    return setting_is("placed", "unsaid") ? cache : bundle;
}

/* A library's state is the files as they were compiled, and its bytes the path of its bundle. */
EXPORT int e5rt_e5_compiler_compile(void *compiler, const char *path, void *options,
                                    struct object **out)
{
    ENTER();
    const char *cache = child(expect(compiler, E5_COMPILER, __func__), 0)->bytes;
    insist(expect(options, E5_OPTIONS, __func__)->number == ENGINE_ALONE,
           "with other devices allowed, the work may not run on the engine");
    insist(path[0] == '/' && strcmp(ir_path_name(path), "model.mil") == 0,
           "the path must be that of a model.mil, in full");
    if (setting_is("machine", "virtual"))
        return e5rt_fail(11, "Some ops are not supported on any of the specified backends");

    struct ir_arena arena = {0};
    struct engine_files files;
    struct ir_error err;
    insist(engine_read_files(&files, ir_path_folder(&arena, path)), "%s is not there", path);
    bool compiled = engine_compile(&files, __func__, &err);
    if (compiled) {
        const char *bundle = write_bundle(&arena, cache);
        struct object *library = e5rt_create(out, E5_LIBRARY, NULL);
        object_set_bytes(library, bundle, strlen(bundle));
        library->state = memcpy(allocate(sizeof files), &files, sizeof files);
        library->finalize = finalize_library;
    } else {
        engine_close_files(&files);
    }
    ir_arena_fini(&arena);
    return compiled ? 0 : e5rt_fail(11, "MILCompilerForANE error: ANECCompile() FAILED");
}

EXPORT int e5rt_program_library_retain_program_function(void *library, const char *name,
                                                        struct object **out)
{
    E5RT_ENTER();
    insist(strcmp(name, "main") == 0, "there is no function '%s'", name);
    e5rt_create(out, E5_FUNCTION, expect(library, E5_LIBRARY, __func__));
    return 0;
}
