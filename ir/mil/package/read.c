/* Finds a package's model, and reads its program and its description. */
#include "ir/format/foreign.h"
#include "ir/format/json.h"
#include "ir/limits.h"
#include "ir/mil/package/reader.h"

#include <stdlib.h>

enum { MAX_FUNCTIONS = 4096 };

bool mil_is_package(const char *path)
{
    if (ir_path_kind(path) != IR_PATH_FOLDER)
        return false;
    struct ir_arena arena = {0};
    const char *manifest = ir_path_join(&arena, path, PACKAGE_MANIFEST);
    const char *data = ir_path_join(&arena, path, PACKAGE_DATA);
    bool is_package = ir_path_has_suffix(path, ".mlpackage") ||
                      ir_path_has_suffix(path, ".mlpackage/") ||
                      (manifest && data && ir_path_kind(manifest) == IR_PATH_FILE &&
                       ir_path_kind(data) == IR_PATH_FOLDER);
    ir_arena_fini(&arena);
    return is_package;
}

/* NULL on failure. */
static const char *find_model(struct ir_arena *arena, const char *path, struct ir_error *err)
{
    const char *manifest_path = ir_path_join(arena, path, PACKAGE_MANIFEST);
    if (!manifest_path || ir_path_kind(manifest_path) != IR_PATH_FILE) {
        if (ir_check_not_foreign(path, err))
            ir_error_set(err, "%s: not a package, which is a folder that holds " PACKAGE_MANIFEST,
                         path);
        return NULL;
    }
    json_t *manifest = ir_json_read_file(manifest_path, err);
    if (!manifest)
        return NULL;
    const json_t *item = json_object_get(json_object_get(manifest, "itemInfoEntries"),
                                         ir_json_text(manifest, "rootModelIdentifier"));
    const char *name = ir_json_text(item, "path");
    const char *part = ir_path_join(arena, PACKAGE_DATA, name), *model_path = NULL;
    if (!part)
        ir_error_set(err, "out of memory");
    else if (!*name)
        ir_error_set(err, "%s: it names no root model", manifest_path);
    else if (!ir_path_is_confined(name))
        ir_error_set(err, "%s: the path '%s' must stay inside the package", manifest_path, name);
    else
        model_path = ir_path_of_part(arena, manifest_path, part, err);
    json_decref(manifest);
    return model_path;
}

static _Noreturn void fail_other_kind(struct package_reader *r, const Coreml__Model *model)
{
    for (unsigned i = 0; i < model->base.n_unknown_fields; i++) {
        uint32_t field = model->base.unknown_fields[i].tag;
        if (field >= 200 && field <= 202)
            package_fail(&r->codec, "this is a pipeline, and anec reads ML Programs; save the "
                                    "stages as packages of their own");
        if (field == 303 || field == 403 || field == 500)
            package_fail(&r->codec,
                         "this is a neural network of the older kind, and anec reads ML Programs; "
                         "convert its source again with convert_to=\"mlprogram\"");
    }
    package_fail(&r->codec, "it holds no ML Program, which is the one kind that anec reads");
}

static const char *color_space_name(int32_t code)
{
    return code == 20 ? "RGB" : code == 30 ? "BGR" : "grayscale";
}

/* With no default shape, Core ML takes the first that is listed, or the smallest of a range. */
static void default_array_shape(const Coreml__Array *array, size_t rank, int64_t *dims)
{
    const Coreml__Shape *first =
        array->enumerated && array->enumerated->n_shapes ? array->enumerated->shapes[0] : NULL;
    for (size_t i = 0; i < rank; i++) {
        if (array->n_shape == rank)
            dims[i] = array->shape[i];
        else if (first && first->n_dims == rank)
            dims[i] = first->dims[i];
        else if (array->ranges && array->ranges->n_ranges == rank)
            dims[i] = array->ranges->ranges[i]->lowest;
    }
}

static void default_image_size(const Coreml__Image *image, int64_t *height, int64_t *width)
{
    if (image->width > 0 && image->height > 0) {
        *height = image->height;
        *width = image->width;
    } else if (image->enumerated && image->enumerated->n_sizes) {
        *height = image->enumerated->sizes[0]->height;
        *width = image->enumerated->sizes[0]->width;
    } else if (image->ranges && image->ranges->width && image->ranges->height) {
        *height = image->ranges->height->lowest;
        *width = image->ranges->width->lowest;
    }
}

static void describe_input(struct package_reader *r, const Coreml__FeatureType *feature,
                           struct mil_port *port)
{
    const struct mil_type *type = port->var->type;
    size_t rank = type->kind == MIL_TENSOR ? (size_t)type->rank : 0;
    int64_t *dims = package_array(&r->codec, r->tree, rank, sizeof *dims);
    if (feature->array)
        default_array_shape(feature->array, rank, dims);
    if (feature->image)
        port->image = color_space_name(feature->image->color_space);
    if (feature->image && rank == 4) {
        dims[0] = 1;
        default_image_size(feature->image, &dims[2], &dims[3]);
    }
    bool flexible = false, known = true;
    for (size_t i = 0; i < rank; i++) {
        flexible |= type->dims[i] == MIL_UNKNOWN_DIM;
        dims[i] = type->dims[i] == MIL_UNKNOWN_DIM ? dims[i] : type->dims[i];
        known &= dims[i] > 0 && dims[i] <= IR_MAX_DIM;
    }
    if (flexible && known)
        port->default_dims = dims;
}

static void read_functions(struct package_reader *r, const Coreml__Model *model,
                           struct mil_package *out)
{
    const Coreml__Program *program = model->program;
    const char *chief = model->description && *model->description->default_function
                            ? model->description->default_function
                            : "main";
    Coreml__Remainder remainder = COREML__REMAINDER__INIT;
    remainder.description = model->description;
    package_sort_map((void *)program->functions, program->n_functions);
    /* Each goes ahead of those that were read before it, but behind the default. */
    struct mil_function **link = &out->program->functions;
    for (size_t i = program->n_functions; i-- > 0;) {
        struct mil_function *function = package_read_function(r, program->functions[i]);
        package_index_features(&r->codec, &r->features, model->description, function->name, true);
        for (uint32_t j = 0; j < function->body.input_count; j++) {
            struct mil_port *port = &function->body.inputs[j];
            const Coreml__Feature *feature = ir_map_get(&r->features, port->var->name);
            if (feature)
                describe_input(r, feature->type, port);
        }
        function->next = *link;
        *link = function;
        if (link != &out->program->functions)
            continue;
        remainder.classify = r->classify;
        out->label_count = r->label_count;
        if (strcmp(function->name, chief) == 0)
            link = &function->next;
    }
    ProtobufCBinaryData bytes = package_pack(&r->codec, r->tree, &remainder);
    out->description = (struct mil_description){bytes.data, bytes.len};
}

static bool try_read(struct package_reader *r, const struct ir_file *file, struct mil_package *out)
{
    if (setjmp(r->codec.escape))
        return false;
    if (!ir_check_bytes_not_foreign(NULL, file->bytes, file->size_bytes, r->codec.err))
        return false;
    const Coreml__Model *model =
        package_unpack(&r->codec, &r->model, &coreml__model__descriptor,
                       (ProtobufCBinaryData){file->size_bytes, (uint8_t *)file->bytes});
    if (!model->program)
        fail_other_kind(r, model);
    if (model->program->version != 1 || !model->program->n_functions)
        package_fail(&r->codec, "its program is not of version 1, or has no function");
    if (model->program->n_functions > MAX_FUNCTIONS)
        package_fail(&r->codec, "its program has more than %d functions", MAX_FUNCTIONS);
    for (int i = MIL_UNKNOWN_OP + 1; i < MIL_OPCODE_COUNT; i++) {
        if (!ir_map_put(&r->opcodes, mil_op_table[i].name, (void *)&mil_op_table[i]))
            package_fail(&r->codec, "out of memory");
    }
    read_functions(r, model, out);
    out->program->version = mil_opset_number(out->program->functions) < 18 ? "1.0" : "1.3";
    out->program->loc.source = package_must(&r->codec, ir_source_create(r->tree, r->path, NULL, 0));
    return true;
}

bool mil_package_read(struct mil_package *out, const char *path, struct ir_error *err)
{
    *out = (struct mil_package){.program = calloc(1, sizeof *out->program)};
    if (!out->program)
        return ir_fail_memory(err);
    struct package_reader r = {.codec.err = err, .path = path, .tree = &out->program->arena};
    struct ir_file file = {0};
    out->model_path = find_model(r.tree, path, err);
    bool ok = out->model_path && ir_file_check_size(out->model_path, IR_MAX_MIL_BYTES, err) &&
              ir_file_map(&file, out->model_path, err) &&
              (try_read(&r, &file, out) || ir_fail_in(err, "%s", path));
    ir_file_close(&file);
    ir_arena_fini(&r.model);
    for (size_t i = 0; i < IR_COUNT_OF(r.scratch); i++)
        ir_arena_fini(&r.scratch[i]);
    ir_map_fini(&r.opcodes);
    ir_map_fini(&r.scope);
    ir_map_fini(&r.features);
    free(r.shadows.items);
    if (!ok)
        mil_package_fini(out);
    return ok;
}

void mil_package_fini(struct mil_package *package)
{
    if (package->program)
        mil_program_destroy(package->program);
    *package = (struct mil_package){0};
}
