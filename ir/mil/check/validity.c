/* Whether a statement is MIL at all: its names, its parameters and its literals. The type rules
 * of ops are the importer's. */
#include "ir/mil/check/checker.h"
#include "ir/support/suggest.h"

#include <inttypes.h>

#define LAST_KNOWN_OPSET 18

/* Ops of other frameworks that turn up in generated MIL, and what MIL has instead. */
static const struct {
    const char *name, *instead;
} false_friends[] = {
    {"div", "real_div"},
    {"embedding", "gather"},
    {"mean", "reduce_mean"},
    {"neg", "mul by -1"},
    {"permute", "transpose"},
    {"reciprocal", "inverse"},
    {"slice", "slice_by_size"},
    {"sum", "reduce_sum"},
    {"swish", "silu"},
    {"unsqueeze", "expand_dims"},
    {"where", "select"},
    {"log_softmax", "sub and reduce_log_sum_exp"},
    {"rms_norm", "mul, reduce_mean and rsqrt"},
};

void mil_check_definition(struct mil_checker *c, const struct mil_var *var)
{
    if (var->redefines)
        mil_breach(c, IR_RULE_SSA, "'%s' is defined twice", var->name);
}

void mil_check_use(struct mil_checker *c, const struct mil_var *var)
{
    if (var->type)
        return;
    if (strcmp(var->name, "true") == 0 || strcmp(var->name, "false") == 0)
        mil_breach(c, IR_RULE_SSA, "'%s' is not defined; a value has its type, as in bool(%s)",
                   var->name, var->name);
    else
        mil_breach(c, IR_RULE_SSA, "'%s' is not defined at this point", var->name);
}

static void check_literal(struct mil_checker *c, const struct mil_value *value)
{
    int64_t count = mil_type_count(value->type);
    if ((value->kind == MIL_NUMBERS || value->kind == MIL_STRINGS) && count >= 0 &&
        count != (int64_t)value->count)
        mil_breach(c, IR_RULE_TYPES, "%s has %" PRId64 " elements, but %zu are given",
                   mil_spell_type(value->type).text, count, value->count);
}

static void check_const(struct mil_checker *c)
{
    const struct mil_var *var = c->statement->results;
    if (c->statement->result_count != 1 || !var->value) {
        mil_breach(c, IR_RULE_SIGNATURE, "'const' needs one result, and an attribute 'val'");
        return;
    }
    check_literal(c, var->value);
    if (!mil_type_equal(var->type, var->value->type))
        mil_breach(c, IR_RULE_TYPES, "'%s' is declared %s, but its value is %s", var->name,
                   mil_spell_type(var->type).text, mil_spell_type(var->value->type).text);
}

static void check_unknown_op(struct mil_checker *c, int opset)
{
    const char *name = c->statement->op_name;
    if (opset > LAST_KNOWN_OPSET) {
        mil_breach(c, IR_RULE_UNTESTED_OP, "'%s' is newer than any op that anec knows", name);
        return;
    }
    for (size_t i = 0; i < IR_COUNT_OF(false_friends); i++) {
        if (strcmp(name, false_friends[i].name) == 0) {
            mil_breach(c, IR_RULE_SIGNATURE, "MIL has no op '%s'; use %s", name,
                       false_friends[i].instead);
            return;
        }
    }
    struct ir_suggestion suggestion = {.typed = name};
    for (int opcode = MIL_UNKNOWN_OP + 1; opcode < MIL_OPCODE_COUNT; opcode++)
        ir_suggest(&suggestion, mil_op_table[opcode].name);
    if (suggestion.best)
        mil_breach(c, IR_RULE_SIGNATURE, "unknown op '%s'; did you mean '%s'?", name,
                   suggestion.best);
    else
        mil_breach(c, IR_RULE_SIGNATURE, "unknown op '%s'", name);
}

static void check_given_parameters(struct mil_checker *c, int opset)
{
    const struct mil_statement *statement = c->statement;
    for (uint32_t i = 0; i < statement->arg_count; i++) {
        const char *name = statement->args[i].name;
        struct mil_parameter parameter;
        if (!name)
            continue;
        if (!mil_find_parameter(statement->opcode, name, &parameter))
            mil_breach(c, IR_RULE_SIGNATURE, "'%s' has no parameter '%s'", statement->op_name,
                       name);
        else if (opset && opset < parameter.first_opset)
            mil_breach(c, IR_RULE_SIGNATURE, "'%s' has no parameter '%s' before ios%d",
                       statement->op_name, name, parameter.first_opset);
        else if (mil_find_arg(statement, name, NULL) != &statement->args[i])
            mil_breach(c, IR_RULE_SIGNATURE, "'%s' is given '%s' twice", statement->op_name, name);
    }
}

static void check_absent_parameters(struct mil_checker *c, int opset)
{
    const struct mil_statement *statement = c->statement;
    const char *cursor = mil_op_table[statement->opcode].parameters;
    struct ir_text defaults = {0};
    for (struct mil_parameter parameter; mil_next_parameter(&cursor, &parameter);) {
        if (parameter.optional || opset < parameter.first_opset ||
            mil_operand(statement, parameter.name))
            continue;
        if (parameter.has_default)
            ir_text_printf(&defaults, "%s'%s'", defaults.length ? ", " : "", parameter.name);
        else
            mil_breach(c, IR_RULE_SIGNATURE, "'%s' needs its parameter '%s'", statement->op_name,
                       parameter.name);
    }
    if (defaults.length)
        mil_breach(c, IR_RULE_MISSING_PARAMETER, "'%s' leaves out %s", statement->op_name,
                   ir_text_string(&defaults));
    ir_text_fini(&defaults);
}

static void check_signature(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    const struct mil_op_info *info = &mil_op_table[statement->opcode];
    int opset = mil_opset_number(c->function);
    if (statement->opcode == MIL_UNKNOWN_OP)
        check_unknown_op(c, opset);
    if (opset && opset < info->first_opset)
        mil_breach(c, IR_RULE_SIGNATURE, "'%s' needs ios%d, but the function is %s", info->name,
                   info->first_opset, c->function->opset);
    if (!info->parameters)
        return;
    check_given_parameters(c, opset);
    check_absent_parameters(c, opset);

    const struct mil_var *weight =
        statement->opcode == MIL_LINEAR ? mil_operand(statement, "weight") : NULL;
    if (weight && weight->type && !weight->value && !c->is_static[weight->id])
        mil_breach(c, IR_RULE_SIGNATURE, "the weight of 'linear' must be a constant; use matmul");
}

void mil_check_validity(struct mil_checker *c)
{
    const struct mil_statement *statement = c->statement;
    for (uint32_t i = 0; i < statement->arg_count + statement->attr_count; i++) {
        const struct mil_var *var = statement->args[i].var;
        if (var->name)
            mil_check_use(c, var);
        else
            check_literal(c, var->value);
    }
    for (uint32_t i = 0; i < statement->result_count; i++)
        mil_check_definition(c, &statement->results[i]);
    if (statement->opcode == MIL_CONST)
        check_const(c);
    check_signature(c);
}
