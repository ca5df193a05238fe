/* GIR as a front end. An input's size that is written as a bare param is flexible, so --shape sets
 * that param, as -D would. */
#include "compiler/frontend/gir/unit.h"
#include "compiler/frontend/shapes.h"
#include "ir/limits.h"

#include <inttypes.h>
#include <stdlib.h>

struct request {
    struct gir_options gir;
    IR_VEC(struct gir_named_text) defines, imports;
    struct ir_arena arena;
    bool out_of_memory;
};

static void request_fini(struct request *request)
{
    free(request->defines.items);
    free(request->imports.items);
    ir_arena_fini(&request->arena);
}

static void define(struct request *request, const char *name, const char *text)
{
    request->out_of_memory |=
        !name || !text || !ir_vec_push(&request->defines, (struct gir_named_text){name, text});
}

static const char *param_name(const struct gir_symbol *symbol)
{
    return symbol && symbol->meanings && symbol->meanings->param ? symbol->name : NULL;
}

static const struct gir_node *find_inputs(const struct gir_unit *unit, const char *graph)
{
    const struct gir_node *found = NULL;
    gir_for_each (item, unit->items)
        if (item->kind == GIR_GRAPH &&
            (!found || strcmp(item->first->text, graph ? graph : "main") == 0))
            found = item;
    return found ? found->first->next->next : NULL;
}

/* Only the names matter here. The other sizes are checked once the graph has been built. */
static struct frontend_shape declared_shape(const struct gir_unit *unit,
                                            const struct gir_node *input)
{
    struct frontend_shape shape = {input->symbol->name, gir_locate(unit->root, input->offset, 0),
                                   .rank = FRONTEND_UNKNOWN};
    const struct gir_node *type = input->first;
    if (!type || type->kind != GIR_INDEX || gir_count(type->first->next) > IR_MAX_RANK)
        return shape;
    shape.rank = 0;
    gir_for_each (size, type->first->next) {
        bool is_whole = size->kind == GIR_NUMBER && size->number >= 1 && size->number <= IR_MAX_DIM;
        shape.dims[shape.rank] = is_whole ? (int64_t)size->number : FRONTEND_UNKNOWN;
        shape.dim_names[shape.rank++] = size->kind == GIR_NAME ? param_name(size->symbol) : NULL;
    }
    return shape;
}

static bool define_from_shapes(struct request *request, struct gir_unit *unit,
                               const struct frontend_options *options)
{
    const struct gir_node *inputs = find_inputs(unit, options->graph);
    struct frontend_shape *shapes =
        ir_arena_array(&request->arena, gir_count(inputs) + 1, sizeof *shapes);
    size_t count = 0;
    request->out_of_memory |= !shapes;
    gir_for_each (input, shapes ? inputs : NULL)
        shapes[count++] = declared_shape(unit, input);
    if (shapes && !frontend_apply_shapes(shapes, count, options))
        return false;
    for (const struct frontend_shape *shape = shapes; count-- > 0; shape++)
        for (int i = 0; i < shape->rank; i++)
            if (shape->dim_names[i] && shape->dims[i] != FRONTEND_UNKNOWN)
                define(request, ir_arena_strdup(&request->arena, shape->dim_names[i]),
                       ir_arena_printf(&request->arena, "%" PRId64, shape->dims[i]));
    return true;
}

/* A source that does not parse is left for the real load to report. */
static bool collect_defines(struct request *request, const struct frontend_input *input,
                            const struct frontend_options *options)
{
    struct ir_diags quiet = {0};
    struct gir_unit unit = {.options = &request->gir, .sources = &request->arena};
    gir_reporter_init(&unit.reporter, &quiet);
    bool parsed = options->shapes.count > 0 &&
                  gir_unit_load(&unit, input->path, input->bytes, input->size_bytes);
    for (size_t i = 0; i < options->defines.count; i++) {
        const char *name = options->defines.items[i].name;
        if (!frontend_shapes_mention(options, name) ||
            (parsed && param_name(gir_intern(&unit, name, strlen(name)))))
            define(request, name, options->defines.items[i].text);
    }
    bool ok = !parsed || define_from_shapes(request, &unit, options);
    gir_unit_fini(&unit);
    return ok;
}

static bool request_init(struct request *request, const struct frontend_input *input,
                         const struct frontend_options *options)
{
    *request = (struct request){0};
    for (size_t i = 0; i < options->imports.count; i++) {
        struct gir_named_text import = {options->imports.items[i].name,
                                        options->imports.items[i].text};
        request->out_of_memory |= !ir_vec_push(&request->imports, import);
    }
    request->gir = (struct gir_options){.graph = options->graph,
                                        .imports = request->imports.items,
                                        .import_count = request->imports.count,
                                        .target = options->target};
    if (!collect_defines(request, input, options))
        return false;
    request->gir.defines = request->defines.items;
    request->gir.define_count = request->defines.count;
    if (request->out_of_memory)
        ir_report(options->diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
    return !request->out_of_memory;
}

/* Holds each --shape against the type that its input has come to have. */
static bool check_shapes(const struct ir_graph *graph, const struct frontend_options *options)
{
    IR_VEC(struct frontend_shape) shapes = {0};
    bool ok = true;
    ir_for_each_op (op, graph->sources) {
        if (op->opcode != IR_INPUT)
            continue;
        struct frontend_shape shape = {op->attrs->input.name, op->loc, .rank = op->type->rank};
        memcpy(shape.dims, op->type->dims, sizeof shape.dims);
        ok = ok && ir_vec_push(&shapes, shape);
    }
    if (!ok)
        ir_report(options->diags, IR_ERROR, (struct ir_loc){0}, "out of memory");
    ok = ok && frontend_apply_shapes(shapes.items, shapes.count, options);
    free(shapes.items);
    return ok;
}

static struct ir_graph *load(const struct frontend_input *input,
                             const struct frontend_options *options, struct ir_checkpoint *weights)
{
    struct request request;
    struct ir_graph *graph = NULL;
    if (request_init(&request, input, options)) {
        request.gir.weights = weights;
        graph = gir_load_text(input->path, input->bytes, input->size_bytes, &request.gir,
                              options->diags);
    }
    request_fini(&request);
    if (!graph || options->shapes.count == 0 || check_shapes(graph, options))
        return graph;
    ir_graph_destroy(graph);
    return NULL;
}

static bool check_syntax(const struct frontend_input *input, const struct frontend_options *options)
{
    struct request request;
    bool ok =
        request_init(&request, input, options) &&
        gir_check_text(input->path, input->bytes, input->size_bytes, &request.gir, options->diags);
    request_fini(&request);
    return ok;
}

const struct frontend frontend_gir = {
    .suffix = ".gir",
    .is_text = true,
    .max_bytes = IR_MAX_GIR_BYTES,
    .load = load,
    .check_syntax = check_syntax,
};
