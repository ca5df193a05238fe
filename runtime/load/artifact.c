#include "runtime/load/artifact.h"

#include "ir/diag/error.h"
#include "ir/format/foreign.h"
#include "ir/mil/text/parse.h"
#include "ir/support/folder.h"
#include "runtime/load/default_manifest.h"

static bool parse(struct rt_files *files, const char *path, const char *text, size_t size_bytes,
                  struct ir_error *err)
{
    struct ir_source *source = ir_source_create(&files->arena, path, text, size_bytes);
    if (!source)
        return ir_fail_memory(err);
    struct ir_diags diags = ir_diags_into_error(err);
    files->mil = mil_parse(source, &diags);
    return files->mil != NULL;
}

static bool add_artifacts(struct rt_files *files, const char *path, size_t count,
                          struct ir_error *err)
{
    files->artifacts = ir_arena_array(&files->arena, count, sizeof *files->artifacts);
    if (!files->artifacts)
        return ir_fail_memory(err);
    for (; files->artifact_count < count; files->artifact_count++)
        files->artifacts[files->artifact_count] =
            (struct rt_artifact){.path = path, .size_name = "", .mil = files->mil};
    return true;
}

static bool read_target(const struct ir_manifest *manifest, struct ir_target *target,
                        struct ir_error *err)
{
    for (size_t i = 0; i < manifest->allowed_rule_count; i++) {
        enum ir_rule rule;
        if (!ir_rule_from_name(manifest->allowed_rules[i], &rule, err))
            return false;
        ir_target_allow(target, rule);
    }
    return ir_chip_from_name(manifest->target, &target->chip, err) &&
           (!manifest->route || ir_route_from_name(manifest->route, &target->route, err));
}

static bool adopt_manifests(struct rt_files *files, const char *path, struct ir_error *err)
{
    struct ir_artifact *stored = &files->stored;
    if (!ir_manifest_check_mil(stored->manifests, files->mil, err) ||
        !add_artifacts(files, path, stored->size_count, err))
        return false;
    for (size_t i = 0; i < stored->size_count; i++) {
        struct rt_artifact *artifact = &files->artifacts[i];
        artifact->manifest = &stored->manifests[i];
        artifact->store = stored->stores[i];
        stored->stores[i] = NULL;
        if (artifact->manifest->size)
            artifact->size_name = artifact->manifest->size;
        if (!read_target(artifact->manifest, &artifact->target, err)) {
            const char *manifest_path = ir_manifest_path(&files->arena, path);
            return ir_fail_in(err, "%s", manifest_path ? manifest_path : path);
        }
    }
    return true;
}

/* `blob_owner` is as for rt_default_manifest. */
static bool adopt_main(struct rt_files *files, const char *path, const char *blob_owner,
                       const struct rt_reading *reading, struct ir_error *err)
{
    struct mil_function *function = files->mil->functions;
    if (function && function->next)
        function = mil_find_function(files->mil, "main");
    if (!function)
        return ir_fail(err, "%s: no function is called 'main', and no manifest says which to run",
                       path);
    return add_artifacts(files, path, 1, err) &&
           rt_default_manifest(files->artifacts, function, blob_owner, reading, err);
}

static void leave_to_core_ml(struct rt_artifact *artifact)
{
    artifact->mixed = true;
    artifact->target.route = IR_ROUTE_COREML;
}

static bool read_text(struct rt_files *files, const char *path, const struct rt_reading *reading,
                      struct ir_error *err)
{
    const struct ir_file *text = &files->stored.text;
    if (!ir_artifact_open(&files->stored, path, reading->pool, err) ||
        !parse(files, path, text->bytes, text->size_bytes, err))
        return false;
    if (files->stored.size_count)
        return adopt_manifests(files, path, err);
    if (!adopt_main(files, path, path, reading, err))
        return false;
    const char *folder = ir_path_folder(&files->arena, path);
    if (folder && ir_path_has_suffix(folder, ".mlmodelc"))
        leave_to_core_ml(files->artifacts);
    return folder || ir_fail_memory(err);
}

/* A package's functions are its sizes. */
static bool read_package(struct rt_files *files, const char *path, const struct rt_reading *reading,
                         struct ir_error *err)
{
    if (!(path = ir_arena_strdup(&files->arena, path)))
        return ir_fail_memory(err);
    if (!mil_package_read(&files->package, path, err))
        return false;
    files->mil = files->package.program;
    size_t count = 0;
    mil_for_each_function (function, files->mil)
        count++;
    if (!add_artifacts(files, path, count, err))
        return false;
    struct rt_artifact *artifact = files->artifacts;
    mil_for_each_function (function, files->mil) {
        leave_to_core_ml(artifact);
        artifact->size_name = count > 1 ? function->name : "";
        if (!rt_default_manifest(artifact++, function, files->package.model_path, reading, err))
            return false;
    }
    return true;
}

bool rt_files_read(struct rt_files *files, const char *path, const struct rt_reading *reading,
                   struct ir_error *err)
{
    if (ir_path_has_suffix(path, ".gir") || ir_path_has_suffix(path, ".onnx"))
        return ir_fail(err, "%s: this is a source file; compile it with anec, and load the MIL",
                       path);
    if (ir_path_has_suffix(path, ".json"))
        return ir_fail(err, "%s: this is a manifest; load the MIL file beside it", path);
    if (mil_is_package(path)) {
        int lock = ir_hold_folder(path);
        bool ok = read_package(files, path, reading, err);
        ir_unlock_folder(lock);
        return ok;
    }
    const char *mil_path = ir_path_kind(path) == IR_PATH_FOLDER
                               ? ir_path_join(&files->arena, path, "model.mil")
                               : ir_arena_strdup(&files->arena, path);
    if (!mil_path)
        return ir_fail_memory(err);
    if (read_text(files, mil_path, reading, err))
        return true;
    struct ir_error foreign;
    if (!files->mil && !ir_check_not_foreign(path, &foreign))
        *err = foreign;
    return false;
}

bool rt_files_from_text(struct rt_files *files, const char *name, const char *text,
                        size_t size_bytes, const struct rt_reading *reading, struct ir_error *err)
{
    const char *path = ir_arena_strdup(&files->arena, name);
    const char *copy = ir_arena_strndup(&files->arena, text, size_bytes);
    if (files->arena.failed)
        return ir_fail_memory(err);
    return parse(files, path, copy, size_bytes, err) && adopt_main(files, path, NULL, reading, err);
}

void rt_files_fini(struct rt_files *files)
{
    for (size_t i = 0; i < files->artifact_count; i++) {
        const struct rt_artifact *artifact = &files->artifacts[i];
        if (artifact->store)
            ir_store_destroy(artifact->store);
        if (artifact->bare)
            ir_manifest_fini(artifact->manifest);
    }
    if (files->mil && !files->package.program)
        mil_program_destroy(files->mil);
    mil_package_fini(&files->package);
    ir_artifact_fini(&files->stored);
    ir_arena_fini(&files->arena);
}
