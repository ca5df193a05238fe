/* Opens a model, and offers its tensors as a checkpoint. */
#include "compiler/frontend/onnx/file.h"

#include "ir/format/foreign.h"

static bool keep_contents(const struct frontend_input *input, struct ir_checkpoint *weights,
                          struct onnx_span *out, struct ir_error *err)
{
    if (!input->is_file) {
        *out = (struct onnx_span){ir_arena_strndup(&weights->arena, "", 0), input->size_bytes};
        if (input->size_bytes)
            out->bytes = ir_arena_copy(&weights->arena, input->bytes, input->size_bytes);
        return out->bytes || ir_fail_memory(err);
    }
    struct ir_file mapping;
    if (!ir_file_map(&mapping, input->path, err))
        return false;
    *out = (struct onnx_span){mapping.bytes, mapping.size_bytes};
    if (ir_vec_push(&weights->files, mapping))
        return true;
    ir_file_close(&mapping);
    return ir_fail_memory(err);
}

bool onnx_open(struct onnx_file *out, const struct frontend_input *input,
               struct ir_checkpoint *weights, struct ir_error *err)
{
    struct onnx_span contents;
    *out = (struct onnx_file){input->path, .weights = weights};
    if (!keep_contents(input, weights, &contents, err))
        return false;
    if (contents.size_bytes == 0)
        return ir_fail(err, "the file is empty");
    if (!ir_check_bytes_not_foreign(input->path, contents.bytes, contents.size_bytes, err))
        return false;
    out->size_bytes = contents.size_bytes;
    out->model = onnx_unpack(out, &onnx_pb__model__descriptor, contents, err);
    if (out->model && !out->model->graph)
        return ir_fail(err, "this is not an ONNX model: it has no graph");
    return out->model != NULL;
}

void onnx_close(struct onnx_file *file)
{
    ir_map_fini(&file->data_files);
    ir_arena_fini(&file->arena);
}

const char *onnx_entry(struct onnx_file *file, OnnxPb__Entry *const *entries, size_t count,
                       const char *key)
{
    for (size_t i = count; i-- > 0;) {
        struct onnx_span value = onnx_span_of(entries[i]->value);
        if (strcmp(entries[i]->key, key) == 0)
            return ir_arena_strndup(&file->arena, value.bytes, value.size_bytes);
    }
    return NULL;
}

bool onnx_add_weight(struct onnx_file *file, const char *name, const struct ir_array *array,
                     struct ir_error *err)
{
    struct ir_named_array named = {.dtype = onnx_element_name(array->storage), .array = *array};
    return ir_checkpoint_add_alias(file->weights, name, &named, err);
}

const char *onnx_branch_prefix(struct onnx_file *file, const char *outer_prefix,
                               const OnnxPb__Node *node, const char *attribute)
{
    return ir_arena_printf(&file->arena, "%s%.200s/%.200s/", outer_prefix,
                           node->n_outputs ? node->outputs[0] : "", attribute);
}

/* A tensor of a type that cannot be read is no weight of any import. */
static bool add_tensor(struct onnx_file *file, const char *prefix, const char *name,
                       const OnnxPb__Tensor *tensor, struct ir_error *err)
{
    struct ir_array array;
    if (!onnx_element_type(tensor->data_type, &array.storage, err))
        return true;
    if (!(name = ir_arena_printf(&file->arena, "%s%s", prefix, name)))
        return ir_fail_memory(err);
    return (onnx_read_tensor(file, tensor, &array, err) &&
            onnx_add_weight(file, name, &array, err)) ||
           ir_fail_in(err, "tensor '%s'", name);
}

static bool add_graph(struct onnx_file *file, const OnnxPb__Graph *graph, const char *prefix,
                      int depth, struct ir_error *err)
{
    if (!prefix)
        return ir_fail_memory(err);
    if (depth > ONNX_MAX_NESTING)
        return ir_fail(err, "subgraphs are nested more than %d deep", ONNX_MAX_NESTING);
    bool ok = true;
    for (size_t i = 0; ok && i < graph->n_initializers; i++)
        ok = add_tensor(file, prefix, graph->initializers[i]->name, graph->initializers[i], err);
    for (size_t i = 0; ok && i < graph->n_nodes; i++) {
        const OnnxPb__Node *node = graph->nodes[i];
        for (size_t j = 0; ok && j < node->n_attributes; j++) {
            const OnnxPb__Attribute *attribute = node->attributes[j];
            if (attribute->tensor && node->n_outputs && strcmp(node->op_type, "Constant") == 0)
                ok = add_tensor(file, prefix, node->outputs[0], attribute->tensor, err);
            if (!ok || !attribute->has_graph)
                continue;
            const OnnxPb__Graph *branch =
                onnx_unpack(file, &onnx_pb__graph__descriptor, onnx_span_of(attribute->graph), err);
            const char *inner = onnx_branch_prefix(file, prefix, node, attribute->name);
            ok = branch && add_graph(file, branch, inner, depth + 1, err);
        }
    }
    return ok;
}

bool onnx_add_all_weights(struct onnx_file *file, struct ir_error *err)
{
    return add_graph(file, file->model->graph, "", 0, err);
}
