/* What Core ML is reported not to load, although it is valid MIL. The ports' types are those of
 * coremltools' InterfaceValidators.cpp; the parameters that must be constants are those of its op
 * definitions; the rest is from apple/coremltools#1723 and #2701. */
#include "ir/mil/package.h"

#include <limits.h>
#include <stdlib.h>

enum { MAX_RANK = 5 };

static bool check_port(const struct mil_port *port, int opset, struct ir_diags *diags)
{
    const struct mil_type *type = mil_held_type(port->var->type);
    enum ir_storage scalar = type->scalar;
    bool is_state = port->var->type->kind == MIL_STATE;
    const char *fault = NULL;
    if (type->kind != MIL_TENSOR || type->rank < 1 || type->rank > MAX_RANK)
        fault = "an input or output of Core ML has from 1 to 5 axes";
    else if (is_state && scalar != IR_STORE_F16)
        fault = "Core ML keeps a state in fp16";
    else if (is_state && opset < 18)
        fault = "a state needs ios18";
    else if (scalar != IR_STORE_F16 && scalar != IR_STORE_F32 && scalar != IR_STORE_I32)
        fault = "an input or output of Core ML is fp16, fp32 or int32";
    else if (scalar == IR_STORE_F16 && opset < 16)
        fault = "an input or output of fp16 needs ios16";
    if (fault)
        ir_report(diags, IR_ERROR, port->loc, "'%s' is %s, but %s", port->var->name,
                  mil_spell_type(port->var->type).text, fault);
    return !fault;
}

static bool pads_early_axis(const struct mil_statement *statement)
{
    const char *mode = mil_string(statement, "mode");
    const struct mil_value *pad = mil_numbers(statement, "pad");
    bool found = false;
    for (size_t i = 0; mode && strcmp(mode, "constant") != 0 && pad && i + 4 < pad->count; i++)
        found |= pad->numbers[i] != 0;
    return found;
}

/* Parameters that may not depend on an input before some opset. */
static const struct {
    enum mil_opcode opcode;
    int until_opset;
    const char *names[5];
} fixed_parameters[] = {
    {MIL_CONV, 17, {"bias"}},
    {MIL_CONV_TRANSPOSE, 17, {"weight", "bias"}},
    {MIL_LINEAR, INT_MAX, {"weight", "bias"}},
    {MIL_PRELU, INT_MAX, {"alpha"}},
    {MIL_BATCH_NORM, INT_MAX, {"mean", "variance", "gamma", "beta"}},
    {MIL_INSTANCE_NORM, INT_MAX, {"gamma", "beta"}},
    {MIL_LAYER_NORM, INT_MAX, {"gamma", "beta"}},
    {MIL_LSTM, INT_MAX, {"weight_ih", "weight_hh", "bias", "peephole"}},
    {MIL_GRU, INT_MAX, {"weight_ih", "weight_hh", "bias", "input_bias"}},
    {MIL_RNN, INT_MAX, {"weight_ih", "weight_hh", "bias"}},
};

/* `varies` tells, by a variable's id, whether it depends on an input. */
static bool is_varying(const struct mil_var *var, const bool *varies)
{
    return var && !var->value && varies[var->id];
}

static bool is_dilated(const struct mil_statement *statement)
{
    const struct mil_value *dilations = mil_numbers(statement, "dilations");
    bool found = false;
    for (size_t i = 0; dilations && i < dilations->count; i++)
        found |= dilations->numbers[i] > 1;
    return found;
}

static bool check_parameters(const struct mil_statement *statement, int opset, const bool *varies,
                             struct ir_diags *diags)
{
    const char *name = NULL, *unless = "";
    if (statement->opcode == MIL_CONV && is_dilated(statement) &&
        is_varying(mil_operand(statement, "weight"), varies)) {
        name = "weight";
        unless = ", since it has dilations";
    }
    for (size_t i = 0; !name && i < IR_COUNT_OF(fixed_parameters); i++) {
        if (fixed_parameters[i].opcode != statement->opcode ||
            opset >= fixed_parameters[i].until_opset)
            continue;
        for (const char *const *at = fixed_parameters[i].names; !name && *at; at++)
            name = is_varying(mil_operand(statement, *at), varies) ? *at : NULL;
        unless = fixed_parameters[i].until_opset == INT_MAX ? "" : " before ios17";
    }
    if (name)
        ir_report(diags, IR_ERROR, statement->loc,
                  "the '%s' of this '%s' depends on an input, but Core ML needs a constant%s", name,
                  statement->op_name, unless);
    return !name;
}

static bool check_constants(const struct mil_function *function, struct ir_diags *diags)
{
    bool *varies = calloc((size_t)function->var_count + 1, sizeof *varies), ok = varies != NULL;
    if (!varies)
        ir_report(diags, IR_ERROR, function->loc, "out of memory");
    for (uint32_t i = 0; ok && i < function->body.input_count; i++)
        varies[function->body.inputs[i].var->id] = true;
    for (const struct mil_statement *s = function->body.first; ok && s; s = s->next) {
        bool any = false;
        for (uint32_t i = 0; i < s->arg_count; i++)
            any |= is_varying(s->args[i].var, varies);
        for (uint32_t i = 0; i < s->result_count; i++)
            varies[s->results[i].id] = any;
        ok = check_parameters(s, mil_opset_number(function), varies, diags);
    }
    free(varies);
    return ok;
}

static bool check_statement(const struct mil_statement *statement, struct ir_diags *diags)
{
    if (statement->opcode == MIL_UNKNOWN_OP) {
        ir_report(diags, IR_ERROR, statement->loc, "Core ML has no op '%s'", statement->op_name);
        return false;
    }
    if (statement->opcode == MIL_PAD && pads_early_axis(statement)) {
        ir_report(diags, IR_ERROR, statement->loc,
                  "Core ML reflects or replicates only along the last two axes");
        return false;
    }
    for (uint32_t i = 0; i < statement->result_count; i++) {
        const struct mil_type *type = statement->results[i].type;
        if (type->kind == MIL_TENSOR && type->rank > MAX_RANK) {
            ir_report(diags, IR_ERROR, statement->loc,
                      "'%s' gives %s, but Core ML loads no value of more than %d axes; merge two "
                      "of them",
                      statement->op_name, mil_spell_type(type).text, MAX_RANK);
            return false;
        }
    }
    return true;
}

static bool check_block(const struct mil_block *block, struct ir_diags *diags)
{
    mil_for_each_statement (statement, block) {
        if (!check_statement(statement, diags))
            return false;
        for (const struct mil_block *inner = statement->blocks; inner; inner = inner->next) {
            if (!check_block(inner, diags))
                return false;
        }
    }
    return true;
}

static const char *fault_of(const struct mil_function *function, const struct mil_program *program)
{
    int opset = mil_opset_number(function);
    if (opset < 15 || opset != mil_opset_number(program->functions))
        return "the functions of a package have one opset, from ios15 on";
    if (program->functions->next && opset < 18)
        return "a package with several functions, or sizes, needs ios18";
    if (!program->functions->next && strcmp(function->name, "main") != 0)
        return "the only function of a package must be called main";
    if (!function->body.input_count && opset < 18)
        return "a package with no inputs needs ios18";
    return function->body.output_count ? NULL : "a package needs an output that is not a state";
}

bool mil_package_check(const struct mil_program *program, struct ir_diags *diags)
{
    bool ok = true;
    mil_for_each_function (function, program) {
        const struct mil_block *body = &function->body;
        const char *fault = fault_of(function, program);
        if (fault) {
            ir_report(diags, IR_ERROR, function->loc, "%s", fault);
            return false;
        }
        for (uint32_t i = 0; i < body->input_count; i++)
            ok &= check_port(&body->inputs[i], mil_opset_number(function), diags);
        for (uint32_t i = 0; i < body->output_count; i++)
            ok &= check_port(&body->outputs[i], mil_opset_number(function), diags);
        if (!ok || !check_block(body, diags) || !check_constants(function, diags))
            return false;
    }
    return true;
}
