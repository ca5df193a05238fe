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

/* The items of joined lists, with room at either end. Lists share them, each seeing its own run. */
struct shelf {
    size_t start, end, capacity; /* The run of the longest list. */
    struct gir_value items[];
};

/* The shelf on which this list is the longest, or NULL. */
static struct shelf *shelf_of(const struct gir_elaborator *e, struct gir_value list)
{
    uintptr_t address = (uintptr_t)list.items;
    struct shelf *shelf = ir_map_find(&e->shelves, &address, sizeof address);
    return shelf && shelf->end - shelf->start == list.count ? shelf : NULL;
}

static struct gir_value longest_on(struct gir_elaborator *e, const struct gir_node *step,
                                   struct shelf *shelf)
{
    struct gir_value list = {GIR_IS_LIST, .count = (uint32_t)(shelf->end - shelf->start),
                             .items = shelf->items + shelf->start};
    if (list.count <= SHORT_LIST || shelf_of(e, list))
        return list;
    uintptr_t *address = gir_allocate(e, step, sizeof *address);
    if (!address)
        return GIR_ERROR;
    *address = (uintptr_t)list.items;
    struct ir_map_entry *entry = ir_map_insert(&e->shelves, address, sizeof *address);
    if (entry) /* Without one, the list is only copied again. */
        entry->value = shelf;
    return list;
}

/* The longest list on a shelf grows in place, so a loop that adds to either end takes linear time.
 */
static struct gir_value join_lists(struct gir_elaborator *e, const struct gir_node *step,
                                   struct gir_value x, struct gir_value y)
{
    bool appends = x.count >= y.count;
    struct gir_value longer = appends ? x : y, shorter = appends ? y : x;
    struct shelf *shelf = shelf_of(e, longer);
    if (!shelf || shorter.count > (appends ? shelf->capacity - shelf->end : shelf->start)) {
        size_t count = (size_t)x.count + y.count;
        size_t room = shelf && shorter.count < longer.count ? count / 2 : 0;
        shelf = gir_allocate(e, step, sizeof *shelf + (count + room) * sizeof *shelf->items);
        if (!shelf)
            return GIR_ERROR;
        shelf->capacity = count + room;
        shelf->start = shelf->end = room / 2 + (appends ? 0 : x.count);
        for (uint32_t i = 0; i < longer.count; i++)
            shelf->items[shelf->end++] = longer.items[i];
    }
    for (uint32_t i = 0; i < shorter.count; i++) {
        if (appends)
            shelf->items[shelf->end++] = y.items[i];
        else
            shelf->items[--shelf->start] = x.items[x.count - 1 - i];
    }
    return longest_on(e, step, shelf);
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
