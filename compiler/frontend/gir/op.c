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

static bool is_named(enum ir_opcode opcode, size_t index, const char *name)
{
    return gir_find_word(ir_op_table[opcode].operand_names, name) == (int)index;
}

/* The type of a number among these operands, of which `last` is the last tensor. */
static enum ir_dtype scalar_dtype(enum ir_opcode opcode, size_t index,
                                  const struct gir_argument *operands,
                                  const struct gir_argument *last)
{
    const struct ir_op *tensor = last->value.tensor;
    if (!ir_opcode_is(opcode, IR_OP_ELEMENTWISE) && is_named(opcode, index, "ids"))
        return IR_I32;
    if (index == 2 && is_named(opcode, index, "updates") && operands[0].value.kind == GIR_IS_TENSOR)
        return operands[0].value.tensor->type->dtype;
    if (opcode == IR_SELECT && index == 0)
        return IR_BOOL;
    if (opcode != IR_SELECT || last != operands)
        return tensor->type->dtype;
    /* select(x > 0, 1, -1) has the type of x. */
    const struct ir_op *compared = tensor->operand_count == 2 ? ir_operand(tensor, 0) : NULL;
    return compared && ir_dtype_is_float(compared->type->dtype) ? compared->type->dtype : IR_F16;
}

/* Between two numbers, select gives f16 unless it compares floats, and that rounds an id. */
static void check_choice(struct gir_elaborator *e, struct gir_argument number,
                         const struct ir_op *scalar)
{
    double exact = number.value.number,
           stored = ir_load_element(scalar->type->dtype, scalar->attrs->constant.data, 0);
    if (exact > 0 && exact == floor(exact) && stored != exact && isfinite(stored) &&
        scalar->type->dtype == IR_F16)
        ir_report(e->builder.diags, IR_WARNING, gir_loc(e, number.node),
                  "this 'select' gives f16, in which %.0f becomes %.0f; for integers write "
                  "const(%.0f, i32[])",
                  exact, stored, exact);
}

/* As in PyTorch, a bool counts as 0 or 1 of the other operand's type in a sum or a product. */
static void promote_bool(struct gir_elaborator *e, const struct gir_node *node, struct ir_op **pair)
{
    for (int i = 0; i < 2; i++) {
        if (pair[i]->type->dtype != IR_BOOL || pair[1 - i]->type->dtype == IR_BOOL)
            continue;
        struct gir_value number = gir_emit(e, node, IR_CAST, &pair[i], 1,
                                           &(union ir_attrs){.cast = {pair[1 - i]->type->dtype}});
        pair[i] = number.kind == GIR_IS_TENSOR ? number.tensor : e->builder.graph->poison;
    }
}

static void check_mask(struct gir_elaborator *e, struct gir_argument mask)
{
    const struct ir_op *cast =
        mask.value.kind == GIR_IS_TENSOR ? ir_defined_by(mask.value.tensor, IR_CAST) : NULL;
    if (cast && ir_dtype_is_float(cast->type->dtype) && ir_operand(cast, 0)->type->dtype == IR_BOOL)
        ir_report(
            e->builder.diags, IR_WARNING, gir_loc(e, mask.node),
            "this mask adds 0 or 1 to the scores, and hides nothing; give 'sdpa' the bool itself");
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
            value = gir_emit_scalar(e, operands[i], scalar_dtype(opcode, i, operands, tensor));
        if (opcode == IR_SELECT && tensor == operands && i > 0 && value.kind == GIR_IS_TENSOR)
            check_choice(e, operands[i], value.tensor);
        if (value.kind == GIR_IS_ERROR ||
            !(ir_vec_push(&e->operands, value.tensor) || gir_out_of_memory(&e->unit->reporter)))
            return GIR_ERROR;
    }
    if (opcode == IR_ADD || opcode == IR_MUL || opcode == IR_DIV)
        promote_bool(e, node, e->operands.items);
    if (opcode == IR_SDPA && count > 3)
        check_mask(e, operands[3]);
    return gir_emit(e, node, opcode, e->operands.items, (int)count, attrs);
}

/* An op's arguments, sorted into operands and attributes. */
struct op_call {
    const struct gir_call *call;
    const struct ir_op_info *info;
    struct gir_argument operands[GIR_MAX_SLOTS];
    union ir_attrs *attrs;
    unsigned given_fields;
    struct gir_argument output_padding;
};

static bool was_given(const struct op_call *op, const char *name)
{
    for (size_t i = op->call->positional_count; i < op->call->count; i++)
        if (strcmp(op->call->arguments[i].node->symbol->name, name) == 0)
            return true;
    return false;
}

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
    if ((op->info == &ir_op_table[IR_CONV_TRANSPOSE] ||
         op->info == &ir_op_table[IR_CONV3D_TRANSPOSE]) &&
        strcmp(name, "output_padding") == 0)
        return gir_fill_slot(e, &op->output_padding, named);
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

static bool is_general_conv(const struct op_call *op, enum ir_opcode opcode, size_t count)
{
    bool flat = opcode == IR_CONV || opcode == IR_CONV_TRANSPOSE;
    if (!flat && !op->output_padding.node)
        return false;
    for (size_t i = 0; i < count; i++)
        if (op->operands[i].value.kind != GIR_IS_TENSOR)
            return false;
    int rank = op->operands[0].value.tensor->type->rank;
    return op->output_padding.node || rank == 3 || rank == 5;
}

/* A conv over one axis or three, or with output padding, which may take several ops. */
static struct gir_value emit_general_conv(struct gir_elaborator *e, const struct op_call *op,
                                          enum ir_opcode opcode)
{
    static const struct ir_ints usual;
    struct ir_conv_options options = {
        .transposed = opcode != IR_CONV,
        .strides = was_given(op, "strides") ? op->attrs->conv.strides : usual,
        .pad = was_given(op, "pad") ? op->attrs->conv.pad : usual,
        .dilations = was_given(op, "dilations") ? op->attrs->conv.dilations : usual,
        .groups = op->attrs->conv.groups,
    };
    if (op->output_padding.node &&
        !gir_expect_ints(e, op->output_padding, "'output_padding'", &options.output_padding))
        return GIR_ERROR;
    struct ir_builder *b = &e->builder;
    b->loc = gir_loc(e, op->call->node);
    if (!e->block && (!e->loose || e->loose->kind != IR_REGION_KERNEL)) {
        e->loose = gir_add_region(e, IR_REGION_KERNEL, NULL);
        if (!e->loose)
            return GIR_ERROR;
        e->loose->loose = true;
    }
    b->region = e->block ? e->block : e->loose;
    const struct gir_argument *operands = op->operands;
    struct ir_op *y = ir_conv(b, operands[0].value.tensor, operands[1].value.tensor,
                              operands[2].node ? operands[2].value.tensor : NULL, &options);
    return gir_check_graph(e, op->call->node) && y != b->graph->poison
               ? (struct gir_value){GIR_IS_TENSOR, .tensor = y}
               : GIR_ERROR;
}

struct gir_value gir_call_op(struct gir_elaborator *e, const struct gir_call *call,
                             enum ir_opcode opcode)
{
    /* Most calls are of an op that has no attributes, and give its operands in order. */
    const struct ir_op_info *info = &ir_op_table[opcode];
    if (!info->attrs->count && call->count == call->positional_count &&
        info->min_operands == info->max_operands && call->count == (size_t)info->max_operands)
        return gir_apply_op(e, call->node, opcode, call->arguments, call->count, NULL);

    union ir_attrs attrs;
    struct op_call op = {call, .attrs = &attrs};
    if (opcode == IR_PAD && was_given(&op, "mode"))
        opcode = IR_PAD_BORDER;
    else if (opcode == IR_SLICE && was_given(&op, "step"))
        opcode = IR_STRIDED_SLICE;
    op.info = &ir_op_table[opcode];
    if (op.info->attrs->count)
        attrs = op.info->attrs->defaults;
    if (!sort_arguments(e, &op))
        return GIR_ERROR;
    if (op.info->max_operands == IR_ANY_COUNT)
        return apply_to_many(e, &op, opcode);
    if (opcode == IR_SDPA && attrs.sdpa.scale == 0 && was_given(&op, "scale"))
        return gir_error(e, call->node,
                         "'sdpa' needs a scale that is not 0; leave it out for 1/sqrt(Dh)");
    int gain = op.info->max_operands > 2 ? gir_find_word(op.info->operand_names, "gain") : -1;
    if (gain > 0 && !op.operands[gain].node && op.operands[gain + 1].node)
        supply_gain(e, &op.operands[gain], op.operands[gain + 1]);

    size_t count = GIR_MAX_SLOTS;
    while (count && !op.operands[count - 1].node)
        count--;
    for (size_t i = 0; i < count; i++)
        if (!op.operands[i].node)
            return gir_report_missing(e, call, op.info->operand_names, (int)i);
    if (!check_operand_count(e, &op, count))
        return GIR_ERROR;
    if (is_general_conv(&op, opcode, count))
        return emit_general_conv(e, &op, opcode);
    return gir_apply_op(e, call->node, opcode, op.operands, count, op.attrs);
}
