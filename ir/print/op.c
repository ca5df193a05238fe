#include "ir/print/op.h"

#include "ir/print/spell.h"

static bool is_scalar_constant(const struct ir_op *op)
{
    return op->opcode == IR_CONST && op->type->rank == 0;
}

/* A number takes the type of the tensor beside it, so its partner must keep its name. */
bool ir_is_written_inline(const struct ir_op *user, int index)
{
    int last = user->operand_count - 1;
    if (!ir_opcode_is(user->opcode, IR_OP_ELEMENTWISE) || last < 1 || index < last - 1)
        return false;
    return is_scalar_constant(ir_operand(user, index)) &&
           !is_scalar_constant(ir_operand(user, index == last ? last - 1 : last));
}

void ir_print_attribute(const union ir_attrs *attrs, const struct ir_attr_info *field,
                        struct ir_text *out)
{
    const void *value = ir_attr_field(attrs, field);
    switch (field->kind) {
    case IR_ATTR_INT:
        ir_text_int(out, *(const int64_t *)value);
        break;
    case IR_ATTR_REAL:
        ir_text_real(out, *(const double *)value);
        break;
    case IR_ATTR_BOOL:
        ir_text_puts(out, *(const bool *)value ? "true" : "false");
        break;
    case IR_ATTR_INTS: {
        const struct ir_ints *list = value;
        ir_text_list(out, list->at, list->count);
        break;
    }
    case IR_ATTR_STRING:
        ir_text_quoted(out, *(const char *const *)value);
        break;
    case IR_ATTR_CHOICE:
        ir_text_quoted(out, field->choices[*(const int *)value]);
        break;
    case IR_ATTR_DTYPE:
        ir_text_puts(out, ir_dtype_name(*(const enum ir_dtype *)value));
        break;
    case IR_ATTR_TYPE:
    case IR_ATTR_DATA: /* Only sources have these. */
        break;
    }
}

static void print_elements(const struct ir_type *type, const char *data, struct ir_text *out)
{
    size_t element_bytes = ir_dtype_bytes(type->dtype);
    if (memcmp(data, data + element_bytes, ir_type_bytes(type) - element_bytes) == 0) {
        ir_text_element(out, type->dtype, data, 0);
        return;
    }
    for (int64_t i = 0, count = ir_type_count(type); i < count; i++) {
        ir_text_puts(out, i ? ", " : "[");
        ir_text_element(out, type->dtype, data, i);
    }
    ir_text_putc(out, ']');
}

static void print_source_arguments(const struct ir_op *op, struct ir_text *out)
{
    const union ir_attrs *attrs = op->attrs;
    if (op->opcode == IR_CONST)
        print_elements(op->type, attrs->constant.data, out);
    else
        ir_text_quoted(out, op->opcode == IR_INPUT ? attrs->input.name : attrs->weight.name);
    ir_text_puts(out, ", ");
    ir_text_type(out, op->type);
    if (op->opcode == IR_INPUT && attrs->input.state)
        ir_text_puts(out, ", state=true");
    if (op->opcode != IR_WEIGHT || attrs->weight.init == IR_INIT_NONE)
        return;
    if (attrs->weight.init == IR_INIT_NORMAL)
        ir_text_printf(out, ", init=normal(%s)", ir_spell_real(attrs->weight.deviation).text);
    else
        ir_text_puts(out, attrs->weight.init == IR_INIT_ONES ? ", init=ones" : ", init=zeros");
}

static void print_arguments(const struct ir_names *names, const struct ir_op *op,
                            struct ir_text *out)
{
    const char *separator = "";
    for (int i = 0; i < op->operand_count; i++, separator = ", ") {
        const struct ir_op *operand = ir_operand(op, i);
        ir_text_puts(out, separator);
        if (ir_is_written_inline(op, i))
            ir_text_element(out, operand->type->dtype, operand->attrs->constant.data, 0);
        else
            ir_text_puts(out, names->by_id[operand->id] ? names->by_id[operand->id] : "<erased>");
    }
    const struct ir_attr_set *set = ir_op_table[op->opcode].attrs;
    for (int i = 0; i < set->count; i++) {
        const struct ir_attr_info *field = &set->fields[i];
        if (!field->required && ir_attr_equal(op->attrs, &set->defaults, field))
            continue;
        ir_text_puts(out, separator);
        ir_text_puts(out, field->name);
        ir_text_putc(out, '=');
        ir_print_attribute(op->attrs, field, out);
        separator = ", ";
    }
}

void ir_print_call(const struct ir_names *names, const struct ir_op *op, struct ir_text *out)
{
    ir_text_puts(out, ir_op_table[op->opcode].name);
    ir_text_putc(out, '(');
    if (ir_opcode_is(op->opcode, IR_OP_SOURCE))
        print_source_arguments(op, out);
    else
        print_arguments(names, op, out);
    ir_text_putc(out, ')');
}
