/* Reads an argument into a field of an op's attributes, as the op table describes that field. */
#include "compiler/frontend/gir/call.h"

static bool set_choice(struct gir_elaborator *e, struct gir_argument given,
                       const struct ir_attr_info *field, int *out)
{
    for (int i = 0; given.value.kind == GIR_IS_STRING && field->choices[i]; i++) {
        if (strcmp(given.value.string, field->choices[i]) == 0) {
            *out = i;
            return true;
        }
    }
    struct ir_text choices = {0};
    for (int i = 0; field->choices[i]; i++)
        ir_text_printf(&choices, "%s\"%s\"", i ? " or " : "", field->choices[i]);
    if (given.value.kind != GIR_IS_ERROR)
        gir_error(e, given.node, "expected %s for '%s', found %s", ir_text_string(&choices),
                  field->name, gir_describe(given.value).text);
    ir_text_fini(&choices);
    return false;
}

bool gir_expect_bool(struct gir_elaborator *e, struct gir_argument given, const char *what,
                     bool *out)
{
    struct gir_value value = given.value;
    if (value.kind == GIR_IS_NUMBER && (value.number == 0 || value.number == 1)) {
        *out = value.number != 0;
        return true;
    }
    if (value.kind != GIR_IS_ERROR)
        gir_error(e, given.node, "expected true or false for %s, found %s", what,
                  gir_describe(value).text);
    return false;
}

bool gir_set_attribute(struct gir_elaborator *e, struct gir_argument given,
                       const struct ir_attr_info *field, union ir_attrs *attrs)
{
    char what[32] = "'";
    *stpncpy(what + 1, field->name, sizeof what - 3) = '\'';
    void *to = ir_attr_field(attrs, field);
    switch (field->kind) {
    case IR_ATTR_INT:
        return gir_expect_whole(e, given, what, to);
    case IR_ATTR_REAL:
        *(double *)to = given.value.number;
        return gir_expect(e, given, GIR_IS_NUMBER, what);
    case IR_ATTR_BOOL:
        return gir_expect_bool(e, given, what, to);
    case IR_ATTR_INTS:
        return gir_expect_ints(e, given, what, to);
    case IR_ATTR_STRING:
        *(const char **)to = given.value.string;
        return gir_expect(e, given, GIR_IS_STRING, what);
    case IR_ATTR_CHOICE:
        return set_choice(e, given, field, to);
    case IR_ATTR_DTYPE:
        *(enum ir_dtype *)to = given.value.dtype;
        return gir_expect(e, given, GIR_IS_DTYPE, what);
    case IR_ATTR_TYPE:
        return gir_expect_type(e, given, what, to);
    case IR_ATTR_DATA: /* Only `const` has data, and that is a builtin. */
        break;
    }
    return false;
}
