/* What can be called that is not a row of the op table, or has a syntax of its own. */
#include "compiler/frontend/gir/call.h"

#include <inttypes.h>
#include <math.h>

static struct gir_value make_input(struct gir_elaborator *e, const struct gir_node *call,
                                   const struct gir_argument *arguments)
{
    union ir_attrs attrs = {.input = {.name = arguments[0].value.string}};
    if (!gir_expect(e, arguments[0], GIR_IS_STRING, "the name of an input") ||
        !gir_expect_type(e, arguments[1], "an input", &attrs.input.type) ||
        (arguments[2].node && !gir_expect_bool(e, arguments[2], "'state'", &attrs.input.state)))
        return GIR_ERROR;
    return gir_emit(e, call, IR_INPUT, NULL, 0, &attrs);
}

static struct gir_value make_const(struct gir_elaborator *e, const struct gir_node *call,
                                   const struct gir_argument *arguments)
{
    struct ir_type type;
    if (!gir_expect_type(e, arguments[1], "a constant", &type))
        return GIR_ERROR;
    return gir_make_constant(e, call, arguments[0], &type);
}

static struct gir_value make_normal(struct gir_elaborator *e, const struct gir_node *call,
                                    const struct gir_argument *arguments)
{
    (void)call;
    if (!gir_expect(e, arguments[0], GIR_IS_NUMBER, "a deviation"))
        return GIR_ERROR;
    return (struct gir_value){GIR_IS_INIT, .init = IR_INIT_NORMAL,
                              .number = arguments[0].value.number};
}

/* Reads the sizes into `parts` as numbers, and checks that they cover the axis. */
static bool measure_parts(struct gir_elaborator *e, struct gir_argument sizes,
                          const struct ir_type *type, int64_t axis, struct gir_value *parts)
{
    double total = 0;
    for (uint32_t i = 0; i < sizes.value.count; i++) {
        int64_t size;
        if (!gir_expect_whole(e, (struct gir_argument){sizes.value.items[i], sizes.node}, "'sizes'",
                              &size))
            return false;
        if (size < 1) {
            gir_error(e, sizes.node, "every size must be at least 1, found %" PRId64, size);
            return false;
        }
        parts[i] = gir_number((double)size);
        total += (double)size;
    }
    if (total == (double)type->dims[axis])
        return true;
    gir_error(e, sizes.node, "'sizes' add up to %.0f, but axis %" PRId64 " of %s has size %" PRId64,
              total, axis, ir_spell_type(type).text, type->dims[axis]);
    return false;
}

static struct gir_value split(struct gir_elaborator *e, const struct gir_node *call,
                              const struct gir_argument *arguments)
{
    int64_t axis;
    if (!gir_expect(e, arguments[0], GIR_IS_TENSOR, "'split'") ||
        !gir_expect_whole(e, arguments[1], "'axis'", &axis) ||
        !gir_expect(e, arguments[2], GIR_IS_LIST, "'sizes'"))
        return GIR_ERROR;
    struct ir_op *x = arguments[0].value.tensor;
    if (axis < -x->type->rank || axis >= x->type->rank)
        return gir_error(e, arguments[1].node, "%s has no axis %" PRId64,
                         ir_spell_type(x->type).text, axis);
    axis += axis < 0 ? x->type->rank : 0;

    uint32_t count = arguments[2].value.count;
    struct gir_value *parts = gir_allocate(e, call, count * sizeof *parts);
    if (!parts || !measure_parts(e, arguments[2], x->type, axis, parts))
        return GIR_ERROR;
    union ir_attrs attrs = {.slice = {.axis = axis}};
    for (uint32_t i = 0; i < count; i++, attrs.slice.start += attrs.slice.size) {
        attrs.slice.size = (int64_t)parts[i].number;
        parts[i] = gir_emit(e, call, IR_SLICE, &x, 1, &attrs);
    }
    return count == 1 ? parts[0]
                      : (struct gir_value){GIR_IS_SEVERAL, .count = count, .items = parts};
}

static struct gir_value top_k(struct gir_elaborator *e, const struct gir_node *call,
                              const struct gir_argument *arguments)
{
    union ir_attrs attrs = ir_default_attrs(IR_ARG_TOP_K);
    bool ok = gir_expect(e, arguments[0], GIR_IS_TENSOR, "'top_k'");
    for (int i = 1; ok && i < 4; i++)
        ok = !arguments[i].node ||
             gir_set_attribute(e, arguments[i], &ir_op_table[IR_ARG_TOP_K].attrs->fields[i - 1],
                               &attrs);
    struct gir_value *results = ok ? gir_allocate(e, call, 2 * sizeof *results) : NULL;
    if (!results)
        return GIR_ERROR;
    results[1] = gir_apply_op(e, call, IR_ARG_TOP_K, arguments, 1, &attrs);
    results[0] = gir_apply_op(e, call, IR_GATHER_ALONG_AXIS,
                              (struct gir_argument[]){arguments[0], {results[1], call}}, 2,
                              &(union ir_attrs){.gather = {attrs.top_k.axis}});
    return (struct gir_value){GIR_IS_SEVERAL, .count = 2, .items = results};
}

static struct gir_value round_to_whole(struct gir_elaborator *e, const struct gir_node *call,
                                       const struct gir_argument *arguments)
{
    bool up = strcmp(call->symbol->name, "ceil") == 0;
    if (arguments[0].value.kind == GIR_IS_TENSOR)
        return gir_apply_op(e, call, up ? IR_CEIL : IR_FLOOR, arguments, 1, NULL);
    if (!gir_expect(e, arguments[0], GIR_IS_NUMBER, up ? "'ceil'" : "'floor'"))
        return GIR_ERROR;
    return gir_number(up ? ceil(arguments[0].value.number) : floor(arguments[0].value.number));
}

static struct gir_value length_of(struct gir_elaborator *e, const struct gir_node *call,
                                  const struct gir_argument *arguments)
{
    (void)call;
    if (!gir_expect(e, arguments[0], GIR_IS_LIST, "'len'"))
        return GIR_ERROR;
    return gir_number(arguments[0].value.count);
}

static struct gir_value shape_of(struct gir_elaborator *e, const struct gir_node *call,
                                 const struct gir_argument *arguments)
{
    if (!gir_expect(e, arguments[0], GIR_IS_TENSOR, "'shape'"))
        return GIR_ERROR;
    const struct ir_type *type = arguments[0].value.tensor->type;
    struct gir_value *sizes = gir_allocate(e, call, (size_t)type->rank * sizeof *sizes);
    if (!sizes)
        return GIR_ERROR;
    for (int i = 0; i < type->rank; i++)
        sizes[i] = gir_number((double)type->dims[i]);
    return (struct gir_value){GIR_IS_LIST, .count = (uint32_t)type->rank, .items = sizes};
}

static struct gir_value dtype_of(struct gir_elaborator *e, const struct gir_node *call,
                                 const struct gir_argument *arguments)
{
    (void)call;
    if (!gir_expect(e, arguments[0], GIR_IS_TENSOR, "'dtype'"))
        return GIR_ERROR;
    return (struct gir_value){GIR_IS_DTYPE, .dtype = arguments[0].value.tensor->type->dtype};
}

static const struct gir_builtin builtins[] = {
    {"input", "name type state", 2, make_input},
    {"weight", "name type init dtype", 1, gir_make_weight},
    {"const", "values type", 2, make_const},
    {"normal", "deviation", 1, make_normal},
    {"split", "x axis sizes", 3, split},
    {"top_k", "x k axis largest", 2, top_k},
    {"grad", "y dy wrt matching", 2, gir_grad},
    {"floor", "x", 1, round_to_whole},
    {"ceil", "x", 1, round_to_whole},
    {"len", "list", 1, length_of},
    {"shape", "x", 1, shape_of},
    {"dtype", "x", 1, dtype_of},
};

static const struct {
    const char *name;
    struct gir_value value;
} predefined[] = {
    {"f16", {GIR_IS_DTYPE, .dtype = IR_F16}},        {"f32", {GIR_IS_DTYPE, .dtype = IR_F32}},
    {"i32", {GIR_IS_DTYPE, .dtype = IR_I32}},        {"bool", {GIR_IS_DTYPE, .dtype = IR_BOOL}},
    {"zeros", {GIR_IS_INIT, .init = IR_INIT_ZEROS}}, {"ones", {GIR_IS_INIT, .init = IR_INIT_ONES}},
    {"nan", {GIR_IS_NUMBER, .number = NAN}},
};

/* When memory runs out the meaning goes to `spare`, and the arena remembers the failure. */
static struct gir_meanings *meanings_of(struct gir_unit *unit, const char *name,
                                        struct gir_meanings *spare)
{
    struct gir_meanings *meanings = gir_meanings(unit, gir_intern(unit, name, strlen(name)));
    return meanings ? meanings : spare;
}

bool gir_predefine(struct gir_unit *unit)
{
    struct gir_meanings spare;
    for (int i = 0; i < ir_opcode_count; i++)
        if (i != IR_OUTPUT)
            meanings_of(unit, ir_op_table[i].name, &spare)->op = &ir_op_table[i];
    for (size_t i = 0; i < IR_COUNT_OF(builtins); i++)
        meanings_of(unit, builtins[i].name, &spare)->builtin = &builtins[i];
    for (size_t i = 0; i < IR_COUNT_OF(predefined); i++)
        meanings_of(unit, predefined[i].name, &spare)->predefined = predefined[i].value;
    return !unit->arena.failed;
}

struct gir_value gir_call_builtin(struct gir_elaborator *e, const struct gir_call *call,
                                  const struct gir_builtin *builtin)
{
    const char *names = builtin->argument_names;
    size_t most = 1;
    for (const char *at = names; *at; at++)
        most += *at == ' ';
    if (call->positional_count > most)
        return gir_error(e, call->node, "'%s' takes %s%zu argument%s, found %zu", call->name,
                         most > (size_t)builtin->fewest ? "at most " : "", most,
                         most == 1 ? "" : "s", call->positional_count);

    struct gir_argument slots[GIR_MAX_SLOTS] = {0};
    for (size_t i = 0; i < call->positional_count; i++)
        slots[i] = call->arguments[i];
    for (size_t i = call->positional_count; i < call->count; i++) {
        struct gir_argument named = call->arguments[i];
        int index = gir_find_word(names, named.node->symbol->name);
        if (index < 0)
            gir_report_unknown_argument(e, call, named.node, names, NULL);
        if (index < 0 || !gir_fill_slot(e, &slots[index], named))
            return GIR_ERROR;
    }
    for (int i = 0; i < builtin->fewest; i++)
        if (!slots[i].node)
            return gir_report_missing(e, call, names, i);
    return builtin->apply(e, call->node, slots);
}
