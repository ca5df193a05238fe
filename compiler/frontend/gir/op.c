/* Calls of ops. The op table says which operands and attributes each one takes. */
#include "compiler/frontend/gir/call.h"

#include <math.h>

/* The ops that also work on compile-time numbers. */
static const struct {
    enum ir_opcode opcode;
    enum gir_infix infix;
    double (*unary)(double);
    double (*binary)(double, double);
} on_numbers[] = {
    {IR_ADD, .infix = GIR_ADD},    {IR_SUB, .infix = GIR_SUBTRACT}, {IR_MUL, .infix = GIR_MULTIPLY},
    {IR_DIV, .infix = GIR_DIVIDE}, {IR_POW, .binary = pow},         {IR_MAXIMUM, .binary = fmax},
    {IR_MINIMUM, .binary = fmin},  {IR_ABS, .unary = fabs},         {IR_SQRT, .unary = sqrt},
    {IR_EXP, .unary = exp},        {IR_LOG, .unary = log},          {IR_TANH, .unary = tanh},
    {IR_SIN, .unary = sin},        {IR_COS, .unary = cos},
};

static struct gir_value apply_to_numbers(struct gir_elaborator *e, const struct gir_node *node,
                                         enum ir_opcode opcode, double x, double y)
{
    const char *name = ir_op_table[opcode].name;
    for (size_t i = 0; i < IR_COUNT_OF(on_numbers); i++) {
        if (on_numbers[i].opcode != opcode)
            continue;
        if (!on_numbers[i].unary && !on_numbers[i].binary)
            return gir_apply_to_numbers(e, node, on_numbers[i].infix, x, y);
        double result = on_numbers[i].unary ? on_numbers[i].unary(x) : on_numbers[i].binary(x, y);
        if (isnan(result))
            return gir_error(e, node, "'%s' has no real result for %g", name, x);
        return gir_number(result);
    }
    return gir_error(e, node, "'%s' needs a tensor, and has only numbers; make one with 'const'",
                     name);
}

/* The type of a number among these operands, of which `tensor` is the last that is one. */
static enum ir_dtype scalar_dtype(enum ir_opcode opcode, size_t index, const struct ir_op *tensor,
                                  bool tensor_is_first)
{
    if ((opcode == IR_GATHER || opcode == IR_SCATTER_ADD) && index == 1)
        return IR_I32;
    if (opcode == IR_SELECT && index == 0)
        return IR_BOOL;
    if (opcode != IR_SELECT || !tensor_is_first)
        return tensor->type->dtype;
    /* select(x > 0, 1, -1) has the type of x. */
    const struct ir_op *compared = tensor->operand_count == 2 ? ir_operand(tensor, 0) : NULL;
    return compared && ir_dtype_is_float(compared->type->dtype) ? compared->type->dtype : IR_F16;
}

static bool check_operand(struct gir_elaborator *e, enum ir_opcode opcode,
                          struct gir_argument given)
{
    enum gir_value_kind kind = given.value.kind;
    if (kind == GIR_IS_TENSOR || kind == GIR_IS_NUMBER)
        return true;
    if (kind != GIR_IS_ERROR)
        gir_error(e, given.node, "expected a tensor for '%s', found %s%s", ir_op_table[opcode].name,
                  gir_describe(given.value).text,
                  kind == GIR_IS_LIST ? "; const(list, type) makes a tensor of it" : "");
    return false;
}

struct gir_value gir_apply_op(struct gir_elaborator *e, const struct gir_node *node,
                              enum ir_opcode opcode, const struct gir_argument *operands,
                              size_t count, const union ir_attrs *attrs)
{
    const struct gir_argument *tensor = NULL;
    for (size_t i = 0; i < count; i++) {
        if (!check_operand(e, opcode, operands[i]))
            return GIR_ERROR;
        if (operands[i].value.kind == GIR_IS_TENSOR)
            tensor = &operands[i];
    }
    if (count && !tensor)
        return apply_to_numbers(e, node, opcode, operands[0].value.number,
                                operands[count - 1].value.number);

    e->operands.count = 0;
    for (size_t i = 0; i < count; i++) {
        struct gir_value value = operands[i].value;
        if (value.kind == GIR_IS_NUMBER)
            value = gir_emit_scalar(
                e, operands[i], scalar_dtype(opcode, i, tensor->value.tensor, tensor == operands));
        if (value.kind == GIR_IS_ERROR ||
            !(ir_vec_push(&e->operands, value.tensor) || gir_out_of_memory(&e->unit->reporter)))
            return GIR_ERROR;
    }
    return gir_emit(e, node, opcode, e->operands.items, (int)count, attrs);
}

/* An op's arguments, sorted into operands and attributes. */
struct op_call {
    const struct gir_call *call;
    const struct ir_op_info *info;
    struct gir_argument operands[GIR_MAX_SLOTS];
    union ir_attrs *attrs;
    unsigned given_fields;
};

static bool take_named(struct gir_elaborator *e, struct op_call *op, struct gir_argument named)
{
    const char *name = named.node->symbol->name;
    const struct ir_attr_set *set = op->info->attrs;
    for (int i = 0; i < set->count; i++) {
        if (strcmp(name, set->fields[i].name) != 0)
            continue;
        struct gir_argument slot = {.node = op->given_fields >> i & 1 ? named.node : NULL};
        op->given_fields |= 1U << i;
        return gir_fill_slot(e, &slot, named) &&
               gir_set_attribute(e, slot, &set->fields[i], op->attrs);
    }
    const char *operand_names =
        op->info->max_operands == IR_ANY_COUNT ? "" : op->info->operand_names;
    int index = gir_find_word(operand_names, name);
    if (index >= 0)
        return gir_fill_slot(e, &op->operands[index], named);
    gir_report_unknown_argument(e, op->call, named.node, operand_names, set);
    return false;
}

static bool check_operand_count(struct gir_elaborator *e, const struct op_call *op, size_t found)
{
    int fewest = op->info->min_operands, most = op->info->max_operands;
    if (found >= (size_t)fewest && found <= (size_t)most)
        return true;
    struct ir_text message = {0};
    ir_text_printf(&message, "'%s' takes %s%d", op->call->name,
                   most == IR_ANY_COUNT ? "at least " : "", fewest);
    if (most != fewest && most != IR_ANY_COUNT)
        ir_text_printf(&message, " to %d", most);
    ir_text_printf(&message, " operand%s, found %zu",
                   (most == IR_ANY_COUNT ? fewest : most) == 1 ? "" : "s", found);
    if (found > (size_t)most && op->info->attrs->count)
        ir_text_printf(&message, "; attributes go by name, as in %s=...",
                       op->info->attrs->fields[0].name);
    gir_error(e, op->call->node, "%s", ir_text_string(&message));
    ir_text_fini(&message);
    return false;
}

static bool sort_arguments(struct gir_elaborator *e, struct op_call *op)
{
    const struct gir_call *call = op->call;
    if (call->positional_count > (size_t)op->info->max_operands)
        return check_operand_count(e, op, call->positional_count);
    bool ok = true;
    for (size_t i = 0; i < call->count; i++) {
        if (i >= call->positional_count)
            ok &= take_named(e, op, call->arguments[i]);
        else if (i < GIR_MAX_SLOTS)
            op->operands[i] = call->arguments[i];
    }
    const struct ir_attr_set *set = op->info->attrs;
    for (int i = 0; ok && i < set->count; i++) {
        if (set->fields[i].required && !(op->given_fields >> i & 1)) {
            gir_error(e, call->node, "'%s' needs the attribute '%s'", call->name,
                      set->fields[i].name);
            ok = false;
        }
    }
    return ok;
}

/* Any number of operands, among which a list stands for its items. */
static struct gir_value apply_to_many(struct gir_elaborator *e, const struct op_call *op,
                                      enum ir_opcode opcode)
{
    size_t first = e->arguments.count, given = first - op->call->count;
    for (size_t i = 0; i < op->call->positional_count; i++) {
        struct gir_argument argument = e->arguments.items[given + i];
        bool list = argument.value.kind == GIR_IS_LIST;
        for (uint32_t j = 0; j < (list ? argument.value.count : 1); j++) {
            struct gir_value value = list ? argument.value.items[j] : argument.value;
            if (!gir_push_argument(e, (struct gir_argument){value, argument.node}))
                return GIR_ERROR;
        }
    }
    size_t count = e->arguments.count - first;
    if (!check_operand_count(e, op, count))
        return GIR_ERROR;
    return gir_apply_op(e, op->call->node, opcode, &e->arguments.items[first], count, op->attrs);
}

/* Operands can be left out only from the right, so a bias with no gain gets a gain of ones. */
static void supply_gain(struct gir_elaborator *e, struct gir_argument *gain,
                        struct gir_argument bias)
{
    *gain = bias;
    if (bias.value.kind == GIR_IS_TENSOR)
        gain->value = gir_make_constant(
            e, bias.node, (struct gir_argument){gir_number(1), bias.node}, bias.value.tensor->type);
}

struct gir_value gir_call_op(struct gir_elaborator *e, const struct gir_call *call,
                             enum ir_opcode opcode)
{
    union ir_attrs attrs; /* Large, and most ops have none. */
    struct op_call op = {call, &ir_op_table[opcode], .attrs = &attrs};
    if (op.info->attrs->count)
        attrs = op.info->attrs->defaults;
    if (!sort_arguments(e, &op))
        return GIR_ERROR;
    if (op.info->max_operands == IR_ANY_COUNT)
        return apply_to_many(e, &op, opcode);
    if (opcode == IR_LAYER_NORM && !op.operands[1].node && op.operands[2].node)
        supply_gain(e, &op.operands[1], op.operands[2]);

    size_t count = GIR_MAX_SLOTS;
    while (count && !op.operands[count - 1].node)
        count--;
    for (size_t i = 0; i < count; i++)
        if (!op.operands[i].node)
            return gir_report_missing(e, call, op.info->operand_names, (int)i);
    if (!check_operand_count(e, &op, count))
        return GIR_ERROR;
    return gir_apply_op(e, call->node, opcode, op.operands, count, op.attrs);
}
