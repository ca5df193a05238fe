#include "ir/mil/tree.h"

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
