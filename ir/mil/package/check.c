/* What Core ML is reported not to load, although it is valid MIL. The ports' types are those of
 * coremltools' InterfaceValidators.cpp; the rest is from apple/coremltools#1723 and #2701. */
#include "ir/mil/package.h"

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
        if (!ok || !check_block(body, diags))
            return false;
    }
    return true;
}
