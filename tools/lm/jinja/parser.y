/* The grammar of a template. Operators bind as Jinja's do, which is not quite as Python's: a filter
 * binds more tightly than any of them but a sign, and ** groups from the left. */
%require "3.6"
%define api.pure full
%define api.prefix {jinja_yy}
%define api.token.prefix {TOKEN_}
%define api.value.type {struct jinja_node *}
%define api.location.type {int}
%define parse.error detailed
%locations
%expect 0
%param {void *scanner}
%parse-param {struct jinja_parser *p}

%code requires {
#include "tools/lm/jinja/tree.h"
}

%code provides {
int jinja_yylex(JINJA_YYSTYPE *value, JINJA_YYLTYPE *line, void *scanner);
}

%code {
#include <string.h>

/* An error leaves by longjmp, so the stack must never move to the heap. */
#define YYINITDEPTH 2000
#define YYMAXDEPTH YYINITDEPTH

#define YYLLOC_DEFAULT(current, rhs, count) ((current) = YYRHSLOC(rhs, (count) ? 1 : 0))

#define NODE(kind, line, first, second) jinja_node(p, JINJA_##kind, line, first, second)
#define LEAF(kind, line) NODE(kind, line, NULL, NULL)
#define BINARY(which, line, left, right) with_infix(NODE(BINARY, line, left, right), JINJA_##which)

static void jinja_yyerror(const int *line, void *scanner, struct jinja_parser *p,
                          const char *message)
{
    (void)scanner;
    bool is_full = strcmp(message, "memory exhausted") == 0;
    jinja_syntax_error(p, *line, "%s", is_full ? "this is nested too deeply" : message);
}

static struct jinja_node *with_infix(struct jinja_node *node, enum jinja_infix infix)
{
    node->infix = infix;
    return node;
}

static struct jinja_node *as(enum jinja_node_kind kind, struct jinja_node *node)
{
    node->kind = kind;
    return node;
}

static struct jinja_node *named(enum jinja_node_kind kind, const struct jinja_node *name,
                                struct jinja_node *node)
{
    node->text = name->text;
    node->length = name->length;
    node->line = name->line;
    return as(kind, node);
}

/* Gives each filter of a list the one before it as its subject, and the first the block. */
static struct jinja_node *filter_block(struct jinja_node *filters, struct jinja_node *block)
{
    struct jinja_node *subject = as(JINJA_CAPTURE, block);
    for (struct jinja_node *filter = filters->first, *next; filter; filter = next) {
        next = filter->next;
        filter->next = NULL;
        subject = jinja_add_first_child(filter, subject);
    }
    return subject;
}

static struct jinja_node *variable(struct jinja_parser *p, struct jinja_node *name)
{
    static const char *const extras[] = JINJA_EXTRA_NAMES;
    for (int i = 0; i < JINJA_EXTRA_COUNT; i++)
        if (strcmp(name->text, extras[i]) == 0)
            p->extra_named_at[i] = p->token_start;
    return name;
}

/* `formals` has the place where it ended. */
static struct jinja_node *macro(struct jinja_parser *p, const struct jinja_node *name,
                                struct jinja_node *formals, struct jinja_node *body)
{
    size_t start = (size_t)formals->integer;
    formals->integer = 0;
    for (int i = 0; i < JINJA_EXTRA_COUNT; i++)
        formals->integer |= (p->extra_named_at[i] > start) << i;
    return named(JINJA_MACRO, name, jinja_add_first_child(formals, as(JINJA_CAPTURE, body)));
}

/* The block becomes a macro, which the call gets as `caller`. */
static struct jinja_node *call_block(struct jinja_parser *p, struct jinja_node *formals,
                                     struct jinja_node *call, struct jinja_node *body)
{
    if (call->kind != JINJA_CALL)
        jinja_syntax_error(p, call->line, "'call' needs a call of a macro");
    struct jinja_node *caller = jinja_text_node(p, JINJA_KEYWORD, "caller", strlen("caller"));
    return jinja_add_child(call, jinja_add_child(caller, macro(p, caller, formals, body)));
}

static struct jinja_node *in_loop(struct jinja_parser *p, struct jinja_node *jump)
{
    if (p->open_loops == 0)
        jinja_syntax_error(p, jump->line, "'break' and 'continue' must stand in a loop");
    return jump;
}
}

%token YYEOF 0 "end of template"
%token TEXT "text" NAME "name" NUMBER "number" STRING "string"
%token OPEN_PRINT "{{" CLOSE_PRINT "}}" CLOSE_TAG "%}"
%token TAG_IF "{% if" TAG_ELIF "{% elif" TAG_ELSE "{% else" TAG_ENDIF "{% endif"
%token TAG_FOR "{% for" TAG_ENDFOR "{% endfor" TAG_BREAK "{% break" TAG_CONTINUE "{% continue"
%token TAG_SET "{% set" TAG_ENDSET "{% endset" TAG_WITH "{% with" TAG_ENDWITH "{% endwith"
%token TAG_MACRO "{% macro" TAG_ENDMACRO "{% endmacro" TAG_CALL "{% call" TAG_ENDCALL "{% endcall"
%token TAG_FILTER "{% filter" TAG_ENDFILTER "{% endfilter"
%token TAG_GENERATION "{% generation" TAG_ENDGENERATION "{% endgeneration"
%token AND "and" OR "or" NOT "not" IN "in" IS "is" IF "if" ELSE "else"
%token TRUE "true" FALSE "false" NONE "none"
%token POWER "**" FLOOR_DIVIDE "//" EQUAL "==" UNEQUAL "!=" LESS_OR_EQUAL "<=" GREATER_OR_EQUAL ">="

%precedence "else"
%precedence "if"
%left "or"
%left "and"
%precedence "not"
%left '+' '-'
%left '~'
%left '*' '/' "//" '%'
%left "**"
%precedence "name"

%%

template: block { p->out->body = $1; }

block
    : %empty          { $$ = LEAF(BLOCK, p->line); }
    | block statement { $$ = jinja_add_child($1, $2); }

statement
    : "text"
    | "{{" tuple "}}"                           { $$ = NODE(PRINT, @1, $2, NULL); }
    | branches else_block "{% endif" "%}"       { $$ = jinja_add_child($1, $2); }
    | for_head loop_body else_block "{% endfor" "%}"
                                                { $$ = jinja_add_child(jinja_add_child($1, $2), $3); }
    | "{% break" "%}"                           { $$ = in_loop(p, LEAF(BREAK, @1)); }
    | "{% continue" "%}"                        { $$ = in_loop(p, LEAF(CONTINUE, @1)); }
    | "{% set" set_target '=' tuple "%}"        { $$ = NODE(SET, @1, $2, $4); }
    | "{% set" set_target more_filters "%}" block "{% endset" "%}"
                                                { $$ = NODE(SET, @1, $2, filter_block($3, $5)); }
    | "{% filter" filter more_filters "%}" block "{% endfilter" "%}"
        { $$ = NODE(PRINT, @1, filter_block(jinja_add_first_child($3, $2), $5), NULL); }
    | "{% with" bindings "%}" block "{% endwith" "%}"
                                                { $$ = jinja_add_first_child($2, $4); }
    | "{% macro" "name" signature "%}" block "{% endmacro" "%}"
                                                { $$ = macro(p, $2, $3, $5); }
    | "{% call" call_signature plain "%}" block "{% endcall" "%}"
                                                { $$ = NODE(PRINT, @1, call_block(p, $2, $3, $5), NULL); }
    | "{% generation" "%}" block "{% endgeneration" "%}"
        { $$ = NODE(GENERATION, @1, as(JINJA_CAPTURE, $3), NULL); p->out->has_generation_block = true; }

branches
    : "{% if" tuple "%}" block            { $$ = NODE(IF, @1, $2, $4); }
    | branches "{% elif" tuple "%}" block { $$ = jinja_add_child(jinja_add_child($1, $3), $5); }

else_block
    : %empty               { $$ = NULL; }
    | "{% else" "%}" block { $$ = $3; }

for_head: "{% for" target "in" loop_items loop_condition recursion "%}"
    { $$ = jinja_add_child(NODE(FOR, @1, $2, $4), $5); $$->integer = $6 != NULL; p->open_loops++; }

recursion
    : %empty { $$ = NULL; }
    | "name" {
        if (strcmp($1->text, "recursive") != 0)
            jinja_syntax_error(p, @1, "syntax error, unexpected name");
    }

loop_body: block { p->open_loops--; }

loop_items
    : logic
    | loop_tuple { $$ = as(JINJA_TUPLE_OF, $1); }

loop_tuple
    : logic ',' logic      { $$ = NODE(BLOCK, @1, $1, $3); }
    | loop_tuple ',' logic { $$ = jinja_add_child($1, $3); }

loop_condition
    : %empty          { $$ = LEAF(BOOLEAN, p->line); $$->integer = 1; }
    | "if" expression { $$ = $2; }

set_target
    : target
    | "name" '.' "name" { $$ = named(JINJA_MEMBER, $3, NODE(BLOCK, @1, $1, NULL)); }

target: one_target | several_targets

one_target
    : "name"
    | '(' target ')' { $$ = $2; }

several_targets
    : one_target ',' one_target      { $$ = NODE(TUPLE_OF, @1, $1, $3); }
    | several_targets ',' one_target { $$ = jinja_add_child($1, $3); }

bindings
    : %empty { $$ = LEAF(WITH, p->line); }
    | some_bindings

some_bindings
    : binding                   { $$ = NODE(WITH, @1, $1, NULL); }
    | some_bindings ',' binding { $$ = jinja_add_child($1, $3); }

binding: "name" '=' expression { $$ = NODE(SET, @1, $1, $3); }

signature: '(' formals ')' { $$ = $2; $$->integer = (int64_t)p->token_start; }

call_signature
    : %empty { $$ = LEAF(BLOCK, p->line); $$->integer = (int64_t)p->token_start; }
    | signature

formals
    : %empty { $$ = LEAF(BLOCK, p->line); }
    | some_formals

some_formals
    : formal                  { $$ = NODE(BLOCK, @1, $1, NULL); }
    | some_formals ',' formal { $$ = jinja_add_child($1, $3); }

formal
    : "name"                { $$ = as(JINJA_KEYWORD, $1); }
    | "name" '=' expression { $$ = jinja_add_child(as(JINJA_KEYWORD, $1), $3); }

more_filters
    : %empty                  { $$ = LEAF(BLOCK, p->line); }
    | more_filters '|' filter { $$ = jinja_add_child($1, $3); }

/* Expressions, from the loosest to the tightest. */

tuple
    : expression
    | expression ',' items { $$ = jinja_add_first_child(as(JINJA_TUPLE_OF, $3), $1); }

expression
    : logic
    | expression "if" logic %prec "else"      { $$ = NODE(CHOOSE, @2, $3, $1); }
    | expression "if" logic "else" expression { $$ = jinja_add_child(NODE(CHOOSE, @2, $3, $1), $5); }

logic
    : arithmetic
    | comparison
    | logic "or" logic  { $$ = NODE(OR, @2, $1, $3); }
    | logic "and" logic { $$ = NODE(AND, @2, $1, $3); }
    | "not" logic       { $$ = NODE(NOT, @1, $2, NULL); }

comparison
    : arithmetic relation { $$ = NODE(COMPARE, @2, $1, $2); }
    | comparison relation { $$ = jinja_add_child($1, $2); }

relation
    : "==" arithmetic       { $$ = BINARY(EQUAL, @1, $2, NULL); }
    | "!=" arithmetic       { $$ = BINARY(UNEQUAL, @1, $2, NULL); }
    | '<' arithmetic        { $$ = BINARY(LESS, @1, $2, NULL); }
    | "<=" arithmetic       { $$ = BINARY(LESS_OR_EQUAL, @1, $2, NULL); }
    | '>' arithmetic        { $$ = BINARY(GREATER, @1, $2, NULL); }
    | ">=" arithmetic       { $$ = BINARY(GREATER_OR_EQUAL, @1, $2, NULL); }
    | "in" arithmetic       { $$ = BINARY(IN, @1, $2, NULL); }
    | "not" "in" arithmetic { $$ = BINARY(NOT_IN, @1, $3, NULL); }

arithmetic
    : filtered
    | arithmetic '+' arithmetic  { $$ = BINARY(ADD, @2, $1, $3); }
    | arithmetic '-' arithmetic  { $$ = BINARY(SUBTRACT, @2, $1, $3); }
    | arithmetic '~' arithmetic  { $$ = BINARY(JOIN, @2, $1, $3); }
    | arithmetic '*' arithmetic  { $$ = BINARY(MULTIPLY, @2, $1, $3); }
    | arithmetic '/' arithmetic  { $$ = BINARY(DIVIDE, @2, $1, $3); }
    | arithmetic "//" arithmetic { $$ = BINARY(FLOOR_DIVIDE, @2, $1, $3); }
    | arithmetic '%' arithmetic  { $$ = BINARY(MODULO, @2, $1, $3); }
    | arithmetic "**" arithmetic { $$ = BINARY(POWER, @2, $1, $3); }

filtered
    : signed
    | filtered '|' filter      { $$ = jinja_add_first_child($3, $1); }
    | filtered "is" test       { $$ = jinja_add_first_child($3, $1); }
    | filtered "is" "not" test { $$ = NODE(NOT, @3, jinja_add_first_child($4, $1), NULL); }

filter
    : "name"                   { $$ = as(JINJA_FILTER, $1); }
    | "name" '(' arguments ')' { $$ = named(JINJA_FILTER, $1, $3); }

test
    : "name" %prec "else"      { $$ = as(JINJA_TEST, $1); }
    | "name" '(' arguments ')' { $$ = named(JINJA_TEST, $1, $3); }
    | "name" plain             { $$ = jinja_add_child(as(JINJA_TEST, $1), $2); }

signed
    : plain
    | bracketed
    | '-' signed { $$ = NODE(NEGATE, @1, $2, NULL); }
    | '+' signed { $$ = BINARY(ADD, @1, LEAF(INTEGER, @1), $2); }

/* These two differ only in that a test's bare argument cannot start with a bracket. */
plain
    : atom
    | plain suffix { $$ = jinja_add_first_child($2, $1); }

bracketed
    : '(' tuple ')'    { $$ = $2; }
    | '(' ')'          { $$ = LEAF(TUPLE_OF, @1); }
    | bracketed suffix { $$ = jinja_add_first_child($2, $1); }

suffix
    : '.' "name"        { $$ = as(JINJA_MEMBER, $2); }
    | '.' "number"      { $$ = NODE(ITEM, @1, $2, NULL); }
    | '[' tuple ']'     { $$ = NODE(ITEM, @1, $2, NULL); }
    | '[' bound ':' bound ']'
                        { $$ = jinja_add_child(NODE(SLICE, @1, $2, $4), LEAF(NOTHING, @1)); }
    | '[' bound ':' bound ':' bound ']' { $$ = jinja_add_child(NODE(SLICE, @1, $2, $4), $6); }
    | '(' arguments ')' { $$ = as(JINJA_CALL, $2); $$->line = @1; }

bound
    : %empty { $$ = LEAF(NOTHING, p->line); }
    | expression

atom
    : "name"          { $$ = variable(p, $1); }
    | "number"
    | strings         { $$ = jinja_join_literals(p, $1); }
    | "true"          { $$ = LEAF(BOOLEAN, @1); $$->integer = 1; }
    | "false"         { $$ = LEAF(BOOLEAN, @1); }
    | "none"          { $$ = LEAF(NOTHING, @1); }
    | '[' items ']'   { $$ = $2; }
    | '{' entries '}' { $$ = $2; }

strings
    : "string"         { $$ = NODE(BLOCK, @1, $1, NULL); }
    | strings "string" { $$ = jinja_add_child($1, $2); }

/* Each of these lists may end with a comma. */

items
    : items_so_far
    | items_so_far expression { $$ = jinja_add_child($1, $2); }

items_so_far
    : %empty                      { $$ = LEAF(LIST_OF, p->line); }
    | items_so_far expression ',' { $$ = jinja_add_child($1, $2); }

entries: entries_so_far | entries_and_one

entries_so_far
    : %empty              { $$ = LEAF(DICT_OF, p->line); }
    | entries_and_one ','

entries_and_one: entries_so_far expression ':' expression
    { $$ = jinja_add_child(jinja_add_child($1, $2), $4); }

arguments
    : arguments_so_far
    | arguments_so_far argument { $$ = jinja_add_child($1, $2); }

arguments_so_far
    : %empty                        { $$ = LEAF(BLOCK, p->line); }
    | arguments_so_far argument ',' { $$ = jinja_add_child($1, $2); }

argument
    : expression
    | "name" '=' expression { $$ = jinja_add_child(as(JINJA_KEYWORD, $1), $3); }
    | '*' expression        { $$ = NODE(SPREAD, @1, $2, NULL); }
    | "**" expression       { $$ = NODE(KEYWORD, @1, $2, NULL); }
