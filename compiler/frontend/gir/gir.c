/* The entry points: load a unit, choose a graph, and elaborate it. */
#include "compiler/frontend/gir/elaborate.h"
#include "ir/support/file.h"
#include "ir/support/suggest.h"
#include "ir/verify.h"

#include <stdlib.h>

static const char *graph_name(const struct gir_node *graph)
{
    return graph->first->text;
}

static struct ir_loc locate(const struct gir_unit *unit, const struct gir_node *node)
{
    return gir_locate(unit->root, node->offset, 0);
}

/* Fills `graphs`, from names to nodes. */
static bool index_graphs(struct gir_unit *unit, struct ir_map *graphs)
{
    struct ir_diags *diags = &unit->reporter.diags;
    gir_for_each (item, unit->items) {
        if (item->kind != GIR_GRAPH)
            continue;
        const struct gir_node *first = ir_map_get(graphs, graph_name(item));
        if (first) {
            ir_report(diags, IR_ERROR, locate(unit, item), "there is already a graph named '%s'",
                      graph_name(item));
            ir_report(diags, IR_NOTE, locate(unit, first), "the first one is here");
        } else if (!ir_map_put(graphs, graph_name(item), (void *)item)) {
            gir_out_of_memory(&unit->reporter);
        }
    }
    return gir_unit_can_run(unit);
}

static const struct gir_node *choose_graph(struct gir_unit *unit, const struct ir_map *graphs)
{
    const char *wanted = unit->options->graph;
    const struct gir_node *chosen = ir_map_get(graphs, wanted ? wanted : "main");
    struct ir_suggestion suggestion = {.typed = wanted ? wanted : ""};
    struct ir_text names = {0};
    gir_for_each (item, chosen ? NULL : unit->items) {
        if (item->kind != GIR_GRAPH)
            continue;
        if (!wanted && graphs->count == 1)
            return item;
        ir_suggest(&suggestion, graph_name(item));
        ir_text_printf(&names, "%s'%s'", names.length ? ", " : "", graph_name(item));
    }
    struct ir_loc file = {.source = unit->root};
    if (graphs->count == 0)
        ir_report(&unit->reporter.diags, IR_ERROR, file, "this file has no graph");
    else if (!chosen && wanted)
        gir_report_unknown(&unit->reporter, file, suggestion.best,
                           "there is no graph '%s' among %s", wanted, ir_text_string(&names));
    else if (!chosen)
        ir_report(&unit->reporter.diags, IR_ERROR, file,
                  "no graph is named 'main'; choose among %s with --graph", ir_text_string(&names));
    ir_text_fini(&names);
    return chosen;
}

static void find_weights_file(struct gir_elaborator *e)
{
    struct ir_graph *graph = e->builder.graph;
    const struct gir_node *first = NULL;
    gir_for_each (item, e->unit->items) {
        if (item->kind != GIR_WEIGHTS)
            continue;
        if (first) {
            gir_error(e, item, "there is already a 'weights' line");
            ir_report(e->builder.diags, IR_NOTE, gir_loc(e, first), "the first one is here");
            continue;
        }
        first = item;
        struct gir_value path = gir_evaluate(e, item->first);
        if (path.kind != GIR_IS_STRING)
            continue;
        const char *folder = ir_path_folder(&graph->arena, e->unit->root->path);
        graph->weights_path =
            ir_path_absolute(&graph->arena, ir_path_join(&graph->arena, folder, path.string));
    }
}

static void declare_input(struct gir_elaborator *e, const struct gir_node *port)
{
    union ir_attrs attrs = {.input = {.name = port->symbol->name}};
    struct gir_value value = GIR_ERROR;
    if (gir_expect_type(e, gir_evaluate_argument(e, port->first), "an input", &attrs.input.type))
        value = gir_emit(e, port, IR_INPUT, NULL, 0, &attrs);
    if (value.kind == GIR_IS_TENSOR)
        value.tensor->name = value.tensor->attrs->input.name;
    gir_bind(e, port->symbol, value);
}

static void run_graph(struct gir_elaborator *e, const struct gir_node *node)
{
    struct ir_graph *graph = e->builder.graph;
    const struct gir_node *body = node->first->next;
    graph->name = ir_arena_strdup(&graph->arena, graph_name(node));
    graph->loc = gir_loc(e, node);
    gir_for_each (port, body->next)
        declare_input(e, port);
    gir_run_block(e, body);
    if (!graph->outputs->first && e->builder.diags->error_count == 0)
        gir_error(e, node, "graph '%s' has no outputs; end it with 'return'", graph_name(node));
    gir_place(e);
}

/* With no node, this checks the params alone. */
static void elaborate(struct gir_unit *unit, const struct gir_node *node, struct ir_graph *graph)
{
    struct gir_elaborator e = {.unit = unit,
                               .builder = {.graph = graph, .diags = &unit->reporter.diags}};
    gir_enter_frame(&e, unit->root);
    for (size_t i = 0; i < unit->params.count; i++)
        gir_param_value(&e, unit->params.items[i], NULL);
    find_weights_file(&e);
    if (node)
        run_graph(&e, node);
    if (graph->arena.failed || unit->arena.failed)
        gir_out_of_memory(&unit->reporter);
    free(e.shadowed.items);
    free(e.arguments.items);
    free(e.operands.items);
    ir_map_fini(&e.scalars);
    ir_map_fini(&e.shelves);
    ir_checkpoint_fini(&e.named_weights);
    ir_map_fini(&e.grad_copies);
}

static void elaborate_chosen(struct gir_unit *unit, const struct ir_map *graphs,
                             struct ir_graph *graph)
{
    const struct gir_node *chosen = choose_graph(unit, graphs);
    if (chosen)
        elaborate(unit, chosen, graph);
}

static void elaborate_every(struct gir_unit *unit, const struct ir_map *graphs,
                            struct ir_graph *graph)
{
    (void)graphs;
    elaborate(unit, NULL, graph);
    gir_for_each (item, unit->items) {
        if (item->kind != GIR_GRAPH)
            continue;
        struct ir_graph *scratch = ir_graph_create("");
        if (scratch)
            elaborate(unit, item, scratch);
        else
            gir_out_of_memory(&unit->reporter);
        ir_graph_destroy(scratch);
    }
}

static struct ir_graph *load(const char *path, const char *text, size_t size_bytes,
                             const struct gir_options *options, struct ir_diags *diags,
                             void (*use)(struct gir_unit *, const struct ir_map *,
                                         struct ir_graph *))
{
    static const struct gir_options defaults;
    struct ir_graph *graph = ir_graph_create("");
    struct gir_unit unit = {.options = options ? options : &defaults};
    struct ir_map graphs = {0};
    gir_reporter_init(&unit.reporter, diags);
    if (graph) {
        unit.sources = &graph->arena;
        if (gir_unit_load(&unit, path, text, size_bytes) && index_graphs(&unit, &graphs))
            use(&unit, &graphs, graph);
    } else {
        gir_out_of_memory(&unit.reporter);
    }
    if (unit.reporter.diags.error_count) {
        ir_graph_destroy(graph);
        graph = NULL;
    }
    ir_map_fini(&graphs);
    gir_unit_fini(&unit);
    return graph;
}

struct ir_graph *gir_load_text(const char *path, const char *text, size_t size_bytes,
                               const struct gir_options *options, struct ir_diags *diags)
{
    return load(path, text, size_bytes, options, diags, elaborate_chosen);
}

bool gir_check_text(const char *path, const char *text, size_t size_bytes,
                    const struct gir_options *options, struct ir_diags *diags)
{
    struct ir_graph *graph = load(path, text, size_bytes, options, diags,
                                  options && options->graph ? elaborate_chosen : elaborate_every);
    bool ok = graph != NULL;
    ir_graph_destroy(graph);
    return ok;
}
