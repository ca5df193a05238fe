/* Params. Each is evaluated when first used, so they can be declared in any order. */
#include "compiler/frontend/gir/elaborate.h"
#include "compiler/frontend/gir/parse.h"

static struct gir_value evaluate_alone(struct gir_elaborator *e, struct gir_place param)
{
    struct gir_frame outer = gir_enter_frame(e, param.source);
    uint32_t ops_before = e->builder.graph->op_id_limit;
    struct gir_value value = gir_evaluate(e, param.node->first);
    if (e->builder.graph->op_id_limit != ops_before && value.kind != GIR_IS_ERROR)
        value = gir_error(e, param.node->first,
                          "a param is known at compile time, so it cannot be made of tensors");
    gir_leave_frame(e, &outer);
    return value;
}

/* The text of a define is parsed as the declaration that it stands for. */
static bool parse_override(struct gir_elaborator *e, const struct gir_param *param,
                           struct gir_place *out)
{
    const char *name = param->declared.node->symbol->name;
    const char *text = ir_arena_printf(&e->unit->arena, "param %s = %s", name, param->override);
    if (!text)
        return gir_out_of_memory(&e->unit->reporter);
    struct gir_node *items;
    out->source = gir_add_source(e->unit, "<command line>", text, strlen(text));
    if (!out->source || !gir_parse(e->unit, out->source, &items))
        return false;
    out->node = items;
    if (items->next)
        ir_report(e->builder.diags, IR_ERROR, gir_locate(out->source, items->next->offset, 0),
                  "the value of '%s' must be one expression", name);
    return !items->next;
}

static struct gir_value override(struct gir_elaborator *e, const struct gir_param *param,
                                 struct gir_value usual)
{
    if (usual.kind == GIR_IS_STRING)
        return (struct gir_value){GIR_IS_STRING, .string = param->override};
    struct gir_place place;
    if (usual.kind == GIR_IS_ERROR || !parse_override(e, param, &place))
        return GIR_ERROR;
    struct gir_argument given = {evaluate_alone(e, place), place.node->first};
    struct gir_frame outer = gir_enter_frame(e, place.source);
    bool fits = gir_expect(e, given, usual.kind, "this param");
    gir_leave_frame(e, &outer);
    return fits ? given.value : GIR_ERROR;
}

struct gir_value gir_param_value(struct gir_elaborator *e, struct gir_param *param,
                                 const struct gir_node *use)
{
    if (param->state == GIR_EVALUATING)
        return gir_error(e, use, "param '%s' depends on itself", use->symbol->name);
    if (param->state == GIR_UNEVALUATED) {
        param->state = GIR_EVALUATING;
        param->value = evaluate_alone(e, param->declared);
        if (param->override)
            param->value = override(e, param, param->value);
        param->state = GIR_EVALUATED;
    }
    return param->value;
}
