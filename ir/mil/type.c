/* MIL's types: how they are spelt, and what they are in the IR. */
#include "ir/mil/tree.h"

#include <stdio.h>

const char *const mil_type_kind_names[MIL_TYPE_KIND_COUNT] = {"tensor", "state", "list", "dict",
                                                              "tuple"};

static void print_dims(struct ir_text *out, const struct mil_type *type)
{
    for (int i = 0; i < type->rank; i++) {
        if (i > 0)
            ir_text_puts(out, ", ");
        if (type->dims[i] == MIL_UNKNOWN_DIM)
            ir_text_putc(out, '?');
        else
            ir_text_int(out, type->dims[i]);
    }
}

void mil_print_type(struct ir_text *out, const struct mil_type *type, bool bare_scalars)
{
    if (type->kind == MIL_TENSOR && type->rank == 0 && bare_scalars) {
        ir_text_puts(out, ir_encodings[type->scalar].mil_name);
    } else if (type->kind == MIL_TENSOR) {
        ir_text_puts(out, "tensor<");
        ir_text_puts(out, ir_encodings[type->scalar].mil_name);
        ir_text_puts(out, ", [");
        print_dims(out, type);
        ir_text_puts(out, "]>");
    } else {
        ir_text_puts(out, mil_type_kind_names[type->kind]);
        for (int i = 0; i < type->member_count; i++) {
            ir_text_puts(out, i > 0 ? ", " : "<");
            mil_print_type(out, type->members[i], bare_scalars);
        }
        if (type->rank > 0)
            ir_text_puts(out, ", ");
        print_dims(out, type);
        ir_text_putc(out, '>');
    }
}

struct ir_spelling mil_spell_type(const struct mil_type *type)
{
    struct ir_text text = {0};
    struct ir_spelling spelling;
    mil_print_type(&text, type, true);
    snprintf(spelling.text, sizeof spelling.text, "%s", ir_text_string(&text));
    ir_text_fini(&text);
    return spelling;
}

bool mil_scalar_from_name(const char *name, size_t length, enum ir_storage *out_scalar)
{
    *out_scalar = ir_storage_from_mil(name, length);
    return *out_scalar != IR_STORE_UNKNOWN;
}

bool mil_type_is_flexible(const struct mil_type *type)
{
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i] == MIL_UNKNOWN_DIM)
            return true;
    }
    return false;
}

int64_t mil_type_count(const struct mil_type *type)
{
    int64_t count = type->kind == MIL_TENSOR ? 1 : -1;
    for (int i = 0; i < type->rank && count >= 0; i++) {
        if (type->dims[i] < 0 || __builtin_mul_overflow(count, type->dims[i], &count) ||
            count > IR_MAX_ELEMENTS)
            return -1;
    }
    return count;
}

bool mil_type_equal(const struct mil_type *a, const struct mil_type *b)
{
    if (a->kind != b->kind || a->scalar != b->scalar || a->rank != b->rank ||
        a->member_count != b->member_count)
        return false;
    for (int i = 0; i < a->rank; i++) {
        if (a->dims[i] != b->dims[i])
            return false;
    }
    for (int i = 0; i < a->member_count; i++) {
        if (!mil_type_equal(a->members[i], b->members[i]))
            return false;
    }
    return true;
}

static bool mil_scalar_to_ir(enum ir_storage scalar, enum ir_dtype *out_dtype)
{
    *out_dtype = ir_storage_dtype(scalar);
    return ir_storage_is_float(scalar) ? scalar == ir_storage_of(*out_dtype)
                                       : ir_encodings[scalar].kind != IR_NUMBER_OTHER;
}

bool mil_type_to_ir(const struct mil_type *type, struct ir_type *out_type, struct ir_error *err)
{
    *out_type = (struct ir_type){.rank = type->rank};
    if (type->kind != MIL_TENSOR || !mil_scalar_to_ir(type->scalar, &out_type->dtype))
        return ir_fail(err, "%s is not a tensor of fp16, fp32, integers or bool",
                       mil_spell_type(type).text);
    if (type->rank > IR_MAX_RANK)
        return ir_fail(err, "%s has more than %d axes", mil_spell_type(type).text, IR_MAX_RANK);
    for (int i = 0; i < type->rank; i++) {
        if (type->dims[i] == MIL_UNKNOWN_DIM)
            return ir_fail(err, "%s has a flexible shape", mil_spell_type(type).text);
        out_type->dims[i] = type->dims[i];
    }
    return ir_type_check(out_type, err);
}
