/* Builds ops, and finds a region for those that stand in no block. */
#include "compiler/frontend/gir/elaborate.h"

#include <stdio.h>

struct ir_region *gir_add_region(struct gir_elaborator *e, enum ir_region_kind kind,
                                 const char *name)
{
    char numbered[32];
    if (kind != IR_REGION_GLUE) {
        if (!name)
            snprintf(numbered, sizeof numbered, "%c%d", kind == IR_REGION_HOST ? 'h' : 'k',
                     e->program_count);
        name = name ? name : numbered;
        e->program_count++;
    }
    struct ir_graph *graph = e->builder.graph;
    struct ir_region *region = ir_region_create(graph, kind, name, graph->outputs);
    if (region)
        region->loc = e->builder.loc;
    else
        gir_out_of_memory(&e->unit->reporter);
    return region;
}

static enum ir_region_kind loose_kind(enum ir_opcode opcode, const union ir_attrs *attrs)
{
    if (ir_opcode_is(opcode, IR_OP_GLUE))
        return IR_REGION_GLUE;
    if (ir_opcode_is(opcode, IR_OP_HOST_ONLY) || (opcode == IR_CAST && attrs->cast.dtype == IR_I32))
        return IR_REGION_HOST;
    return IR_REGION_KERNEL;
}

static struct ir_region *region_for(struct gir_elaborator *e, enum ir_opcode opcode,
                                    const union ir_attrs *attrs)
{
    if (e->block)
        return e->block;
    if (opcode == IR_OUTPUT || ir_opcode_is(opcode, IR_OP_SOURCE | IR_OP_DERIVED_ONLY))
        return e->builder.graph->sources; /* The builder knows where these go. */
    enum ir_region_kind kind = loose_kind(opcode, attrs);
    if (!e->loose || e->loose->kind != kind)
        e->loose = gir_add_region(e, kind, NULL);
    return e->loose;
}

struct gir_value gir_emit(struct gir_elaborator *e, const struct gir_node *node,
                          enum ir_opcode opcode, struct ir_op *const *operands, int operand_count,
                          const union ir_attrs *attrs)
{
    struct ir_builder *b = &e->builder;
    b->loc = gir_loc(e, node);
    b->region = region_for(e, opcode, attrs);
    if (!b->region)
        return GIR_ERROR;
    struct ir_op *op = ir_build(b, opcode, operands, operand_count, attrs);
    gir_check_graph(e, node);
    return op == b->graph->poison ? GIR_ERROR : (struct gir_value){GIR_IS_TENSOR, .tensor = op};
}
