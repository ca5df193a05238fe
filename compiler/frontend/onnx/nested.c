/* Subgraphs and calls of functions, whose nodes are imported where they are used. */
#include "compiler/frontend/onnx/importer.h"

static struct onnx_scope scope_within(struct onnx_node *n)
{
    if (n->scope->depth == ONNX_MAX_NESTING) {
        n->importer->stopped = true;
        onnx_refuse(n, "subgraphs and functions are nested more than %d deep", ONNX_MAX_NESTING);
    }
    return (struct onnx_scope){.depth = n->scope->depth + 1, .opset = n->scope->opset};
}

/* From here to take_results nothing may refuse the node, since the scope holds memory. */
static void pass_argument(struct onnx_node *n, struct onnx_scope *inner, const char *name,
                          struct onnx_value *value)
{
    if (!ir_map_put(&inner->values, name, value ? value : (void *)&onnx_absent))
        n->b->graph->arena.failed = true;
}

static void take_results(struct onnx_node *n, struct onnx_scope *inner, char *const *names,
                         struct onnx_value **results, size_t count)
{
    const char *missing = NULL;
    bool failed = n->importer->stopped;
    for (size_t i = 0; i < count; i++) {
        results[i] = NULL;
        for (const struct onnx_scope *scope = inner; scope && !results[i]; scope = scope->outer)
            results[i] = ir_map_get(&scope->values, names[i]);
        if (!results[i] || results[i] == &onnx_absent)
            missing = names[i];
        else
            failed |= results[i]->kind == ONNX_FAILED;
    }
    ir_map_fini(&inner->values);
    if (failed)
        onnx_abandon(n);
    if (missing)
        onnx_refuse(n, "nothing in it defines its result '%s'", missing);
}

struct onnx_subgraph onnx_subgraph(struct onnx_node *n, const char *name, int input_count,
                                   int output_count)
{
    struct onnx_file *file = n->importer->file;
    const OnnxPb__Attribute *attribute = onnx_attribute(n, name, ONNX_GRAPH);
    if (!attribute)
        onnx_refuse(n, "it has no '%s'", name);
    struct onnx_span span = onnx_span_of(attribute->graph);
    onnx_count_nodes(n, span.size_bytes >> 16);
    struct ir_error err;
    struct onnx_subgraph subgraph = {onnx_unpack(file, &onnx_pb__graph__descriptor, span, &err),
                                     NULL};
    if (!subgraph.graph)
        onnx_refuse(n, "%s", err.message);
    if (subgraph.graph->n_inputs != (size_t)input_count ||
        subgraph.graph->n_outputs != (size_t)output_count)
        onnx_refuse(n, "its '%s' must have %d inputs and %d outputs", name, input_count,
                    output_count);
    if (n->scope->prefix)
        subgraph.prefix = onnx_branch_prefix(file, n->scope->prefix, n->proto, name);
    return subgraph;
}

struct onnx_value **onnx_import_subgraph(struct onnx_node *n, struct onnx_subgraph subgraph,
                                         struct onnx_value *const *arguments)
{
    const OnnxPb__Graph *graph = subgraph.graph;
    onnx_count_nodes(n, 1 + graph->n_inputs + graph->n_initializers);
    char **names = onnx_alloc(n, (int64_t)graph->n_outputs, sizeof *names);
    struct onnx_value **results = onnx_alloc(n, (int64_t)graph->n_outputs, sizeof *results);
    for (size_t i = 0; i < graph->n_outputs; i++)
        names[i] = graph->outputs[i]->name;

    struct onnx_scope inner = scope_within(n);
    inner.outer = n->scope;
    inner.caller = n->scope->caller;
    inner.prefix = subgraph.prefix;
    for (size_t i = 0; i < graph->n_inputs; i++)
        pass_argument(n, &inner, graph->inputs[i]->name, arguments[i]);
    onnx_import_initializers(n->importer, &inner, graph);
    onnx_import_nodes(n->importer, &inner, graph->nodes, graph->n_nodes);
    n->b->loc = n->loc;
    take_results(n, &inner, names, results, graph->n_outputs);
    return results;
}

void onnx_import_call(struct onnx_node *n)
{
    const OnnxPb__Function *function = n->function;
    if ((size_t)n->input_count > function->n_inputs ||
        (size_t)n->output_count > function->n_outputs)
        onnx_refuse(n, "function '%s' has only %zu inputs and %zu outputs", function->name,
                    function->n_inputs, function->n_outputs);
    onnx_count_nodes(n, (function->n_inputs + function->n_opsets) / 8);
    struct onnx_scope inner = scope_within(n);
    inner.caller = n;
    inner.opset = onnx_standard_opset(function->opsets, function->n_opsets, inner.opset);
    for (size_t i = 0; i < function->n_inputs; i++)
        pass_argument(n, &inner, function->inputs[i],
                      i < (size_t)n->input_count ? n->inputs[i] : NULL);
    onnx_import_nodes(n->importer, &inner, function->nodes, function->n_nodes);
    take_results(n, &inner, function->outputs, n->outputs, (size_t)n->output_count);
}
