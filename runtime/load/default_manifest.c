/* Makes up the manifest that a MIL file from elsewhere lacks. The model is one function, its ports
 * are the caller's tensors, and each BLOBFILE constant is a weight with the constant's name.
 *
 * Such files often have a blob file for each constant, and data that is not aligned, so the
 * constants are gathered into one image, and their offsets in the tree are changed to suit. */
#include "runtime/load/default_manifest.h"

#include "ir/build.h"
#include "runtime/load/constants.h"
#include "runtime/load/signature.h"

#include <stdlib.h>

struct gathering {
    struct rt_artifact *artifact;
    const char *blob_owner;
    bool weights_follow;
    struct ir_builder builder;
    char *image;
    const char *file_path; /* Of the blob file that is mapped. */
    struct ir_file file;
};

static bool describe_side(struct ir_manifest *manifest, const struct mil_port *mil_ports,
                          size_t count, struct ir_manifest_port **out_ports,
                          struct ir_manifest_value **out_values, struct ir_error *err)
{
    *out_ports = ir_arena_array(&manifest->arena, count, sizeof **out_ports);
    *out_values = ir_arena_array(&manifest->arena, count, sizeof **out_values);
    if (manifest->arena.failed)
        return ir_fail_memory(err);
    for (size_t i = 0; i < count; i++) {
        const struct mil_var *var = mil_ports[i].var;
        size_t tensor = manifest->tensor_count++;
        struct ir_type *type = &manifest->tensors[tensor];
        if (!var->type)
            return ir_fail(err, "'%s' is returned, but has no definition", var->name);
        if (!mil_type_to_ir(var->type, type, err))
            return ir_fail_in(err, "port '%s'", var->name);
        (*out_values)[i] = (struct ir_manifest_value){.name = var->name, .tensor = tensor};
        (*out_ports)[i] = (struct ir_manifest_port){.name = var->name,
                                                    .value = var->name,
                                                    .type = *type,
                                                    .tensor = tensor,
                                                    .width = ir_row_length(type)};
    }
    return true;
}

static bool describe_function(struct ir_manifest *manifest, const struct mil_function *function,
                              struct ir_error *err)
{
    const struct mil_block *body = &function->body;
    struct ir_arena *arena = &manifest->arena;
    manifest->graph_name = function->name;
    manifest->input_count = body->input_count;
    manifest->output_count = body->output_count;
    manifest->program_count = manifest->step_count = 1;
    manifest->programs = ir_arena_alloc(arena, sizeof *manifest->programs);
    manifest->steps = ir_arena_alloc(arena, sizeof *manifest->steps);
    manifest->tensors = ir_arena_array(arena, (size_t)body->input_count + body->output_count,
                                       sizeof *manifest->tensors);
    if (arena->failed)
        return ir_fail_memory(err);
    manifest->steps->kind = IR_STEP_RUN;
    struct ir_manifest_program *program = manifest->programs;
    *program = (struct ir_manifest_program){.function = function->name,
                                            .name = function->name,
                                            .on_engine = true,
                                            .input_count = body->input_count,
                                            .output_count = body->output_count,
                                            .locations = ""};
    return describe_side(manifest, body->inputs, body->input_count, &program->inputs,
                         &manifest->inputs, err) &&
           describe_side(manifest, body->outputs, body->output_count, &program->outputs,
                         &manifest->outputs, err);
}

/* Finds a constant in its own file, or leaves `*out_data` NULL if that may be absent and is. */
static bool find_data(struct gathering *g, const struct rt_constant *constant, bool required,
                      const void **out_data, struct ir_error *err)
{
    const char *relative;
    if (!ir_blob_relative_path(constant->value->blob.path, &relative, err))
        return ir_fail_in(err, "%s", g->artifact->path);
    if (!g->blob_owner)
        return !required || ir_fail(err, "%s: a compressed constant needs the file %s",
                                    g->artifact->path, relative);
    const char *path = ir_path_of_part(&g->artifact->mil->arena, g->blob_owner, relative, err);
    if (!path)
        return false;
    if (!g->file_path || strcmp(path, g->file_path) != 0) {
        if (!required && ir_path_kind(path) == IR_PATH_MISSING)
            return true;
        ir_file_close(&g->file);
        if (!ir_file_map(&g->file, path, err))
            return false;
        g->file_path = path;
    }
    struct ir_blob_image image = {
        .path = path, .bytes = g->file.bytes, .size_bytes = g->file.size_bytes};
    return rt_constant_data(constant, &image, out_data, err);
}

/* Only a plain `const` of floats can be replaced. */
static bool is_weight(const struct rt_constant *constant)
{
    enum ir_storage scalar = constant->value->type->scalar;
    return constant->statement->opcode == MIL_CONST &&
           (scalar == IR_STORE_F16 || scalar == IR_STORE_F32);
}

static bool add_weight(struct gathering *g, const struct rt_constant *constant, bool bound,
                       struct ir_error *err)
{
    struct ir_manifest *manifest = g->artifact->manifest;
    union ir_attrs attrs = {.weight = {.name = constant->statement->results[0].name}};
    if (!mil_type_to_ir(constant->value->type, &attrs.weight.type, err))
        return ir_fail_in(err, "%s: constant '%s'", g->artifact->path, attrs.weight.name);
    const struct ir_op *op = ir_build(&g->builder, IR_WEIGHT, NULL, 0, &attrs);
    if (op == manifest->derivation->poison)
        return ir_fail_memory(err);
    manifest->weights[manifest->weight_count++] =
        (struct ir_manifest_weight){op, bound ? IR_WEIGHT_FROM_CHECKPOINT : IR_WEIGHT_UNBOUND};
    manifest->entries[manifest->entry_count++] =
        (struct ir_manifest_entry){.type = *op->type,
                                   .op = op,
                                   .offset = constant->value->blob.offset,
                                   .storage = constant->value->type->scalar};
    return true;
}

static bool gather_constant(struct gathering *g, const struct rt_constant *constant,
                            uint64_t *image_bytes, struct ir_error *err)
{
    struct mil_value *value = (struct mil_value *)constant->value;
    const void *data = NULL;
    size_t size_bytes;
    if (!rt_constant_size(constant, &size_bytes, err) ||
        !find_data(g, constant, !g->weights_follow || !is_weight(constant), &data, err))
        return false;
    value->blob.offset = ir_blob_next_offset(*image_bytes);
    ir_blob_put_record(g->image, value->blob.offset, value->type->scalar,
                       (uint64_t)mil_type_count(value->type));
    if (data)
        memcpy(g->image + value->blob.offset + IR_BLOB_RECORD_BYTES, data, size_bytes);
    *image_bytes = value->blob.offset + IR_BLOB_RECORD_BYTES + size_bytes;
    return !is_weight(constant) || add_weight(g, constant, data != NULL, err);
}

static bool make_room(struct gathering *g, const struct rt_constants *constants,
                      struct ir_error *err)
{
    struct ir_manifest *manifest = g->artifact->manifest;
    uint64_t total_bytes = IR_BLOB_HEADER_BYTES;
    for (size_t i = 0; i < constants->count; i++) {
        size_t size_bytes;
        if (!rt_constant_size(&constants->items[i], &size_bytes, err))
            return false;
        total_bytes = ir_blob_next_offset(total_bytes) + IR_BLOB_RECORD_BYTES + size_bytes;
    }
    struct ir_manifest_blob blob = {.path = "weights", .size_bytes = total_bytes};
    manifest->blob_count = 1;
    manifest->blobs = ir_arena_copy(&manifest->arena, &blob, sizeof blob);
    manifest->weights =
        ir_arena_array(&manifest->arena, constants->count, sizeof *manifest->weights);
    manifest->entries =
        ir_arena_array(&manifest->arena, constants->count, sizeof *manifest->entries);
    manifest->derivation = ir_graph_create(manifest->graph_name);
    g->image = calloc(1, total_bytes);
    if (manifest->arena.failed || !manifest->derivation || !g->image)
        return ir_fail_memory(err);
    ir_blob_put_header(g->image, (uint32_t)constants->count);
    return true;
}

static bool gather_constants(struct gathering *g, const struct mil_function *function,
                             struct ir_error *err)
{
    struct rt_artifact *artifact = g->artifact;
    struct rt_constants constants;
    if (!rt_list_constants(&artifact->mil->arena, function, &constants, err) ||
        !make_room(g, &constants, err))
        return false;
    struct ir_diags diags = {0};
    g->builder = (struct ir_builder){.graph = artifact->manifest->derivation, .diags = &diags};
    uint64_t image_bytes = IR_BLOB_HEADER_BYTES;
    for (size_t i = 0; i < constants.count; i++) {
        if (!gather_constant(g, &constants.items[i], &image_bytes, err))
            return false;
    }
    artifact->store = ir_store_adopt(artifact->manifest, g->image, err);
    g->image = NULL;
    return artifact->store != NULL;
}

bool rt_default_manifest(struct rt_artifact *artifact, struct mil_function *function,
                         const char *blob_owner, const struct rt_reading *reading,
                         struct ir_error *err)
{
    struct ir_manifest *manifest = ir_arena_alloc(&artifact->mil->arena, sizeof *manifest);
    if (!manifest)
        return ir_fail_memory(err);
    artifact->manifest = manifest;
    artifact->bare = true;
    struct rt_states states;
    if (!rt_fix_shapes(artifact->mil, function, reading->shapes, reading->shape_count, err) ||
        !rt_expose_states(artifact->mil, function, &states, err) ||
        !describe_function(manifest, function, err))
        return ir_fail_in(err, "%s", artifact->path);
    for (size_t i = 0; i < states.count; i++) {
        struct ir_manifest_value *input = &manifest->inputs[states.inputs[i]];
        input->state = true;
        manifest->outputs[manifest->output_count - states.count + i].name = input->name;
    }
    struct gathering g = {artifact, blob_owner, .weights_follow = reading->weights_follow};
    bool ok = gather_constants(&g, function, err);
    ir_file_close(&g.file);
    free(g.image);
    return ok;
}
