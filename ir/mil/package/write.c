/* Writes a package's three files in a new folder, which then changes places with the old one. */
#include "ir/diag/error.h"
#include "ir/format/json.h"
#include "ir/limits.h"
#include "ir/mil/package/writer.h"
#include "ir/support/folder.h"

#include <stdlib.h>

#define MODEL_FILE "model.mlmodel"

static ProtobufCBinaryData pack_model(struct package_writer *w)
{
    const struct mil_package_contents *contents = w->contents;
    w->remainder = package_unpack(&w->codec, &w->model, &coreml__remainder__descriptor,
                                  (ProtobufCBinaryData){contents->description.size_bytes,
                                                        (uint8_t *)contents->description.bytes});
    size_t count = 0;
    mil_for_each_function (function, contents->program)
        count++;
    Coreml__Signature **signatures = package_list(w, count);
    Coreml__Program *program = PACKAGE_NEW(w, program);
    program->version = 1;
    program->functions = package_list(w, count);
    mil_for_each_function (function, contents->program) {
        program->functions[program->n_functions] = package_write_function(w, function);
        signatures[program->n_functions++] = package_describe_function(w, function);
    }
    Coreml__Model *model = PACKAGE_NEW(w, model);
    model->specification_version = w->opset - PACKAGE_VERSION_OFFSET;
    model->description = package_describe(w, signatures, count);
    model->program = program;
    if (protobuf_c_message_get_packed_size(&model->base) > IR_MAX_MIL_BYTES)
        package_fail(&w->codec, "the program would be larger than the limit of %d MiB",
                     IR_MAX_MIL_BYTES >> 20);
    return package_pack(&w->codec, &w->model, model);
}

static bool try_pack_model(struct package_writer *w, ProtobufCBinaryData *out)
{
    if (setjmp(w->codec.escape))
        return false;
    *out = pack_model(w);
    return true;
}

static bool write_weights(const struct package_writer *w, const char *path, struct ir_error *err)
{
    struct ir_writer file;
    struct ir_blob_writer blobs = {0};
    bool ok = ir_writer_open(&file, path, err) &&
              ir_blob_writer_init(&blobs, &file, NULL, (uint32_t)w->blobs.count, err);
    for (size_t i = 0; ok && i < w->blobs.count; i++) {
        const struct mil_value *value = w->blobs.items[i];
        ok = ir_blob_begin(&blobs, value->type->scalar, (uint64_t)mil_type_count(value->type),
                           err) &&
             package_write_blob(w->contents, value, &blobs, err);
    }
    ok = ok && ir_blob_flush(&blobs, err) && ir_writer_commit(&file, err);
    ir_blob_writer_fini(&blobs);
    ir_writer_discard(&file);
    return ok;
}

/* Core ML wants a UUID for each item. Ours come from the model, so that it alone decides the bytes.
 */
static const char *make_uuid(struct ir_arena *arena, struct ir_digest digest, char last)
{
    const char *hex = digest.hex;
    return ir_arena_printf(arena, "%.8s-%.4s-8%.3s-8%.3s-%.11s%c", hex, hex + 8, hex + 12, hex + 15,
                           hex + 18, last);
}

static json_t *item_json(const char *name, const char *description)
{
    return json_pack("{ss ss ss ss+}", "author", PACKAGE_AUTHOR, "description", description, "name",
                     name, "path", PACKAGE_AUTHOR "/", name);
}

static bool write_manifest(struct ir_arena *arena, const char *path, ProtobufCBinaryData model,
                           struct ir_error *err)
{
    struct ir_digest digest = ir_digest_of(model.data, model.len);
    const char *root = make_uuid(arena, digest, '0'), *weights = make_uuid(arena, digest, '1');
    json_t *json =
        json_pack("{ss s{so so} ss}", "fileFormatVersion", "1.0.0", "itemInfoEntries", root,
                  item_json(MODEL_FILE, "CoreML Model Specification"), weights,
                  item_json(PACKAGE_WEIGHTS, "CoreML Model Weights"), "rootModelIdentifier", root);
    char *text = json_dumps(json, JSON_INDENT(4));
    bool ok = text ? ir_file_write(path, text, strlen(text), err) : ir_fail_memory(err);
    free(text);
    json_decref(json);
    return ok;
}

static bool write_files(struct package_writer *w, const char *folder, ProtobufCBinaryData model,
                        struct ir_error *err)
{
    struct ir_arena *arena = &w->model;
    const char *data = ir_path_join(arena, folder, PACKAGE_DATA "/" PACKAGE_AUTHOR);
    const char *weights = ir_path_join(arena, data, PACKAGE_WEIGHTS);
    const char *weight_path = ir_path_join(arena, weights, PACKAGE_WEIGHT_FILE);
    const char *model_path = ir_path_join(arena, data, MODEL_FILE);
    const char *manifest_path = ir_path_join(arena, folder, PACKAGE_MANIFEST);
    return (!arena->failed || ir_fail_memory(err)) && ir_make_folders(weights, NULL, err) &&
           write_weights(w, weight_path, err) &&
           ir_file_write(model_path, model.data, model.len, err) &&
           write_manifest(arena, manifest_path, model, err);
}

/* All that is in the folder goes with it. */
static bool check_replaceable(struct ir_arena *arena, const char *path, struct ir_error *err)
{
    if (ir_path_kind(path) == IR_PATH_MISSING)
        return true;
    const char *manifest = ir_path_join(arena, path, PACKAGE_MANIFEST), **names;
    return (manifest && ir_path_kind(manifest) == IR_PATH_FILE) ||
           (ir_list_folder(arena, path, &names, err) && !*names) ||
           ir_fail(err,
                   "%s: the package would replace this, which is not one; choose another name for "
                   "the output",
                   path);
}

bool mil_package_write(const char *path, const struct mil_package_contents *contents,
                       struct ir_error *err)
{
    struct ir_diags diags = ir_diags_into_error(err);
    if (!mil_package_check(contents->program, &diags))
        return false;
    struct package_writer w = {.codec.err = err,
                               .contents = contents,
                               .arena = &w.model,
                               .opset = mil_opset_number(contents->program->functions),
                               .blob_bytes = IR_BLOB_HEADER_BYTES};
    struct ir_folder_writer folder = {0};
    ProtobufCBinaryData model;
    bool ok = check_replaceable(&w.model, path, err) && try_pack_model(&w, &model) &&
              ir_folder_writer_open(&folder, path, err) &&
              write_files(&w, folder.temporary, model, err) &&
              ir_folder_writer_commit(&folder, err);
    if (!ok)
        ir_folder_writer_blame(&folder, err);
    ir_folder_writer_fini(&folder);
    ir_arena_fini(&w.model);
    ir_arena_fini(&w.scratch);
    ir_map_fini(&w.offsets);
    ir_map_fini(&w.features);
    ir_text_fini(&w.elements);
    free((void *)w.blobs.items);
    return ok;
}
