/* Walks the nodes of a graph, a subgraph or a function, and gives each to its op's row. A node that
 * reads a failed value is still checked against its row, so one run finds every unknown op. */
#include "compiler/frontend/onnx/importer.h"

#define MAX_NODES IR_SCALED(1000000)

const struct onnx_op *const onnx_families[] = {onnx_activation_ops, onnx_arithmetic_ops,
                                               onnx_attention_ops,  onnx_constant_ops,
                                               onnx_control_ops,    onnx_einsum_ops,
                                               onnx_indexing_ops,   onnx_layout_ops,
                                               onnx_norm_ops,       onnx_padding_ops,
                                               onnx_product_ops,    onnx_quantized_ops,
                                               onnx_recurrent_ops,  onnx_reduction_ops,
                                               onnx_sampling_ops,   onnx_signal_ops,
                                               onnx_rotary_ops,     onnx_bitwise_ops,
                                               onnx_qlinear_ops,    onnx_fused_attention_ops,
                                               onnx_window_ops,     NULL};

static const struct onnx_value failed = {ONNX_FAILED, .is_settled = true};
const struct onnx_value onnx_absent = {ONNX_FAILED, .is_settled = true};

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
        if (n->inputs[i] == &onnx_absent)
            n->inputs[i] = NULL;
        if (!n->inputs[i] && i < n->op->inputs.least)
            onnx_refuse(n, "input %d is missing", i);
        /* A function's body is worth checking even so. */
        if (n->inputs[i] == &failed && !n->function)
            onnx_abandon(n);
    }
}

void onnx_count_nodes(struct onnx_node *n, size_t count)
{
    if ((n->importer->node_count += (int64_t)count) <= MAX_NODES)
        return;
    n->importer->stopped = true;
    onnx_refuse(n, "the model has more than %d nodes, counting each call and turn", MAX_NODES);
}

static void import_node(struct onnx_node *n, const void *subject)
{
    n->proto = subject;
    onnx_count_nodes(n, 1 + (n->proto->n_inputs + n->proto->n_outputs) / 8);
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
