/* The stages, the pipelines that output forms pick from, and the manager that runs any order. */
#include "passes/pipeline.h"

#include "ir/support/clock.h"
#include "ir/verify.h"
#include "passes/pass.h"

static const struct pass *const registry[] = {
#define PASS(id) &pass_##id,
#include "passes/passes.def"
#undef PASS
};

/* clang-format off */
#define OPTIMIZE \
    /* Tidy the source, so that patterns have one form. */ \
    &pass_dce, &pass_simplify, &pass_cse, &pass_fold_weights, &pass_fold_masks, \
    &pass_compress, &pass_fold_scales, \
    /* Rewrite what the user wrote, while it can still be recognised. */ \
    &pass_mil_forms, &pass_concat_elim, &pass_gelu_decompose, &pass_rmsnorm_fuse, &pass_wot_fuse

/* Come down to the engine's types, ops and sizes. */
#define LEGALIZE \
    &pass_narrow_types, &pass_narrow_tables, &pass_decompose, &pass_fold_weights, \
    /* Only plain ops are left, so these two see through attention and the norms. */ \
    &pass_layout, &pass_fold_scales, \
    &pass_safe_forms, &pass_legalize, &pass_tile, &pass_split_stalls, &pass_simplify, &pass_cse

#define SHAPE_PORTS \
    &pass_split_kernels, &pass_weight_ports, &pass_iosurface_uniform, &pass_safe_forms

/* The stages above add ops, which must be legal and tidy too. */
#define FINISH \
    &pass_legalize, &pass_fold_weights, &pass_keep_compressed, &pass_simplify, &pass_cse, &pass_dce
/* clang-format on */

static const struct pass *const standard[] = {OPTIMIZE, LEGALIZE, SHAPE_PORTS, FINISH,
                                              &pass_assign_ports};
static const struct pass *const portless[] = {OPTIMIZE, LEGALIZE, FINISH};

const struct pass_list pass_registry = {registry, IR_COUNT_OF(registry)};
const struct pass_list pass_standard_pipeline = {standard, IR_COUNT_OF(standard)};
const struct pass_list pass_portless_pipeline = {portless, IR_COUNT_OF(portless)};

const struct pass *pass_find(const char *name)
{
    for (size_t i = 0; i < IR_COUNT_OF(registry); i++)
        if (strcmp(registry[i]->name, name) == 0)
            return registry[i];
    return NULL;
}

static void erase_empty_regions(struct ir_graph *graph)
{
    for (struct ir_region *region = graph->derived->next; region != graph->outputs;
         region = region->next)
        if (!region->first)
            ir_region_erase(region);
}

static bool is_triggered(const struct pass *pass, const struct ir_graph *graph)
{
    for (const enum ir_opcode *opcode = pass->triggers; opcode && *opcode != IR_INPUT; opcode++)
        if (graph->census.opcodes[*opcode])
            return true;
    return !pass->triggers;
}

/* The passes that have found nothing to do since the graph last changed, and so would again. */
struct idle {
    const struct pass *passes[IR_COUNT_OF(registry)];
    size_t count;
};

static bool is_idle(const struct idle *idle, const struct pass *pass)
{
    for (size_t i = 0; i < idle->count; i++)
        if (idle->passes[i] == pass)
            return true;
    return false;
}

static void transform(struct pass_context *cx, struct idle *idle)
{
    if (!is_triggered(cx->pass, cx->graph) || is_idle(idle, cx->pass))
        return;
    if (cx->pass->run)
        cx->pass->run(cx);
    else
        pass_rewrite(cx, cx->pass->rewrite);
    erase_empty_regions(cx->graph);
    if (cx->changed || cx->graph->op_id_limit != cx->first_new_id)
        idle->count = 0;
    else if (idle->count < IR_COUNT_OF(idle->passes))
        idle->passes[idle->count++] = cx->pass;
}

static bool run_one(struct pass_event *event, const struct pass_options *options, struct idle *idle)
{
    struct ir_graph *graph = event->graph;
    struct ir_builder b = {.graph = graph, .diags = options->diags, .region = graph->derived};
    struct pass_context cx = {event->pass, options, options->target,
                              graph,       .b = &b, .first_new_id = graph->op_id_limit};
    int errors_before = options->diags->error_count;

    double start = ir_seconds();
    transform(&cx, idle);
    pass_context_fini(&cx);
    event->seconds = ir_seconds() - start;
    event->changed = cx.changed;

    if (graph->arena.failed)
        ir_report(options->diags, IR_ERROR, graph->loc, "%s", ir_graph_failure(graph).text);
    else if (options->diags->error_count == errors_before && options->verify_each)
        ir_verify(graph, options->diags);
    if (options->diags->error_count == errors_before)
        return true;
    ir_report(options->diags, IR_NOTE, (struct ir_loc){0}, "in pass '%s'", event->pass->name);
    return false;
}

bool pass_run(struct ir_graph *graph, struct pass_list list, const struct pass_options *options)
{
    struct idle idle = {0};
    for (size_t i = 0; i < list.count; i++) {
        struct pass_event event = {.pass = list.passes[i], .position = i, .graph = graph};
        if (!options->optimize && !event.pass->required)
            continue;
        if ((options->before && !options->before(options->user, &event)) ||
            !run_one(&event, options, &idle) ||
            (options->after && !options->after(options->user, &event)))
            return false;
    }
    return true;
}
