/* Compiling and loading a model.
 *
 * A load is what compiles for the engine, which can take minutes, and the system remembers the
 * result by the path of the .mlmodelc. So that goes to a lasting place, named after its contents.
 */
#include "runtime/ane/coreml/coreml.h"

#include "ir/mil/package.h"
#include "runtime/ane/budget.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define KEPT_SECONDS (30.0 * 24 * 60 * 60)

/* NULL if there is none. The compiler is another process, so the path must be absolute. */
static const char *cache_folder(struct ir_arena *arena)
{
    const char *root = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
    if (root && *root == '/')
        return ir_path_join(arena, root, "anert/coreml");
    return home && *home == '/' ? ir_path_join(arena, home, "Library/Caches/anert/coreml") : NULL;
}

static bool is_key(const char *name)
{
    size_t length = strspn(name, "0123456789abcdef");
    return !name[length] && length + 1 == sizeof(struct ir_digest);
}

void ane_coreml_sweep_cache(void)
{
    struct ir_arena arena = {0};
    struct ir_error ignored;
    const char *folder = cache_folder(&arena), **names;
    for (bool ok = folder && ir_list_folder(&arena, folder, &names, &ignored); ok && *names;
         names++) {
        const char *entry = ir_path_join(&arena, folder, *names);
        struct stat status;
        if (entry && is_key(*names) && lstat(entry, &status) == 0 &&
            difftime(time(NULL), status.st_mtime) > KEPT_SECONDS)
            ir_remove_tree(entry);
    }
    ir_arena_fini(&arena);
}

/* The folder that holds a bundle's .mlmodelc, and whose time is that of its last use. NULL for a
 * bundle that is not to be kept. */
static const char *cache_entry(const struct ane_device *device, const struct ane_bundle *bundle,
                               struct ir_arena *arena)
{
    if (!device->reuse || bundle->swapped)
        return NULL;
    const char *contents = ir_arena_printf(
        arena, "%s %s %s %s", ir_digest_of(bundle->text.bytes, bundle->text.length).hex,
        ir_digest_of(bundle->blob ? bundle->blob : "", bundle->blob_bytes).hex,
        device->machine.build, ANERT_VERSION);
    if (!contents)
        return NULL;
    return ir_path_join(arena, cache_folder(arena), ir_digest_of(contents, strlen(contents)).hex);
}

static bool write_blob(void *user, const struct mil_value *value, struct ir_blob_writer *writer,
                       struct ir_error *err)
{
    enum ir_storage storage = value->type->scalar;
    uint64_t count = (uint64_t)mil_type_count(value->type);
    const void *data;
    return ir_blob_find(user, value->blob.offset, storage, count, &data, err) &&
           ir_blob_append(writer, data, ir_storage_packed_bytes(storage, count), err);
}

static enum anert_status compile(struct coreml_device *device, const struct ane_bundle *bundle,
                                 const struct mil_program *mil, struct coreml_program *program,
                                 struct ir_error *err)
{
    struct ir_arena *arena = &program->base.arena;
    const char *package = ir_path_join(arena, device->staging.folder, "model.mlpackage"), *compiled;
    if (!package)
        return rt_fail_memory(err);
    struct ir_blob_image image = {"the weight file", bundle->blob, bundle->blob_bytes};
    struct mil_package_contents contents = {
        .program = mil, .write_blob = write_blob, .user = &image};
    if (!mil_package_write(package, &contents, err))
        return ANERT_REFUSED;
    enum anert_status status = ane_coreml_compile(&device->api, package, &compiled, err);
    ir_remove_tree(package);
    if (status != ANERT_OK || (program->temporary = ir_arena_strdup(arena, compiled)))
        return status;
    ir_remove_tree(compiled);
    return rt_fail_memory(err);
}

/* Where the cache cannot take the model, or another process was quicker, it stays where it is. */
static const char *keep(struct coreml_program *program, const char *entry, const char *path)
{
    struct ir_error ignored;
    if (!path || !ir_make_folders(entry, NULL, &ignored) || rename(program->temporary, path) != 0)
        return program->temporary;
    program->temporary = NULL;
    return path;
}

static enum anert_status find_or_compile(struct coreml_device *device,
                                         const struct ane_bundle *bundle,
                                         const struct mil_program *mil,
                                         struct coreml_program *program, const char **out_path,
                                         struct ir_error *err)
{
    const char *entry = cache_entry(&device->base, bundle, &program->base.arena);
    const char *path = *out_path = ir_path_join(&program->base.arena, entry, "model.mlmodelc");
    if (path && ir_path_kind(path) == IR_PATH_FOLDER) {
        utimes(entry, NULL);
        if (ane_coreml_load(&device->api, path, device->configuration, &program->model, err) ==
            ANERT_OK)
            return ANERT_OK;
        ir_remove_tree(entry);
    }
    enum anert_status status = ane_begin_compile(&device->base, &program->base, err);
    if (status != ANERT_OK)
        return status;
    if ((status = compile(device, bundle, mil, program, err)) == ANERT_OK) {
        *out_path = keep(program, entry, path);
        status =
            ane_coreml_load(&device->api, *out_path, device->configuration, &program->model, err);
        if (status != ANERT_OK && !program->temporary)
            ir_remove_tree(entry);
    }
    /* The pause after a failure is the private routes' rule. */
    ane_end_compile(&program->base, true);
    return status;
}

static size_t count_ops(const struct mil_function *function)
{
    size_t count = 0;
    mil_for_each_statement (statement, &function->body)
        count += !mil_is_constant(statement);
    return count;
}

enum anert_status ane_coreml_load_program(struct ane_device *base, struct ane_program *loading,
                                          struct ane_bundle *bundle, struct ir_error *err)
{
    struct coreml_device *device = (struct coreml_device *)base;
    struct coreml_program *program = (struct coreml_program *)loading;
    struct ir_arena arena = {0};
    struct mil_program *mil = ane_parse_text(&arena, &bundle->text, err);
    void *pool = device->api.objc.push_pool();
    const char *path;
    enum anert_status status =
        mil ? find_or_compile(device, bundle, mil, program, &path, err) : ANERT_FAILED;
    if (status == ANERT_OK) {
        struct rt_placement *placement = &loading->base.placement;
        *(base->base.has_engine ? &placement->unplaced_ops : &placement->cpu_ops) =
            count_ops(mil->functions);
        if (base->base.has_engine)
            ane_coreml_read_plan(device, path, placement);
    }
    device->api.objc.pop_pool(pool);
    if (mil)
        mil_program_destroy(mil);
    ir_arena_fini(&arena);
    return status;
}

void ane_coreml_unload_program(struct ane_device *base, struct ane_program *loaded)
{
    const struct coreml_api *api = &((struct coreml_device *)base)->api;
    struct coreml_program *program = (struct coreml_program *)loaded;
    void *pool = api->objc.push_pool();
    ane_coreml_release(api, program->model);
    api->objc.pop_pool(pool);
    if (program->temporary)
        ir_remove_tree(program->temporary);
}
