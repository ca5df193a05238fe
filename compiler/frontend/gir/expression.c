#include "compiler/frontend/gir/call.h"
#include "ir/print/spell.h"

#include <inttypes.h>

/* Each string that is made is likely a new name, which is hashed and kept in several places. */
enum { STEPS_PER_STRING = 40 };

static bool append_piece(struct gir_elaborator *e, const struct gir_node *piece,
                         struct ir_text *out)
{
    struct gir_value value = gir_evaluate(e, piece);
    if (value.kind == GIR_IS_STRING)
        ir_text_puts(out, value.string);
    else if (value.kind == GIR_IS_NUMBER)
        ir_text_real(out, value.number == 0 ? 0 : value.number);
    else if (value.kind != GIR_IS_ERROR)
        gir_error(e, piece, "a string can hold a compile-time number or string, but not %s",
                  gir_describe(value).text);
    return value.kind == GIR_IS_STRING || value.kind == GIR_IS_NUMBER;
}

static struct gir_value interpolate(struct gir_elaborator *e, const struct gir_node *node)
{
    struct ir_text text = {0};
    bool ok = gir_take_steps(e, node, STEPS_PER_STRING);
    gir_for_each (piece, node->first)
        ok &= append_piece(e, piece, &text);
    if (text.failed)
        ok = gir_out_of_memory(&e->unit->reporter);
    char *string = ok ? gir_allocate(e, node, text.length + 1) : NULL;
    if (string)
        memcpy(string, ir_text_string(&text), text.length);
    ir_text_fini(&text);
    return string ? (struct gir_value){GIR_IS_STRING, .string = string} : GIR_ERROR;
}

static struct gir_value check_one(struct gir_elaborator *e, const struct gir_node *node,
                                  struct gir_value value)
{
    if (value.kind == GIR_IS_NOTHING)
        return gir_error(e, node, "'%s' returns nothing", node->symbol->name);
    if (value.kind == GIR_IS_SEVERAL)
        return gir_error(e, node, "'%s' gives %u values where one is needed", node->symbol->name,
                         value.count);
    return value;
}

struct gir_value gir_evaluate_all(struct gir_elaborator *e, const struct gir_node *first,
                                  enum gir_value_kind kind)
{
    size_t base = e->arguments.count;
    bool ok = true;
    gir_for_each (node, first) {
        struct gir_value value = gir_evaluate_results(e, node);
        bool several = value.kind == GIR_IS_SEVERAL;
        if (!several)
            value = check_one(e, node, value);
        ok &= value.kind != GIR_IS_ERROR;
        for (uint32_t i = 0; ok && i < (several ? value.count : 1); i++)
            ok =
                gir_push_argument(e, (struct gir_argument){several ? value.items[i] : value, node});
    }
    size_t count = e->arguments.count - base;
    struct gir_value *items = ok && count ? gir_allocate(e, first, count * sizeof *items) : NULL;
    for (size_t i = 0; items && i < count; i++)
        items[i] = e->arguments.items[base + i].value;
    e->arguments.count = base;
    if (!ok || (count && !items))
        return GIR_ERROR;
    return (struct gir_value){kind, .count = (uint32_t)count, .items = items};
}

static struct gir_value check_type(struct gir_elaborator *e, const struct gir_node *node,
                                   const struct ir_type *type)
{
    if (!ir_type_check(type, &e->err))
        return gir_error(e, node, "%s", e->err.message);
    return (struct gir_value){GIR_IS_TYPE, .type = type};
}

/* A list among the sizes is spliced in, for f16[shape(x)]. */
static struct gir_value make_type(struct gir_elaborator *e, const struct gir_node *node,
                                  enum ir_dtype dtype)
{
    struct ir_type type = {.dtype = dtype};
    bool ok = true;
    gir_for_each (size, node->first->next) {
        struct gir_value value = gir_evaluate(e, size);
        bool list = value.kind == GIR_IS_LIST;
        if (list && !gir_take_steps(e, size, value.count))
            return GIR_ERROR;
        for (uint32_t i = 0; i < (list ? value.count : 1); i++, type.rank++) {
            struct gir_argument given = {list ? value.items[i] : value, size};
            if (type.rank < IR_MAX_RANK)
                ok &= gir_expect_whole(e, given, "a size", &type.dims[type.rank]);
        }
    }
    struct ir_type *kept = ok ? gir_allocate(e, node, sizeof type) : NULL;
    return kept ? check_type(e, node, memcpy(kept, &type, sizeof type)) : GIR_ERROR;
}

static struct gir_value pick_item(struct gir_elaborator *e, const struct gir_node *node,
                                  struct gir_value list)
{
    const struct gir_node *subscript = node->first->next;
    if (!subscript || subscript->next)
        return gir_error(e, node, "a list takes one index");
    int64_t index, count = list.count;
    if (!gir_expect_whole(e, gir_evaluate_argument(e, subscript), "an index", &index))
        return GIR_ERROR;
    if (index < -count || index >= count)
        return gir_error(e, subscript, "index %" PRId64 " is outside a list of %u", index,
                         list.count);
    return list.items[index < 0 ? index + count : index];
}

static struct gir_value evaluate_index(struct gir_elaborator *e, const struct gir_node *node)
{
    struct gir_value base = gir_evaluate_setting(e, node->first);
    if (base.kind == GIR_IS_DTYPE)
        return make_type(e, node, base.dtype);
    if (base.kind == GIR_IS_LIST)
        return pick_item(e, node, base);
    if (base.kind == GIR_IS_TENSOR)
        return gir_index_tensor(e, node, base.tensor);
    if (base.kind == GIR_IS_ERROR)
        return base;
    return gir_error(e, node, "%s cannot be indexed", gir_describe(base).text);
}

static struct gir_value evaluate_prefix(struct gir_elaborator *e, const struct gir_node *node)
{
    struct gir_argument operand = gir_evaluate_argument(e, node->first);
    bool negates = node->kind == GIR_NEGATE;
    if (operand.value.kind == GIR_IS_TENSOR)
        return gir_emit(e, node, negates ? IR_NEG : IR_LOGICAL_NOT, &operand.value.tensor, 1, NULL);
    if (!gir_expect(e, operand, GIR_IS_NUMBER, negates ? "'-'" : "'not'"))
        return GIR_ERROR;
    return gir_number(negates ? -operand.value.number : operand.value.number == 0);
}

static struct gir_value evaluate_node(struct gir_elaborator *e, const struct gir_node *node)
{
    switch (node->kind) {
    case GIR_NUMBER:
        return gir_number(node->number);
    case GIR_TEXT:
        return (struct gir_value){GIR_IS_STRING, .string = node->text};
    case GIR_NAME:
        return gir_look_up(e, node);
    case GIR_TYPE:
        return check_type(e, node, node->type);
    case GIR_STRING:
        return interpolate(e, node);
    case GIR_LIST:
        return gir_evaluate_all(e, node->first, GIR_IS_LIST);
    case GIR_INDEX:
        return evaluate_index(e, node);
    case GIR_SLICE:
    case GIR_OMITTED:
        return gir_error(e, node, "only a tensor can be sliced");
    case GIR_CALL:
        return gir_evaluate_call(e, node);
    case GIR_CHAIN:
        return gir_evaluate_chain(e, node);
    case GIR_NAMED:
        return gir_evaluate(e, node->first);
    default:
        return evaluate_prefix(e, node);
    }
}

struct gir_value gir_evaluate_results(struct gir_elaborator *e, const struct gir_node *node)
{
    if (!gir_descend(e, node))
        return GIR_ERROR;
    struct gir_value value = evaluate_node(e, node);
    e->depth--;
    if (value.kind == GIR_IS_STRING && !gir_spend_on_text(e, node, value.string))
        return GIR_ERROR;
    if (value.kind == GIR_IS_SEVERAL && !gir_take_steps(e, node, value.count))
        return GIR_ERROR;
    return value;
}

struct gir_value gir_evaluate(struct gir_elaborator *e, const struct gir_node *node)
{
    /* Most expressions just name a tensor. The limit on steps is checked at the next statement. */
    if (node->kind == GIR_NAME && node->symbol->frame == e->frame.id &&
        node->symbol->value.kind == GIR_IS_TENSOR) {
        e->unit->steps++;
        return node->symbol->value;
    }
    return check_one(e, node, gir_evaluate_results(e, node));
}

struct gir_argument gir_evaluate_argument(struct gir_elaborator *e, const struct gir_node *node)
{
    return (struct gir_argument){gir_evaluate(e, node), node};
}
