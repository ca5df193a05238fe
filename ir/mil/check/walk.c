/* Takes every function, port and statement to the checks that concern it. */
#include "ir/mil/check/checker.h"

#include <stdlib.h>

const struct mil_type *mil_operand_type(const struct mil_statement *statement, const char *name,
                                        int least_rank)
{
    const struct mil_var *var = mil_operand(statement, name);
    const struct mil_type *type = var ? var->type : NULL;
    return type && type->kind == MIL_TENSOR && type->rank >= least_rank ? type : NULL;
}

static void mark_static(struct mil_checker *c, const struct mil_statement *statement)
{
    bool is_static = !statement->blocks && statement->opcode != MIL_UNKNOWN_OP;
    for (uint32_t i = 0; i < statement->arg_count; i++) {
        const struct mil_var *var = statement->args[i].var;
        is_static &=
            var->value || c->is_static[var->id] ||
            (statement->opcode == MIL_SHAPE && var->type && mil_type_count(var->type) >= 0);
    }
    for (uint32_t i = 0; i < statement->result_count; i++)
        c->is_static[statement->results[i].id] = is_static;
}

static void check_block(struct mil_checker *c, const struct mil_block *block)
{
    /* What the lowering makes is valid by construction, and its check is in every compile. */
    bool trusted = c->options->purpose == MIL_CHECK_OUTPUT;
    c->statement = NULL;
    for (uint32_t i = 0; i < block->input_count; i++) {
        c->loc = block->inputs[i].loc;
        mil_check_definition(c, block->inputs[i].var);
    }
    mil_for_each_statement (statement, block) {
        c->statement = statement;
        c->loc = statement->loc;
        mark_static(c, statement);
        if (!trusted)
            mil_check_validity(c);
        mil_check_blobs(c);
        if (!c->function->on_host)
            mil_check_op(c);
        if (c->departures)
            mil_count_departure(c);
        for (const struct mil_block *inner = statement->blocks; inner; inner = inner->next)
            check_block(c, inner);
    }
    c->statement = NULL;
    for (uint32_t i = 0; i < block->output_count; i++) {
        c->loc = block->outputs[i].loc;
        mil_check_use(c, block->outputs[i].var);
    }
}

static bool computes(const struct mil_statement *statement)
{
    if (statement->opcode != MIL_RESHAPE)
        return statement->opcode != MIL_IDENTITY && !mil_is_constant(statement);
    const struct mil_type *from = mil_operand_type(statement, "x", 0);
    return !from || statement->result_count != 1 ||
           !mil_type_equal(from, statement->results[0].type);
}

static void check_body_computes(struct mil_checker *c)
{
    mil_for_each_statement (statement, &c->function->body) {
        if (computes(statement))
            return;
    }
    c->loc = c->function->loc;
    mil_breach(c, IR_RULE_EMPTY_BODY, "function '%s' computes nothing", c->function->name);
}

static void note_type_fault(void *user, struct ir_loc loc, const char *message)
{
    struct mil_checker *c = user;
    c->loc = loc;
    mil_breach(c, IR_RULE_TYPES, "%s", message);
}

static void check_function(struct mil_checker *c, const struct mil_function *function)
{
    c->function = function;
    c->blob_path = NULL;
    c->weight_bytes = 0;
    c->is_static = ir_arena_array(&c->arena, (size_t)function->var_count + 1, sizeof(bool));
    c->since_reshape = ir_arena_array(&c->arena, (size_t)function->var_count + 1, 1);
    if (!c->is_static || !c->since_reshape || (c->departures && !mil_begin_departures(c)))
        return;
    if (!function->on_host) {
        mil_check_ports(c);
        check_body_computes(c);
    }
    check_block(c, &function->body);
    if (c->options->purpose == MIL_CHECK_REVIEW && !mil_check_types(function, note_type_fault, c))
        c->arena.failed = true;
    c->function = NULL;
}

static void check_program(struct mil_checker *c, const struct mil_program *program)
{
    bool has_build_info = false;
    for (uint32_t i = 0; i < program->attr_count; i++)
        has_build_info |= strcmp(program->attrs[i].name, "buildInfo") == 0;
    c->loc = program->loc;
    if (!has_build_info)
        mil_breach(c, IR_RULE_BUILD_INFO, "the program has no buildInfo");

    struct ir_map names = {0};
    mil_for_each_function (function, program) {
        c->loc = function->loc;
        if (ir_map_get(&names, function->name))
            mil_breach(c, IR_RULE_SSA, "function '%s' is defined twice", function->name);
        c->arena.failed |= !ir_map_put(&names, function->name, function);
        check_function(c, function);
    }
    ir_map_fini(&names);
}

static struct mil_checker begin(const struct mil_check_options *options)
{
    struct mil_checker c = {.options = options, .chips = ir_target_chips(options->target)};
    if (options->totals)
        c.totals = *options->totals;
    return c;
}

static bool finish(struct mil_checker *c)
{
    struct ir_diags *diags = c->options->diags;
    int errors_before = diags->error_count;
    if (c->arena.failed)
        ir_report(diags, IR_ERROR, c->loc, "out of memory");
    else
        mil_report_breaches(c);
    if (c->options->totals)
        *c->options->totals = c->totals;
    free((void *)c->groups.items);
    ir_map_fini(&c->group_index);
    ir_arena_fini(&c->arena);
    return diags->error_count == errors_before;
}

bool mil_check_function(const struct mil_function *function,
                        const struct mil_check_options *options)
{
    struct mil_checker c = begin(options);
    check_function(&c, function);
    return finish(&c);
}

bool mil_check(const struct mil_program *program, const struct mil_check_options *options)
{
    struct mil_checker c = begin(options);
    check_program(&c, program);
    return finish(&c);
}

void mil_find_departures(const struct mil_function *function, const struct ir_target *target,
                         struct ir_departures *out)
{
    struct ir_diags quiet = {0};
    struct mil_check_options options = {MIL_CHECK_OUTPUT, target, .diags = &quiet};
    struct mil_checker c = begin(&options);
    c.departures = out;
    check_function(&c, function);
    out->known = true;
    out->arena.failed |= !finish(&c);
}
