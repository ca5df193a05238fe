/* MIL's types: how they are spelt, and what they are in the IR. */
#include "ir/mil/tree.h"

#include <stdio.h>

const struct mil_scalar_info mil_scalar_table[MIL_SCALAR_COUNT] = {
    [MIL_FP16] = {"fp16", MIL_FLOATING, 16, 1},
    [MIL_FP32] = {"fp32", MIL_FLOATING, 32, 2},
    [MIL_FP64] = {"fp64", MIL_FLOATING, 64, 0},
    [MIL_BF16] = {"bf16", MIL_FLOATING, 16, 5},
    [MIL_FP8E4M3FN] = {"fp8e4m3fn", MIL_FLOATING, 8, 16},
    [MIL_FP8E5M2] = {"fp8e5m2", MIL_FLOATING, 8, 17},
    [MIL_INT4] = {"int4", MIL_SIGNED, 4, 8},
    [MIL_INT8] = {"int8", MIL_SIGNED, 8, 4},
    [MIL_INT16] = {"int16", MIL_SIGNED, 16, 6},
    [MIL_INT32] = {"int32", MIL_SIGNED, 32, 14},
    [MIL_INT64] = {"int64", MIL_SIGNED, 64, 0},
    [MIL_UINT1] = {"uint1", MIL_UNSIGNED, 1, 9},
    [MIL_UINT2] = {"uint2", MIL_UNSIGNED, 2, 10},
    [MIL_UINT3] = {"uint3", MIL_UNSIGNED, 3, 12},
    [MIL_UINT4] = {"uint4", MIL_UNSIGNED, 4, 11},
    [MIL_UINT6] = {"uint6", MIL_UNSIGNED, 6, 13},
    [MIL_UINT8] = {"uint8", MIL_UNSIGNED, 8, 3},
    [MIL_UINT16] = {"uint16", MIL_UNSIGNED, 16, 7},
    [MIL_UINT32] = {"uint32", MIL_UNSIGNED, 32, 15},
    [MIL_UINT64] = {"uint64", MIL_UNSIGNED, 64, 0},
    [MIL_BOOL] = {"bool", MIL_OTHER, 8, 0},
    [MIL_STRING] = {"string", MIL_OTHER, 0, 0},
};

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
        ir_text_puts(out, mil_scalar_table[type->scalar].name);
    } else if (type->kind == MIL_TENSOR) {
        ir_text_puts(out, "tensor<");
        ir_text_puts(out, mil_scalar_table[type->scalar].name);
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

bool mil_scalar_from_name(const char *name, size_t length, enum mil_scalar *out_scalar)
{
    for (enum mil_scalar scalar = 0; scalar < MIL_SCALAR_COUNT; scalar++) {
        const char *candidate = mil_scalar_table[scalar].name;
        if (candidate[0] == name[0] && strncmp(candidate, name, length) == 0 &&
            !candidate[length]) {
            *out_scalar = scalar;
            return true;
        }
    }
    return false;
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

enum mil_scalar mil_scalar_of(enum ir_dtype dtype)
{
    static const enum mil_scalar scalars[] = {
        [IR_F16] = MIL_FP16, [IR_F32] = MIL_FP32, [IR_I32] = MIL_INT32, [IR_BOOL] = MIL_BOOL};
    return scalars[dtype];
}

static bool mil_scalar_to_ir(enum mil_scalar scalar, enum ir_dtype *out_dtype)
{
    if (scalar == MIL_FP16 || scalar == MIL_FP32)
        *out_dtype = scalar == MIL_FP16 ? IR_F16 : IR_F32;
    else if (mil_scalar_table[scalar].kind == MIL_FLOATING || scalar == MIL_STRING)
        return false;
    else
        *out_dtype = scalar == MIL_BOOL ? IR_BOOL : IR_I32;
    return true;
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
