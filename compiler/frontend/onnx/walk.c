/* Walks the nodes of a graph, a subgraph or a function, and gives each to its op's row. A node that
 * reads a failed value is still checked against its row, so one run finds every unknown op. */
#include "compiler/frontend/onnx/importer.h"

#define MAX_NODES IR_SCALED(1000000) /* Those of a function count at each call. */

const struct onnx_op *const onnx_families[] = {onnx_activation_ops,
                                               onnx_arithmetic_ops,
                                               onnx_attention_ops,
                                               onnx_constant_ops,
                                               onnx_control_ops,
                                               onnx_einsum_ops,
                                               onnx_indexing_ops,
                                               onnx_layout_ops,
                                               onnx_norm_ops,
                                               onnx_product_ops,
                                               onnx_quantized_ops,
                                               onnx_recurrent_ops,
                                               onnx_reduction_ops,
                                               onnx_sampling_ops,
                                               onnx_signal_ops,
                                               onnx_window_ops,
                                               NULL};

/* `absent` is an input that a call of a function leaves out. */
static const struct onnx_value failed = {ONNX_FAILED, .is_settled = true},
                               absent = {ONNX_FAILED, .is_settled = true};

static bool is_standard(const char *domain)
{
    return !*domain || strcmp(domain, "ai.onnx") == 0;
}

int64_t onnx_standard_opset(OnnxPb__Opset *const *opsets, size_t count, int64_t fallback)
{
    for (size_t i = 0; i < count; i++)
        if (is_standard(opsets[i]->domain))
            return opsets[i]->version;
    return fallback;
}

void onnx_bind(struct onnx_node *n, struct onnx_scope *scope, const char *name,
               struct onnx_value *value)
{
    if (ir_map_get(&scope->values, name))
        onnx_refuse(n, "'%s' is defined twice", name);
    if (!ir_map_put(&scope->values, name, value))
        onnx_refuse(n, "out of memory");
}

void onnx_bind_as_failed(struct onnx_scope *scope, const char *name)
{
    if (*name)
        ir_map_put(&scope->values, name, (void *)&failed);
}

struct onnx_value *onnx_look_up(struct onnx_node *n, const struct onnx_scope *scope,
                                const char *name)
{
    for (; scope; scope = scope->outer) {
        struct onnx_value *value = ir_map_get(&scope->values, name);
        if (value)
            return value;
    }
    onnx_refuse(n, "'%s' is not an input, an initializer or the result of an earlier node", name);
}

static bool attempt(struct onnx_node *n, void (*step)(struct onnx_node *n, const void *subject),
                    const void *subject)
{
    if (setjmp(n->escape))
        return false;
    step(n, subject);
    return true;
}

bool onnx_attempt(struct onnx_importer *importer, struct onnx_scope *scope, struct ir_loc loc,
                  void (*step)(struct onnx_node *n, const void *subject), const void *subject)
{
    importer->b.loc = loc;
    return attempt(&(struct onnx_node){importer, &importer->b, scope, .loc = loc}, step, subject);
}

static void import_initializer(struct onnx_node *n, const void *subject)
{
    const OnnxPb__Tensor *tensor = subject;
    if (!*tensor->name)
        onnx_refuse(n, "it has no name");
    onnx_bind(n, n->scope, tensor->name, onnx_stored(n, tensor, tensor->name));
}

void onnx_import_initializers(struct onnx_importer *importer, struct onnx_scope *scope,
                              const OnnxPb__Graph *graph)
{
    if (graph->n_sparse_initializers) {
        ir_report(importer->diags, IR_ERROR, importer->b.graph->loc,
                  "sparse initializers are not supported");
        importer->stopped = true;
    }
    for (size_t i = 0; i < graph->n_initializers && !importer->stopped; i++) {
        const OnnxPb__Tensor *tensor = graph->initializers[i];
        struct ir_loc loc = onnx_locate(importer, "initializer", tensor->name);
        if (!onnx_attempt(importer, scope, loc, import_initializer, tensor))
            onnx_bind_as_failed(scope, tensor->name);
    }
}

static const char *key_of(struct onnx_importer *importer, const char *domain, const char *name,
                          const char *overload)
{
    if (is_standard(domain) && !*overload)
        return name;
    return ir_arena_printf(&importer->arena, "%s.%s%s%s", domain, name, *overload ? ":" : "",
                           overload);
}

static bool index_ops(struct onnx_importer *importer)
{
    bool ok = true;
    for (const struct onnx_op *const *family = onnx_families; *family; family++)
        for (const struct onnx_op *op = *family; op->name; op++)
            ok &= ir_map_put(&importer->ops, op->name, (void *)op);
    for (size_t i = 0; ok && i < importer->file->model->n_functions; i++) {
        OnnxPb__Function *function = importer->file->model->functions[i];
        const char *key = key_of(importer, function->domain, function->name, function->overload);
        ok = key && ir_map_put(&importer->functions, key, function);
    }
    return ok;
}

static void find_op(struct onnx_node *n)
{
    static const struct onnx_op call = {"a function", onnx_import_call, .inputs = {0, ONNX_ANY}};
    struct onnx_importer *importer = n->importer;
    const char *key = key_of(importer, n->proto->domain, n->proto->op_type, n->proto->overload);
    if (!key || (!importer->ops.count && !index_ops(importer)))
        onnx_refuse(n, "out of memory");
    n->function = ir_map_get(&importer->functions, key);
    n->op = n->function ? &call : ir_map_get(&importer->ops, key);
    if (!n->op)
        onnx_refuse(n, "op '%s' is not supported", key);
}

static void find_inputs(struct onnx_node *n)
{
    n->input_count = (int)n->proto->n_inputs;
    while (n->input_count && !*n->proto->inputs[n->input_count - 1])
        n->input_count--;
    if (n->input_count < n->op->inputs.least || n->input_count > n->op->inputs.most)
        onnx_refuse(n, "%s cannot take %d inputs", n->op->name, n->input_count);
    n->inputs = onnx_alloc(n, n->input_count, sizeof *n->inputs);
    for (int i = 0; i < n->input_count; i++) {
        if (*n->proto->inputs[i])
            n->inputs[i] = onnx_look_up(n, n->scope, n->proto->inputs[i]);
        if (n->inputs[i] == &absent)
            n->inputs[i] = NULL;
        if (!n->inputs[i] && i < n->op->inputs.least)
            onnx_refuse(n, "input %d is missing", i);
        /* A function's body is worth checking even so. */
        if (n->inputs[i] == &failed && !n->function)
            onnx_abandon(n);
    }
}

static void import_node(struct onnx_node *n, const void *subject)
{
    n->proto = subject;
    if (++n->importer->node_count > MAX_NODES) {
        n->importer->stopped = true;
        onnx_refuse(n, "the model has more than %d nodes, counting each call", MAX_NODES);
    }
    find_op(n);
    onnx_check_attributes(n);
    find_inputs(n);
    n->output_count = (int)n->proto->n_outputs;
    n->outputs = onnx_alloc(n, n->output_count, sizeof *n->outputs);
    onnx_import_and_fold(n);
    for (int i = 0; i < n->output_count; i++) {
        if (!onnx_wants(n, i))
            continue;
        if (!n->outputs[i])
            onnx_refuse(n, "output %d of %s is not supported", i, n->op->name);
        onnx_bind(n, n->scope, n->proto->outputs[i], n->outputs[i]);
    }
}

void onnx_import_nodes(struct onnx_importer *importer, struct onnx_scope *scope,
                       OnnxPb__Node *const *nodes, size_t count)
{
    for (size_t i = 0; i < count && !importer->stopped; i++) {
        struct ir_loc loc = onnx_locate_node(importer, scope, nodes[i]);
        if (!onnx_attempt(importer, scope, loc, import_node, nodes[i]))
            for (size_t j = 0; j < nodes[i]->n_outputs; j++)
                onnx_bind_as_failed(scope, nodes[i]->outputs[j]);
        importer->stopped |= importer->b.graph->arena.failed;
    }
}

static struct onnx_scope scope_within(struct onnx_node *n)
{
    if (n->scope->depth == ONNX_MAX_NESTING) {
        n->importer->stopped = true;
        onnx_refuse(n, "subgraphs and functions are nested more than %d deep", ONNX_MAX_NESTING);
    }
    return (struct onnx_scope){.depth = n->scope->depth + 1, .opset = n->scope->opset};
}

static void take_results(struct onnx_node *n, struct onnx_scope *inner, char *const *names)
{
    const char *missing = NULL;
    for (int i = 0; i < n->output_count; i++) {
        for (const struct onnx_scope *scope = inner; scope && !n->outputs[i]; scope = scope->outer)
            n->outputs[i] = ir_map_get(&scope->values, names[i]);
        if ((!n->outputs[i] || n->outputs[i] == &absent) && onnx_wants(n, i))
            missing = names[i];
    }
    ir_map_fini(&inner->values);
    if (n->importer->stopped)
        onnx_abandon(n);
    if (missing)
        onnx_refuse(n, "nothing in it defines its result '%s'", missing);
}

void onnx_import_branch(struct onnx_node *n, const char *name)
{
    struct onnx_file *file = n->importer->file;
    const OnnxPb__Attribute *attribute = onnx_attribute(n, name, ONNX_GRAPH);
    if (!attribute)
        onnx_refuse(n, "it has no '%s'", name);
    struct onnx_scope inner = scope_within(n);
    struct ir_error err;
    const OnnxPb__Graph *graph =
        onnx_unpack(file, &onnx_pb__graph__descriptor, onnx_span_of(attribute->graph), &err);
    if (!graph)
        onnx_refuse(n, "%s", err.message);
    if (graph->n_inputs || graph->n_outputs != (size_t)n->output_count)
        onnx_refuse(n, "its '%s' must have no inputs and %d outputs", name, n->output_count);
    char **results = onnx_alloc(n, n->output_count, sizeof *results);
    for (int i = 0; i < n->output_count; i++)
        results[i] = graph->outputs[i]->name;

    inner.outer = n->scope;
    inner.caller = n->scope->caller;
    if (n->scope->prefix)
        inner.prefix = onnx_branch_prefix(file, n->scope->prefix, n->proto, name);
    onnx_import_initializers(n->importer, &inner, graph);
    onnx_import_nodes(n->importer, &inner, graph->nodes, graph->n_nodes);
    take_results(n, &inner, results);
}

void onnx_import_call(struct onnx_node *n)
{
    const OnnxPb__Function *function = n->function;
    if ((size_t)n->input_count > function->n_inputs ||
        (size_t)n->output_count > function->n_outputs)
        onnx_refuse(n, "function '%s' has only %zu inputs and %zu outputs", function->name,
                    function->n_inputs, function->n_outputs);
    struct onnx_scope inner = scope_within(n);
    inner.caller = n;
    inner.opset = onnx_standard_opset(function->opsets, function->n_opsets, inner.opset);
    n->importer->node_count += (int64_t)(function->n_inputs + function->n_opsets);
    for (size_t i = 0; i < function->n_inputs; i++) {
        struct onnx_value *argument = i < (size_t)n->input_count ? n->inputs[i] : NULL;
        if (!ir_map_put(&inner.values, function->inputs[i], argument ? argument : (void *)&absent))
            n->b->graph->arena.failed = true;
    }
    onnx_import_nodes(n->importer, &inner, function->nodes, function->n_nodes);
    take_results(n, &inner, function->outputs);
}
