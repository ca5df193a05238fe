/* Programs, functions, blocks and statements, and what their names refer to. */
#include "ir/mil/text/parser.h"

#include <stdlib.h>

static void parse_block(struct mil_parser *p, struct mil_block *block, struct mil_function *owner);

static struct mil_var *new_var(struct mil_parser *p, struct mil_var var)
{
    var.id = p->function ? p->function->var_count++ : 0;
    return mil_keep(p, &var, sizeof var);
}

/* A nested block may reuse a name from outside it. */
static void define(struct mil_parser *p, struct mil_var *var)
{
    struct ir_map_entry *entry = ir_map_insert(&p->scope, var->name, strlen(var->name));
    if (!entry)
        mil_out_of_memory(p);
    struct mil_var *outer = entry->value;
    var->redefines = outer && outer->id >= p->block_first_id;
    entry->value = var;
    if (p->block_depth > 1)
        mil_push(p, &p->shadows, (struct mil_shadow){var->name, outer});
}

static struct mil_var *parse_use(struct mil_parser *p, const char *expectation)
{
    if (p->token.kind != TOKEN_NAME)
        mil_unexpected(p, expectation);
    struct mil_var *var = ir_map_find(&p->scope, p->token.text, p->token.length);
    if (!var)
        return new_var(p, (struct mil_var){.name = mil_take_text(p, TOKEN_NAME, expectation)});
    var->use_count++;
    mil_advance(p);
    return var;
}

static struct mil_var *parse_literal(struct mil_parser *p)
{
    const struct mil_value *value = mil_parse_value(p);
    return new_var(p, (struct mil_var){.type = value->type, .value = value, .use_count = 1});
}

/* operand = ID | value */
static void parse_operand(struct mil_parser *p, const char *name)
{
    char next = mil_peek(p);
    struct mil_var *var = p->token.kind == TOKEN_NAME && (next == '(' || next == '<')
                              ? parse_literal(p)
                              : parse_use(p, "a name, or a typed value such as int32(1)");
    mil_push(p, &p->args, (struct mil_arg){name, var});
}

/* args = "(" [arg {"," arg}] ")"      arg = ID "=" (operand | "(" operand {"," operand} ")") */
static void parse_args(struct mil_parser *p)
{
    mil_expect(p, '(', "'('");
    if (mil_accept(p, ')'))
        return;
    do {
        const char *name = mil_take_text(p, TOKEN_NAME, "a parameter's name");
        mil_expect(p, '=', "'=' after the parameter's name");
        bool several = mil_accept(p, '(');
        parse_operand(p, name);
        while (several && mil_accept(p, ','))
            parse_operand(p, NULL);
        if (several)
            mil_expect(p, ')', "',' or ')'");
    } while (mil_accept(p, ','));
    mil_expect(p, ')', "',' or ')'");
}

/* attrs = "[" ID "=" value {"," ID "=" value} "]" */
static void parse_attrs(struct mil_parser *p)
{
    if (!mil_accept(p, '[') || mil_accept(p, ']'))
        return;
    do {
        const char *name = mil_take_text(p, TOKEN_NAME, "an attribute's name");
        mil_expect(p, '=', "'='");
        struct mil_var *var = parse_literal(p);
        mil_push(p, &p->args, (struct mil_arg){name, var});
    } while (mil_accept(p, ','));
    mil_expect(p, ']', "',' or ']'");
}

static struct mil_arg *keep_args(struct mil_parser *p, uint32_t *out_count)
{
    *out_count = (uint32_t)p->args.count;
    p->args.count = 0;
    return mil_keep(p, p->args.items, *out_count * sizeof(struct mil_arg));
}

/* typed = type ID */
static struct mil_var parse_typed(struct mil_parser *p)
{
    struct mil_var var = {.type = mil_parse_type(p)};
    var.name = mil_take_text(p, TOKEN_NAME, "a name after the type");
    return var;
}

/* [typed {"," typed} "="] */
static void parse_results(struct mil_parser *p, struct mil_statement *statement)
{
    if (p->token.kind != TOKEN_NAME)
        mil_unexpected(p, "a statement or '}'");
    if (mil_peek(p) == '(')
        return;
    p->results.count = 0;
    do {
        struct mil_var var = parse_typed(p);
        var.def = statement;
        var.id = p->function->var_count++;
        mil_push(p, &p->results, var);
    } while (mil_accept(p, ','));
    mil_expect(p, '=', "'='");
    statement->result_count = (uint32_t)p->results.count;
    statement->results = mil_keep(p, p->results.items, p->results.count * sizeof(struct mil_var));
}

/* ID ["<" opset ">"] */
static void parse_op_name(struct mil_parser *p, struct mil_statement *statement)
{
    const struct mil_op_info *info = ir_map_find(&p->opcodes, p->token.text, p->token.length);
    if (info) {
        statement->opcode = (enum mil_opcode)(info - mil_op_table);
        statement->op_name = info->name;
        mil_advance(p);
    } else {
        statement->op_name = mil_take_text(p, TOKEN_NAME, "an op");
    }
    if (mil_accept(p, '<')) {
        mil_expect(p, TOKEN_NAME, "an opset such as ios18");
        mil_expect(p, '>', "'>'");
    }
}

/* Moves `name` and a constant's `val` from the attributes to their own fields. */
static void lift_attrs(struct mil_parser *p, struct mil_statement *statement)
{
    size_t kept = statement->arg_count;
    for (size_t i = kept; i < p->args.count; i++) {
        struct mil_arg attr = p->args.items[i];
        const struct mil_value *value = attr.var->value;
        if (strcmp(attr.name, "name") == 0 && value->kind == MIL_STRINGS && value->count == 1)
            statement->label = value->strings[0];
        else if (statement->opcode == MIL_CONST && statement->result_count == 1 &&
                 strcmp(attr.name, "val") == 0)
            statement->results[0].value = value;
        else
            p->args.items[kept++] = attr;
    }
    p->args.count = kept;
}

/* statement = results ID args [attrs] {block} ";" */
static struct mil_statement *parse_statement(struct mil_parser *p)
{
    struct mil_statement *statement =
        mil_keep(p, &(struct mil_statement){.loc = p->token.loc}, sizeof *statement);
    parse_results(p, statement);
    parse_op_name(p, statement);
    parse_args(p);
    statement->arg_count = (uint32_t)p->args.count;
    parse_attrs(p);
    lift_attrs(p, statement);
    statement->args = keep_args(p, &statement->attr_count);
    statement->attr_count -= statement->arg_count;

    for (struct mil_block **link = &statement->blocks; p->token.kind == '(';
         link = &(*link)->next) {
        *link = mil_keep(p, &(struct mil_block){0}, sizeof **link);
        parse_block(p, *link, NULL);
    }
    mil_expect(p, ';', "';' at the end of the statement");
    for (uint32_t i = 0; i < statement->result_count; i++)
        define(p, &statement->results[i]);
    return statement;
}

/* "(" [port {"," port}] ")", where an input is `typed` and an output is an ID */
static struct mil_port *parse_ports(struct mil_parser *p, bool inputs, uint32_t *out_count)
{
    mil_expect(p, '(', "'('");
    p->ports.count = 0;
    if (p->token.kind != ')') {
        do {
            struct mil_port port = {.loc = p->token.loc};
            port.var = inputs ? new_var(p, parse_typed(p)) : parse_use(p, "a name to return");
            if (inputs)
                define(p, port.var);
            mil_push(p, &p->ports, port);
        } while (mil_accept(p, ','));
    }
    mil_expect(p, ')', "',' or ')'");
    *out_count = (uint32_t)p->ports.count;
    return mil_keep(p, p->ports.items, p->ports.count * sizeof(struct mil_port));
}

/* Where a block's statements have got to. */
struct cursor {
    struct mil_block *block;
    struct mil_statement **link;
    struct mil_token first; /* Of the current statement. */
};

/* Reads up to the '}', or to an error. */
static bool try_statements(struct mil_parser *p, struct cursor *cursor, jmp_buf *escape,
                           bool resuming)
{
    if (setjmp(*escape))
        return false;
    if (resuming) {
        cursor->first.text = p->next;
        mil_advance(p);
    }
    for (; p->token.kind != '}'; cursor->link = &(*cursor->link)->next) {
        cursor->first = p->token;
        *cursor->link = parse_statement(p);
        (*cursor->link)->index = cursor->block->statement_count++;
    }
    return true;
}

/* A statement with an error is skipped, so that one run finds the errors of the others too. */
static void parse_statements(struct mil_parser *p, struct mil_block *block)
{
    struct cursor cursor = {block, &block->first, p->token};
    jmp_buf escape, *outer = p->escape;
    int depth = p->depth, block_depth = p->block_depth;
    p->escape = &escape;
    for (bool resuming = false; !try_statements(p, &cursor, &escape, resuming); resuming = true) {
        p->hopeless = p->hopeless || !mil_skip_statement(p, &cursor.first);
        if (p->hopeless)
            break;
        p->depth = depth;
        p->block_depth = block_depth;
        p->args.count = p->members.count = 0;
    }
    p->escape = outer;
    if (p->hopeless)
        longjmp(*outer, 1);
}

/* block = ports [attrs] "{" {statement} "}" "->" ports, where only a function has attrs */
static void parse_block(struct mil_parser *p, struct mil_block *block, struct mil_function *owner)
{
    size_t outer_shadows = p->shadows.count;
    uint32_t outer_first_id = p->block_first_id;
    p->block_first_id = p->function->var_count;
    p->block_depth++;
    mil_descend(p);

    block->inputs = parse_ports(p, true, &block->input_count);
    if (owner) {
        parse_attrs(p);
        owner->attrs = keep_args(p, &owner->attr_count);
    }
    mil_expect(p, '{', "'{'");
    parse_statements(p, block);
    mil_advance(p);
    mil_expect(p, TOKEN_ARROW, "'->' and the results");
    block->outputs = parse_ports(p, false, &block->output_count);

    while (p->shadows.count > outer_shadows) {
        struct mil_shadow shadow = p->shadows.items[--p->shadows.count];
        if (!ir_map_put(&p->scope, shadow.name, shadow.outer))
            mil_out_of_memory(p);
    }
    p->depth--;
    p->block_depth--;
    p->block_first_id = outer_first_id;
}

/* function = "func" ID "<" opset ">" block ";" */
static struct mil_function *parse_function(struct mil_parser *p)
{
    struct mil_function *function =
        mil_keep(p, &(struct mil_function){.loc = p->token.loc}, sizeof *function);
    p->function = function;
    mil_expect_word(p, "func");
    function->name = mil_take_text(p, TOKEN_NAME, "the function's name");
    mil_expect(p, '<', "'<' and an opset");
    function->opset = mil_take_text(p, TOKEN_NAME, "an opset such as ios18");
    mil_expect(p, '>', "'>'");
    parse_block(p, &function->body, function);
    mil_read_default_shapes(p, function);
    mil_expect(p, ';', "';' at the end of the function");
    ir_map_fini(&p->scope);
    p->scope = (struct ir_map){0};
    return function;
}

/* program = "program" "(" version ")" [attrs] "{" function {function} "}" */
static void parse_program(struct mil_parser *p)
{
    struct mil_program *program = p->program;
    program->loc = p->token.loc;
    mil_expect_word(p, "program");
    mil_expect(p, '(', "'('");
    program->version = mil_take_text(p, TOKEN_NUMBER, "a version such as 1.3");
    mil_expect(p, ')', "')'");
    parse_attrs(p);
    program->attrs = keep_args(p, &program->attr_count);
    mil_expect(p, '{', "'{'");
    struct mil_function **link = &program->functions;
    do {
        *link = parse_function(p);
        link = &(*link)->next;
    } while (mil_at_word(p, "func"));
    mil_expect(p, '}', "'func' or '}'");
    if (p->token.kind != TOKEN_END)
        mil_unexpected(p, "the end of the file");
}

static bool try_parse(struct mil_parser *p, const struct ir_source *source)
{
    if (setjmp(*p->escape))
        return false;
    p->program = calloc(1, sizeof *p->program);
    if (!p->program)
        mil_out_of_memory(p);
    for (int opcode = MIL_UNKNOWN_OP + 1; opcode < MIL_OPCODE_COUNT; opcode++) {
        if (!ir_map_put(&p->opcodes, mil_op_table[opcode].name, (void *)&mil_op_table[opcode]))
            mil_out_of_memory(p);
    }
    mil_scan_start(p, source);
    parse_program(p);
    return p->error_count == 0;
}

struct mil_program *mil_parse(const struct ir_source *source, struct ir_diags *diags)
{
    jmp_buf escape;
    struct mil_parser p = {.diags = diags, .escape = &escape, .token.loc.source = source};
    if (!try_parse(&p, source)) {
        mil_program_destroy(p.program);
        p.program = NULL;
    }
    ir_map_fini(&p.opcodes);
    ir_map_fini(&p.scope);
    free(p.shadows.items);
    free(p.numbers.items);
    free((void *)p.strings.items);
    free(p.dims.items);
    free((void *)p.members.items);
    free(p.results.items);
    free(p.args.items);
    free(p.ports.items);
    return p.program;
}
