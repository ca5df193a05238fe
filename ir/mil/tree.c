#include "ir/mil/tree.h"

#include "ir/mil/text/print.h"
#include "ir/target/target.h"

#include <stdlib.h>

#define FROM_M1 IR_ALL_CHIPS
#define FROM_M2 (IR_ALL_CHIPS & ~IR_CHIPS_UP_TO(IR_CHIP_M1))
#define FROM_M3 (IR_ALL_CHIPS & ~IR_CHIPS_UP_TO(IR_CHIP_M2))
#define FROM_NONE 0
#define FROM_UNTESTED MIL_CHIPS_UNTESTED

const struct mil_op_info mil_op_table[MIL_OPCODE_COUNT] = {
    [MIL_UNKNOWN_OP] = {"", 0, IR_ALL_CHIPS, NULL},
#define MIL_OP(id, name, opset, chip, import, parameters) \
    [MIL_##id] = {name, opset, FROM_##chip, parameters},
#include "ir/mil/ops.def"
#undef MIL_OP
};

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

bool mil_next_parameter(const char **cursor, struct mil_parameter *out_parameter)
{
    const char *at = *cursor;
    if (!at || !*at)
        return false;
    size_t length = strcspn(at, " !?");
    *out_parameter =
        (struct mil_parameter){.has_default = at[length] == '!', .optional = at[length] == '?'};
    memcpy(out_parameter->name, at, length);
    for (at += length; *at && *at != ' '; at++) {
        if (*at == '@')
            out_parameter->first_opset = (int)strtol(at + 1, NULL, 10);
    }
    *cursor = *at ? at + 1 : at;
    return true;
}

bool mil_find_parameter(enum mil_opcode opcode, const char *name,
                        struct mil_parameter *out_parameter)
{
    const char *cursor = mil_op_table[opcode].parameters;
    while (mil_next_parameter(&cursor, out_parameter)) {
        if (strcmp(out_parameter->name, name) == 0)
            return true;
    }
    return false;
}

void mil_program_destroy(struct mil_program *program)
{
    if (program)
        ir_arena_fini(&program->arena);
    free(program);
}

struct mil_function *mil_find_function(const struct mil_program *program, const char *name)
{
    mil_for_each_function (function, program) {
        if (strcmp(function->name, name) == 0)
            return function;
    }
    return NULL;
}

int mil_opset_number(const struct mil_function *function)
{
    if (strncmp(function->opset, "ios", 3) != 0)
        return 0;
    char *end;
    long number = strtol(function->opset + 3, &end, 10);
    return *end == '\0' && number > 0 && number < 1000 ? (int)number : 0;
}

const struct mil_arg *mil_find_arg(const struct mil_statement *statement, const char *name,
                                   uint32_t *out_count)
{
    uint32_t total = statement->arg_count + statement->attr_count;
    for (uint32_t i = 0; i < total; i++) {
        const struct mil_arg *arg = &statement->args[i];
        if (!arg->name || arg->name[0] != name[0] || strcmp(arg->name, name) != 0)
            continue;
        if (out_count) {
            *out_count = 1;
            while (i + *out_count < total && !arg[*out_count].name)
                ++*out_count;
        }
        return arg;
    }
    if (out_count)
        *out_count = 0;
    return NULL;
}

const struct mil_var *mil_operand(const struct mil_statement *statement, const char *name)
{
    const struct mil_arg *arg = mil_find_arg(statement, name, NULL);
    return arg ? arg->var : NULL;
}

static const struct mil_value *inline_value(const struct mil_statement *statement, const char *name,
                                            enum mil_value_kind kind)
{
    const struct mil_var *var = mil_operand(statement, name);
    return var && var->value && var->value->kind == kind ? var->value : NULL;
}

const struct mil_value *mil_numbers(const struct mil_statement *statement, const char *name)
{
    return inline_value(statement, name, MIL_NUMBERS);
}

const char *mil_string(const struct mil_statement *statement, const char *name)
{
    const struct mil_value *value = inline_value(statement, name, MIL_STRINGS);
    return value && value->count == 1 ? value->strings[0] : NULL;
}

double mil_number(const struct mil_statement *statement, const char *name, double otherwise)
{
    const struct mil_value *value = mil_numbers(statement, name);
    return value && value->count > 0 ? value->numbers[0] : otherwise;
}

bool mil_is_constant(const struct mil_statement *statement)
{
    return statement->opcode == MIL_CONST ||
           (statement->op_name[0] == 'c' && strncmp(statement->op_name, "constexpr_", 10) == 0);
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
