/* Builds ops, and leaves those that stand in no block to placement. */
#include "compiler/frontend/gir/elaborate.h"
#include "compiler/frontend/place/place.h"

static const char *numbered_name(struct ir_graph *graph, enum ir_region_kind kind, int number)
{
    return ir_arena_printf(&graph->arena, "%c%d", kind == IR_REGION_HOST ? 'h' : 'k', number);
}

struct ir_region *gir_add_region(struct gir_elaborator *e, enum ir_region_kind kind,
                                 const char *name)
{
    struct ir_graph *graph = e->builder.graph;
    if (kind != IR_REGION_GLUE) {
        name = name ? name : numbered_name(graph, kind, e->program_count);
        e->program_count++;
    }
    struct ir_region *region = ir_region_create(graph, kind, name, graph->outputs);
    if (region)
        region->loc = e->builder.loc;
    else
        gir_out_of_memory(&e->unit->reporter);
    return region;
}

static struct ir_region *region_for(struct gir_elaborator *e, enum ir_opcode opcode)
{
    if (e->block)
        return e->block;
    if (opcode == IR_OUTPUT || ir_opcode_is(opcode, IR_OP_SOURCE | IR_OP_DERIVED_ONLY))
        return e->builder.graph->sources; /* The builder knows where these go. */
    enum ir_region_kind kind = ir_opcode_is(opcode, IR_OP_GLUE) ? IR_REGION_GLUE : IR_REGION_KERNEL;
    if (!e->loose || e->loose->kind != kind)
        e->loose = gir_add_region(e, kind, NULL);
    if (e->loose)
        e->loose->loose = true;
    return e->loose;
}

struct gir_value gir_emit(struct gir_elaborator *e, const struct gir_node *node,
                          enum ir_opcode opcode, struct ir_op *const *operands, int operand_count,
                          const union ir_attrs *attrs)
{
    struct ir_builder *b = &e->builder;
    b->loc = gir_loc(e, node);
    b->region = region_for(e, opcode);
    if (!b->region)
        return GIR_ERROR;
    struct ir_op *op = ir_build(b, opcode, operands, operand_count, attrs);
    gir_check_graph(e, node);
    return op == b->graph->poison ? GIR_ERROR : (struct gir_value){GIR_IS_TENSOR, .tensor = op};
}

void gir_place(struct gir_elaborator *e)
{
    struct ir_graph *graph = e->builder.graph;
    place_graph(graph, e->unit->options->target, e->builder.diags);

    /* The programs that loose ops have become are numbered too. Those of `grad` keep their names.
     */
    int count = 0;
    ir_for_each_region (region, graph) {
        if (!ir_region_is_program(region))
            continue;
        if (region->loose && !strchr(region->name, '_')) {
            const char *name = numbered_name(graph, region->kind, count);
            region->name = name ? name : region->name;
        }
        count++;
    }
}
