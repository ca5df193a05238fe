/* Infix operators: arithmetic on numbers, ops on tensors, and joining of lists. */
#include "compiler/frontend/gir/call.h"

#include <math.h>

enum { SHORT_LIST = 16 }; /* Such a list is simply copied. */

static const struct {
    const char *spelling;
    enum ir_opcode opcode;
} infixes[] = {
    [GIR_ADD] = {"'+'", IR_ADD},
    [GIR_SUBTRACT] = {"'-'", IR_SUB},
    [GIR_MULTIPLY] = {"'*'", IR_MUL},
    [GIR_DIVIDE] = {"'/'", IR_DIV},
    [GIR_REMAINDER] = {"'%'", IR_MOD},
    [GIR_LESS] = {"'<'", IR_LESS},
    [GIR_LESS_OR_EQUAL] = {"'<='", IR_LESS_EQUAL},
    [GIR_GREATER] = {"'>'", IR_GREATER},
    [GIR_GREATER_OR_EQUAL] = {"'>='", IR_GREATER_EQUAL},
    [GIR_EQUAL] = {"'=='", IR_EQUAL},
    [GIR_UNEQUAL] = {"'!='", IR_NOT_EQUAL},
    [GIR_AND] = {"'and'", IR_LOGICAL_AND},
    [GIR_OR] = {"'or'", IR_LOGICAL_OR},
};

/* Takes the sign of the divisor, so that (i - 1) % n wraps round. */
static double floored_remainder(double x, double y)
{
    double rest = fmod(x, y);
    return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

static double compute(enum gir_infix infix, double x, double y)
{
    switch (infix) {
    case GIR_ADD:
        return x + y;
    case GIR_SUBTRACT:
        return x - y;
    case GIR_MULTIPLY:
        return x * y;
    case GIR_DIVIDE:
        return x / y;
    case GIR_REMAINDER:
        return floored_remainder(x, y);
    case GIR_LESS:
        return x < y;
    case GIR_LESS_OR_EQUAL:
        return x <= y;
    case GIR_GREATER:
        return x > y;
    case GIR_GREATER_OR_EQUAL:
        return x >= y;
    case GIR_EQUAL:
        return x == y;
    case GIR_UNEQUAL:
        return x != y;
    case GIR_AND:
        return x != 0 && y != 0;
    case GIR_OR:
        break;
    }
    return x != 0 || y != 0;
}

struct gir_value gir_apply_to_numbers(struct gir_elaborator *e, const struct gir_node *node,
                                      enum gir_infix infix, double x, double y)
{
    if ((infix == GIR_DIVIDE || infix == GIR_REMAINDER) && y == 0)
        return gir_error(e, node, "division by zero");
    double result = compute(infix, x, y);
    if (isnan(result))
        return gir_error(e, node, "%s has no real result for %g and %g", infixes[infix].spelling, x,
                         y);
    return gir_number(result);
}

/* The items of a joined list, with room after them. Lists share them, each seeing its own count. */
struct shelf {
    const void *key; /* The address of the items. */
    size_t count, capacity;
    struct gir_value items[];
};

/* The longest list on a shelf grows in place, so that a loop that appends takes linear time. */
static struct gir_value join_lists(struct gir_elaborator *e, const struct gir_node *step,
                                   struct gir_value x, struct gir_value y)
{
    const void *key = x.items;
    struct shelf *shelf = ir_map_find(&e->shelves, (const void *)&key, sizeof key);
    size_t count = (size_t)x.count + y.count;
    bool appends = shelf && shelf->count == x.count;
    if (!appends || count > shelf->capacity) {
        size_t capacity = count + (appends && y.count < x.count ? count / 2 : 0);
        shelf = gir_allocate(e, step, sizeof *shelf + capacity * sizeof *shelf->items);
        if (!shelf)
            return GIR_ERROR;
        shelf->key = shelf->items;
        shelf->capacity = capacity;
        for (; shelf->count < x.count; shelf->count++)
            shelf->items[shelf->count] = x.items[shelf->count];
        struct ir_map_entry *entry =
            count > SHORT_LIST ? ir_map_insert(&e->shelves, (const void *)&shelf->key, sizeof key)
                               : NULL;
        if (entry)
            entry->value = shelf;
    }
    for (uint32_t i = 0; i < y.count; i++)
        shelf->items[shelf->count++] = y.items[i];
    return (struct gir_value){GIR_IS_LIST, .count = (uint32_t)count, .items = shelf->items};
}

static bool is_operand(struct gir_value value)
{
    return value.kind == GIR_IS_TENSOR || value.kind == GIR_IS_NUMBER;
}

static struct gir_value apply(struct gir_elaborator *e, const struct gir_node *step,
                              struct gir_argument left, struct gir_argument right)
{
    enum gir_infix infix = step->infix;
    struct gir_value x = left.value, y = right.value;
    if (x.kind == GIR_IS_ERROR || y.kind == GIR_IS_ERROR)
        return GIR_ERROR;
    if (x.kind == GIR_IS_NUMBER && y.kind == GIR_IS_NUMBER)
        return gir_apply_to_numbers(e, step, infix, x.number, y.number);
    if (is_operand(x) && is_operand(y))
        return gir_apply_op(e, step, infixes[infix].opcode, (struct gir_argument[]){left, right}, 2,
                            NULL);
    if (x.kind == GIR_IS_LIST && y.kind == GIR_IS_LIST && infix == GIR_ADD)
        return join_lists(e, step, x, y);
    if (x.kind == y.kind && (infix == GIR_EQUAL || infix == GIR_UNEQUAL)) {
        if (x.kind == GIR_IS_STRING)
            return gir_number(compute(infix, strcmp(x.string, y.string) != 0, 0));
        if (x.kind == GIR_IS_DTYPE)
            return gir_number(compute(infix, x.dtype, y.dtype));
    }
    return gir_error(e, step, "%s cannot take %s and %s", infixes[infix].spelling,
                     gir_describe(x).text, gir_describe(y).text);
}

struct gir_value gir_evaluate_chain(struct gir_elaborator *e, const struct gir_node *chain)
{
    struct gir_argument left = gir_evaluate_argument(e, chain->first);
    gir_for_each (step, chain->first->next) {
        if (!gir_take_steps(e, step, 1))
            return GIR_ERROR;
        bool logical =
            (step->infix == GIR_AND || step->infix == GIR_OR) && left.value.kind != GIR_IS_TENSOR;
        if (logical && !gir_expect(e, left, GIR_IS_NUMBER, infixes[step->infix].spelling))
            left.value = GIR_ERROR;
        else if (logical && (left.value.number != 0) == (step->infix == GIR_OR))
            left.value = gir_number(step->infix == GIR_OR);
        else
            left.value = apply(e, step, left, gir_evaluate_argument(e, step->first));
    }
    return left.value;
}
