/* Prints the op table as the Markdown that docs/language.md holds. */
#include "ir/print/op.h"

#include <stdio.h>

static void append_operands(const struct ir_op_info *info, struct ir_text *out)
{
    const char *name = info->operand_names;
    for (int i = 0; *name; i++) {
        int length = (int)strcspn(name, " ");
        ir_text_printf(out, "%s%.*s%s", i ? ", " : "", length, name,
                       info->max_operands == IR_ANY_COUNT ? "..."
                       : i >= info->min_operands          ? "?"
                                                          : "");
        name += length + (name[length] == ' ');
    }
}

static void append_row(const struct ir_op_info *info, struct ir_text *out)
{
    ir_text_printf(out, "| `%s(", info->name);
    append_operands(info, out);
    for (int i = 0; i < info->attrs->count; i++) {
        const struct ir_attr_info *field = &info->attrs->fields[i];
        ir_text_printf(out, "%s%s=", i || info->max_operands ? ", " : "", field->name);
        if (!field->required)
            ir_print_attribute(&info->attrs->defaults, field, out);
    }
    ir_text_printf(out, ")` | %s%s |\n", info->summary,
                   info->traits & IR_OP_HOST_ONLY ? " Host only." : "");
}

int main(void)
{
    struct ir_text out = {0};
    for (int i = 0; i < ir_opcode_count; i++)
        if (i != IR_OUTPUT && !ir_opcode_is((enum ir_opcode)i, IR_OP_SOURCE))
            append_row(&ir_op_table[i], &out);
    fputs(ir_text_string(&out), stdout);
    bool failed = out.failed;
    ir_text_fini(&out);
    return failed;
}
