/* A model's main graph: its inputs, whose shapes the flags settle, its nodes, and its outputs. */
#include "compiler/frontend/onnx/importer.h"
#include "compiler/frontend/shapes.h"

#include <stdlib.h>

struct input {
    const OnnxPb__Port *port;
    struct frontend_shape *shape;
};

static enum ir_storage declared_element(struct onnx_node *n, const OnnxPb__Port *port)
{
    enum ir_storage element;
    struct ir_error err;
    if (!port->type || !port->type->tensor)
        onnx_refuse(n, "it is not a tensor");
    if (!onnx_element_type(port->type->tensor->element, &element, &err))
        onnx_refuse(n, "%s", err.message);
    return element;
}

static void declare_input(struct onnx_node *n, const void *subject)
{
    const struct input *input = subject;
    declared_element(n, input->port);
    const OnnxPb__Shape *shape = input->port->type->tensor->shape;
    if (shape && shape->n_dims > IR_MAX_RANK)
        onnx_refuse(n, "it has %zu axes, and the most is %d", shape->n_dims, IR_MAX_RANK);
    *input->shape = (struct frontend_shape){input->port->name, n->loc,
                                            .rank = shape ? (int)shape->n_dims : FRONTEND_UNKNOWN,
                                            .can_be_set = true};
    for (int i = 0; i < input->shape->rank; i++) {
        const OnnxPb__Dimension *dim = shape->dims[i];
        bool is_fixed = dim->has_size && dim->size >= 0;
        input->shape->dims[i] = is_fixed ? dim->size : FRONTEND_UNKNOWN;
        /* Some exporters call every unknown size "?", which does not make them equal. */
        if (!is_fixed && *dim->name && strcmp(dim->name, "?") != 0)
            input->shape->dim_names[i] = dim->name;
    }
}

static void note_left_out(struct onnx_node *n)
{
    n->b->diags->dropped_last = false; /* This note follows no remark. */
    ir_report(n->b->diags, IR_NOTE, n->loc, "it has no elements, so the compiled model lacks it");
}

static struct onnx_value *defined_constant(struct onnx_node *n, const struct frontend_shape *input,
                                           enum ir_storage element)
{
    const char *text = strcmp(input->value, "true") == 0    ? "1"
                       : strcmp(input->value, "false") == 0 ? "0"
                                                            : input->value;
    char *end;
    double number = strtod(text, &end), stored = 0;
    ir_storage_store(element, &stored, 0, number);
    bool is_float = ir_storage_is_float(element);
    if (end == text || *end ||
        (!is_float && (fabs(number) >= 0x1p53 || ir_storage_load(element, &stored, 0) != number)))
        onnx_refuse(n, "-D sets it to '%s', which is no %s", input->value,
                    onnx_element_name(element));
    void *at;
    struct onnx_value *value =
        onnx_constant(n, element, (struct onnx_list){input->rank, input->dims}, (void *)&at);
    if (onnx_count(value) != 1)
        onnx_refuse(n, "-D can set only an input of one element, and this is %s",
                    ir_spell_type(&value->type).text);
    ir_storage_store(value->storage, at, 0, number);
    return value;
}

static void import_input(struct onnx_node *n, const void *subject)
{
    const struct input *input = subject;
    enum ir_storage element = declared_element(n, input->port);
    struct onnx_list shape = {input->shape->rank, input->shape->dims};
    struct ir_type type = onnx_make_type(n, element, shape);
    const char *name = input->port->name;
    struct onnx_value *value;
    if (input->shape->value) {
        value = defined_constant(n, input->shape, element);
    } else if (ir_type_count(&type) == 0) {
        note_left_out(n);
        value = onnx_zeros(n, element, shape);
    } else {
        if (element == IR_STORE_F64)
            ir_report(n->b->diags, IR_WARNING, n->loc,
                      "it is double, but the compiled model takes f32 and computes in no more");
        value = onnx_value_of(n, ir_input(n->b, name, &type), element);
    }
    value->is_settled = true;
    onnx_bind(n, n->scope, name, value);
}

/* An input that is also an initializer has a default value, and is taken for a weight. */
static void import_inputs(struct onnx_importer *importer, struct onnx_scope *scope,
                          const struct frontend_options *options)
{
    const OnnxPb__Graph *graph = importer->file->model->graph;
    struct input *inputs = ir_arena_array(&importer->arena, graph->n_inputs + 1, sizeof *inputs);
    struct frontend_shape *shapes =
        ir_arena_array(&importer->arena, graph->n_inputs + 1, sizeof *shapes);
    size_t count = 0;
    bool ok = inputs && shapes;
    for (size_t i = 0; ok && i < graph->n_inputs; i++) {
        const OnnxPb__Port *port = graph->inputs[i];
        if (ir_map_get(&scope->values, port->name))
            continue;
        inputs[count] = (struct input){port, &shapes[count]};
        ok = onnx_attempt(importer, scope, onnx_locate(importer, "input", port->name),
                          declare_input, &inputs[count]);
        count++;
    }
    ok = ok && frontend_resolve_shapes(shapes, count, options);
    for (size_t i = 0; ok && i < count; i++)
        ok = onnx_attempt(importer, scope, shapes[i].loc, import_input, &inputs[i]);
    for (size_t i = 0; !ok && i < graph->n_inputs; i++)
        onnx_bind_as_failed(scope, graph->inputs[i]->name);
    importer->b.graph->arena.failed |= !inputs || !shapes;
}

static void import_output(struct onnx_node *n, const void *subject)
{
    const OnnxPb__Port *port = subject;
    struct onnx_value *value = onnx_look_up(n, n->scope, port->name);
    if (value->kind == ONNX_FAILED)
        onnx_abandon(n);
    if (value->kind == ONNX_WIDE)
        onnx_refuse(n, "it has %" PRId64 " axes, and the most is %d", value->shape.count,
                    IR_MAX_RANK);
    if (value->kind != ONNX_TENSOR)
        onnx_refuse(n, "it is a sequence, and only tensors can be returned");
    if (onnx_count(value) == 0)
        note_left_out(n);
    else
        onnx_checked(n, ir_output(n->b, port->name, onnx_op_of(n, value)));
}

static void import_outputs(struct onnx_importer *importer, struct onnx_scope *scope)
{
    const OnnxPb__Graph *graph = importer->file->model->graph;
    struct ir_map seen = {0};
    for (size_t i = 0; i < graph->n_outputs && !importer->stopped; i++) {
        OnnxPb__Port *port = graph->outputs[i];
        if (ir_map_get(&seen, port->name))
            continue;
        importer->b.graph->arena.failed |= !ir_map_put(&seen, port->name, port);
        onnx_attempt(importer, scope, onnx_locate(importer, "output", port->name), import_output,
                     port);
    }
    ir_map_fini(&seen);
}

/* What was built only to be folded, and results that nothing reads. */
static void erase_unused(struct ir_region *region)
{
    ir_for_each_op_reverse (op, region)
        if (!op->uses && op->opcode != IR_INPUT)
            ir_op_erase(op);
}

static void import_graph(struct onnx_importer *importer, const struct frontend_options *options)
{
    const OnnxPb__Model *model = importer->file->model;
    struct ir_loc whole = importer->b.graph->loc;
    struct onnx_scope scope = {.opset = onnx_standard_opset(model->opsets, model->n_opsets, 0),
                               .prefix = ""};
    if (model->n_opsets == 0) {
        ir_report(importer->diags, IR_ERROR, whole,
                  "the model names no opset; the file may be cut short");
        return;
    }
    if (scope.opset > ONNX_NEWEST_OPSET)
        ir_report(importer->diags, IR_WARNING, whole,
                  "opset %" PRId64 " is newer than anec, which reads its ops as those of %d",
                  scope.opset, ONNX_NEWEST_OPSET);
    onnx_import_initializers(importer, &scope, model->graph);
    import_inputs(importer, &scope, options);
    onnx_import_nodes(importer, &scope, model->graph->nodes, model->graph->n_nodes);
    import_outputs(importer, &scope);
    ir_map_fini(&scope.values);
    if (importer->repeated_errors)
        ir_report(importer->diags, IR_NOTE, whole, "the same errors recur in %" PRId64 " more %s",
                  importer->repeated_errors, importer->repeated_errors > 1 ? "places" : "place");
}

static void importer_fini(struct onnx_importer *importer)
{
    for (size_t i = 0; i < importer->evaluated.count; i++)
        ir_tensor_release(&importer->evaluated.items[i]);
    free(importer->evaluated.items);
    free((void *)importer->pending.items);
    ir_map_fini(&importer->ops);
    ir_map_fini(&importer->functions);
    ir_map_fini(&importer->weights);
    ir_map_fini(&importer->complaints);
    ir_arena_fini(&importer->arena);
}

struct ir_graph *onnx_import(struct onnx_file *file, const struct frontend_options *options)
{
    struct ir_diags *diags = options->diags;
    struct ir_graph *graph = ir_graph_create("main");
    struct ir_region *body =
        graph ? ir_region_create(graph, IR_REGION_KERNEL, "main", graph->outputs) : NULL;
    if (!body) {
        ir_report(diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
        ir_graph_destroy(graph);
        return NULL;
    }
    int errors_before = diags->error_count;
    struct onnx_importer importer = {file, diags, .b = {graph, diags, .region = body}};
    graph->loc = body->loc = onnx_locate(&importer, NULL, NULL);
    body->loose = true;
    import_graph(&importer, options);
    importer_fini(&importer);
    if (graph->arena.failed)
        ir_report(diags, IR_ERROR, graph->loc, "%s", ir_graph_failure(graph).text);
    if (diags->error_count == errors_before && !graph->outputs->first)
        ir_report(diags, IR_ERROR, graph->loc, "the model has no outputs with any elements");
    if (diags->error_count > errors_before) {
        ir_graph_destroy(graph);
        return NULL;
    }
    erase_unused(body);
    erase_unused(graph->derived);
    erase_unused(graph->sources);
    return graph;
}
