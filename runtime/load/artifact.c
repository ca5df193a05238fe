#include "runtime/load/artifact.h"

#include "ir/diag/error.h"
#include "ir/limits.h"
#include "ir/mil/text/parse.h"
#include "ir/support/encoding.h"

static bool parse(struct rt_artifact *artifact, const char *text, size_t size_bytes,
                  struct ir_error *err)
{
    struct ir_source *source = ir_source_create(&artifact->arena, artifact->path, text, size_bytes);
    if (!source)
        return ir_fail_memory(err);
    struct ir_diags diags = ir_diags_into_error(err);
    artifact->mil = mil_parse(source, &diags);
    return artifact->mil != NULL;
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
    return ir_chip_from_name(manifest->target, &target->chip, err);
}

static bool read_described(struct rt_artifact *artifact, const char *manifest_path,
                           struct ir_store_pool *pool, struct ir_error *err)
{
    struct ir_manifest *manifest = &artifact->manifest;
    const struct ir_file *text = &artifact->text;
    if (!ir_manifest_read(manifest, manifest_path, err) ||
        !parse(artifact, text->bytes, text->size_bytes, err) ||
        !ir_manifest_check_mil(manifest, artifact->mil, err))
        return false;
    if (!read_target(manifest, &artifact->target, err))
        return ir_fail_in(err, "%s", manifest_path);
    artifact->store = ir_store_open(manifest, artifact->path, pool, err);
    return artifact->store != NULL;
}

bool rt_artifact_read(struct rt_artifact *artifact, const char *path, bool weights_follow,
                      struct ir_store_pool *pool, struct ir_error *err)
{
    struct ir_arena *arena = &artifact->arena;
    if (ir_path_has_suffix(path, ".gir"))
        return ir_fail(err, "%s: this is a source file; compile it with anec, and load the MIL",
                       path);
    if (ir_path_has_suffix(path, ".json"))
        return ir_fail(err, "%s: this is a manifest; load the MIL file beside it", path);
    artifact->path = ir_path_kind(path) == IR_PATH_FOLDER ? ir_path_join(arena, path, "model.mil")
                                                          : ir_arena_strdup(arena, path);
    const char *manifest_path = artifact->path ? ir_manifest_path(arena, artifact->path) : NULL;
    if (!manifest_path)
        return ir_fail_memory(err);
    if (!ir_file_check_size(artifact->path, IR_MAX_MIL_BYTES, err) ||
        !ir_file_read_text(&artifact->text, artifact->path, err))
        return false;
    if (ir_path_kind(manifest_path) != IR_PATH_MISSING)
        return read_described(artifact, manifest_path, pool, err);
    return parse(artifact, artifact->text.bytes, artifact->text.size_bytes, err) &&
           rt_artifact_default_manifest(artifact, true, weights_follow, err);
}

bool rt_artifact_from_text(struct rt_artifact *artifact, const char *name, const char *text,
                           size_t size_bytes, struct ir_error *err)
{
    artifact->path = ir_arena_strdup(&artifact->arena, name);
    const char *copy = ir_arena_strndup(&artifact->arena, text, size_bytes);
    if (artifact->arena.failed)
        return ir_fail_memory(err);
    return parse(artifact, copy, size_bytes, err) &&
           rt_artifact_default_manifest(artifact, false, true, err);
}

void rt_artifact_fini(struct rt_artifact *artifact)
{
    if (artifact->store)
        ir_store_destroy(artifact->store);
    if (artifact->mil)
        mil_program_destroy(artifact->mil);
    ir_manifest_fini(&artifact->manifest);
    ir_file_close(&artifact->text);
    ir_arena_fini(&artifact->arena);
}

static void note_constant(struct rt_constants *constants, const struct mil_statement *statement,
                          const struct mil_var *var)
{
    if (!var->value || var->value->kind != MIL_BLOB)
        return;
    if (constants->items)
        constants->items[constants->count] = (struct rt_constant){var->value, statement};
    constants->count++;
}

/* Only counts them while there is no array. */
static void find_constants(const struct mil_function *function, struct rt_constants *constants)
{
    constants->count = 0;
    mil_for_each_statement (statement, &function->body) {
        for (uint32_t i = 0; i < statement->result_count; i++)
            note_constant(constants, statement, &statement->results[i]);
        for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
            if (!statement->args[i].var->name)
                note_constant(constants, statement, statement->args[i].var);
        }
    }
}

bool rt_list_constants(struct ir_arena *arena, const struct mil_function *function,
                       struct rt_constants *out, struct ir_error *err)
{
    out->items = NULL;
    find_constants(function, out);
    out->items = ir_arena_array(arena, out->count, sizeof *out->items);
    find_constants(function, out);
    return !arena->failed || ir_fail_memory(err);
}

static bool fail_at(const struct rt_constant *constant, struct ir_error *err)
{
    const struct mil_statement *statement = constant->statement;
    return ir_fail_in(err, "%s:%u:%u: constant '%s'", statement->loc.source->path,
                      statement->loc.line, statement->loc.column,
                      statement->result_count ? statement->results[0].name : statement->op_name);
}

bool rt_constant_size(const struct rt_constant *constant, size_t *out_bytes, struct ir_error *err)
{
    const struct mil_type *type = constant->value->type;
    int64_t count = type->kind == MIL_TENSOR ? mil_type_count(type) : -1;
    if (count < 0 || !ir_encodings[type->scalar].blob_code) {
        ir_error_set(err, "a blob cannot hold its type");
        return fail_at(constant, err);
    }
    *out_bytes = ir_storage_packed_bytes(type->scalar, (uint64_t)count);
    return true;
}

bool rt_constant_data(const struct rt_constant *constant, const struct ir_blob_image *image,
                      const void **out_data, struct ir_error *err)
{
    const struct mil_value *value = constant->value;
    return ir_blob_find(image, value->blob.offset, value->type->scalar,
                        (uint64_t)mil_type_count(value->type), out_data, err) ||
           fail_at(constant, err);
}
