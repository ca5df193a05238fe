/* grad(y, dy, wrt=[...], matching="PATTERN") */
#include "passes/grad/grad.h"

#include "compiler/frontend/gir/call.h"

static bool expect_floats(struct gir_elaborator *e, struct gir_argument given, const char *what)
{
    if (!gir_expect(e, given, GIR_IS_TENSOR, what))
        return false;
    const struct ir_type *type = given.value.tensor->type;
    if (!ir_dtype_is_float(type->dtype))
        gir_error(e, given.node, "%s has no gradient, which only f16 and f32 have",
                  ir_spell_type(type).text);
    return ir_dtype_is_float(type->dtype);
}

/* A number stands for that gradient at every element. */
static struct ir_op *arriving_gradient(struct gir_elaborator *e, struct gir_argument dy,
                                       const struct ir_type *y)
{
    if (dy.value.kind == GIR_IS_NUMBER) {
        struct gir_value scalar = gir_emit_scalar(e, dy, y->dtype);
        return scalar.kind == GIR_IS_TENSOR ? grad_fill(&e->builder, scalar.tensor, y) : NULL;
    }
    if (!gir_expect(e, dy, GIR_IS_TENSOR, "'dy'"))
        return NULL;
    if (dy.value.tensor->type == y)
        return dy.value.tensor;
    gir_error(e, dy.node, "'grad' of %s needs a 'dy' of the same type, found %s",
              ir_spell_type(y).text, ir_spell_type(dy.value.tensor->type).text);
    return NULL;
}

static struct ir_op **read_wrt(struct gir_elaborator *e, const struct gir_node *call,
                               struct gir_argument wrt, size_t *out_count)
{
    bool several = wrt.node && wrt.value.kind == GIR_IS_LIST;
    *out_count = several ? wrt.value.count : wrt.node != NULL;
    struct ir_op **values = gir_allocate(e, call, (*out_count + 1) * sizeof(struct ir_op *));
    for (size_t i = 0; values && i < *out_count; i++) {
        struct gir_argument item = {several ? wrt.value.items[i] : wrt.value, wrt.node};
        if (!expect_floats(e, item, "'wrt'"))
            return NULL;
        values[i] = item.value.tensor;
    }
    return values;
}

struct gir_value gir_grad(struct gir_elaborator *e, const struct gir_node *call,
                          const struct gir_argument *arguments)
{
    struct ir_builder *b = &e->builder;
    struct grad_request request = {.confined = e->block != NULL, .copies = &e->grad_copies};
    b->loc = gir_loc(e, call);
    if (!expect_floats(e, arguments[0], "'y'"))
        return GIR_ERROR;
    request.y = arguments[0].value.tensor;
    request.dy = arriving_gradient(e, arguments[1], request.y->type);
    request.wrt = read_wrt(e, call, arguments[2], &request.wrt_count);
    if (!request.dy || !request.wrt ||
        (arguments[3].node && !gir_expect(e, arguments[3], GIR_IS_STRING, "'matching'")))
        return GIR_ERROR;
    request.weights = arguments[3].node ? arguments[3].value.string : NULL;
    if (!request.wrt_count && !request.weights)
        return gir_error(e, call,
                         "'grad' needs values in 'wrt', or a pattern for weights in 'matching'");

    struct ir_op **gradients =
        gir_allocate(e, call, (request.wrt_count + 1) * sizeof(struct ir_op *));
    struct gir_value *results = gir_allocate(e, call, (request.wrt_count + 1) * sizeof *results);
    if (!gradients || !results)
        return GIR_ERROR;
    b->loc = gir_loc(e, call);
    b->region = e->block ? e->block : e->loose;
    if (!e->block && e->loose &&
        (e->loose->kind == IR_REGION_GLUE || e->loose->next != b->graph->outputs))
        b->region = NULL;
    size_t visited = grad_build(b, &request, gradients);
    if (!gir_check_graph(e, call) || !gir_take_steps(e, call, visited))
        return GIR_ERROR;
    if (!e->block && e->loose && e->loose->next != b->graph->outputs)
        e->loose = NULL;

    for (size_t i = 0; i < request.wrt_count; i++)
        if (gradients[i] == b->graph->poison)
            return GIR_ERROR;
        else
            results[i] = (struct gir_value){GIR_IS_TENSOR, .tensor = gradients[i]};
    if (request.wrt_count < 2)
        return results[0];
    return (struct gir_value){GIR_IS_SEVERAL, .count = (uint32_t)request.wrt_count,
                              .items = results};
}
