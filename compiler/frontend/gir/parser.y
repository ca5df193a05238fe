/* The grammar of GIR. It knows no op: a call is a name and arguments, and a type whose
 * sizes are computed is an index. */
%require "3.6"
%define api.pure full
%define api.prefix {gir_yy}
%define api.token.prefix {TOKEN_}
%define api.location.type {uint32_t}
%define parse.error custom
/* As with parse.lac, an error is found at once and the expected tokens are exact; but LAC does each
 * reduction twice, which is a tenth of a whole compile. */
%define lr.type canonical-lr
%define lr.default-reduction consistent
%locations
%expect 0
%param {void *scanner}
%parse-param {struct gir_parser *p}

%code requires {
#include "compiler/frontend/gir/parse.h"

#include <math.h>
}

%code provides {
int gir_yylex(GIR_YYSTYPE *value, GIR_YYLTYPE *offset, void *scanner);
}

%code {
/* Keeps the depth of a tree, and so of the recursion over it, within bounds. */
#define YYMAXDEPTH 10000

/* A construct is where its first token is. */
#define YYLLOC_DEFAULT(current, rhs, count) ((current) = YYRHSLOC(rhs, (count) ? 1 : 0))

#define RESUME() (yyerrok, p->recovering = false)

/* Bison calls this only when its stack is full. */
static void gir_yyerror(const uint32_t *offset, void *scanner, struct gir_parser *p,
                        const char *message)
{
    (void)scanner, (void)message;
    p->recovering = false;
    gir_syntax_error(p, *offset, "this is nested too deeply");
}
}

%union {
    double number;
    struct gir_symbol *symbol;
    struct gir_node *node;
    struct gir_nodes nodes;
}

%token END 0 "the end of the file"
%token NEWLINE "the end of the line"
%token <symbol> NAME "a name"
%token <number> NUMBER "a number"
%token <node> TEXT "text" TYPE "a type"
%token <nodes> PLAIN_LINES "plain lines" /* Whole statements: see plain_lines.c. */
%token QUOTE "a string" UNQUOTE "the end of the string"
%token EMBED "'{' in a string" END_EMBED "the '}' that ends the expression"
%token PARAM "'param'" FUNC "'func'" GRAPH "'graph'" IMPORT "'import'" WEIGHTS "'weights'"
%token KERNEL "'kernel'" HOST "'host'" FOR "'for'" IN "'in'" IF "'if'" ELSE "'else'"
%token RETURN "'return'" OUTPUT "'output'" AND "'and'" OR "'or'" NOT "'not'"
%token ELLIPSIS "'...'"
%token DOTS "'..'" LESS_OR_EQUAL "'<='" GREATER_OR_EQUAL "'>='" EQUAL "'=='" UNEQUAL "'!='"

%left OR
%left AND
%precedence NOT
%nonassoc '<' LESS_OR_EQUAL '>' GREATER_OR_EQUAL EQUAL UNEQUAL
%left '+' '-'
%left '*' '/' '%'
%precedence NEGATE
%precedence '['

%type <node> item definition formal port block statement compound if else optional_label label binding
%type <node> expression call argument string subscript bound
%type <nodes> items ended_items formals some_formals ports some_ports
%type <nodes> statements ended_statements bindings expressions some_expressions arguments pieces
%type <nodes> subscripts some_subscripts

%%

file: items { p->items = $1.first; p->reached_end = true; };

items: ended_items item                 { $$ = gir_append($1, $2); };

ended_items
    : %empty                            { $$ = gir_only(NULL); }
    | items newline
    | ended_items definition            { $$ = gir_append($1, $2); }
    ;

newline: NEWLINE { RESUME(); };

item
    : %empty                            { $$ = NULL; }
    | PARAM NAME '=' expression         { $$ = gir_symbol_node(p, GIR_PARAM, @2, $2, $4); }
    | IMPORT string                     { $$ = gir_node(p, GIR_IMPORT, @1, $2); }
    | WEIGHTS string                    { $$ = gir_node(p, GIR_WEIGHTS, @1, $2); }
    | skipped                           { $$ = NULL; p->lost_item = true; }
    ;

definition
    : FUNC NAME '(' formals ')' block   { $$ = gir_symbol_node(p, GIR_FUNC, @2, $2, gir_link($6, $4.first)); }
    | GRAPH label '(' ports ')' block   { $$ = gir_node(p, GIR_GRAPH, @2, gir_link($2, gir_link($6, $4.first))); }
    ;

/* Recovery skips to the end of the line, but still parses a block that starts on it. */
skipped
    : error
    | error block else
    ;

optional_comma: %empty | ',';

formals
    : %empty                            { $$ = gir_only(NULL); }
    | some_formals optional_comma
    ;

some_formals
    : formal                            { $$ = gir_only($1); }
    | some_formals ',' formal           { $$ = gir_append($1, $3); }
    ;

formal
    : binding                           { $$ = gir_node(p, GIR_FORMAL, @1, $1); }
    | binding '=' expression            { $$ = gir_node(p, GIR_FORMAL, @1, gir_link($1, $3)); }
    ;

ports
    : %empty                            { $$ = gir_only(NULL); }
    | some_ports optional_comma
    ;

some_ports
    : port                              { $$ = gir_only($1); }
    | some_ports ',' port               { $$ = gir_append($1, $3); }
    ;

port: NAME ':' expression               { $$ = gir_symbol_node(p, GIR_BINDING, @1, $1, $3); };

block: '{' statements '}'               { $$ = gir_node(p, GIR_BLOCK, @1, $2.first); };

statements: ended_statements statement  { $$ = gir_append($1, $2); };

ended_statements
    : %empty                            { $$ = gir_only(NULL); }
    | statements newline
    | ended_statements compound         { $$ = gir_append($1, $2); }
    | ended_statements PLAIN_LINES      { $$ = (struct gir_nodes){gir_append($1, $2.first).first, $2.last}; }
    ;

statement
    : %empty                            { $$ = NULL; }
    | bindings '=' some_expressions     { $$ = gir_node(p, GIR_ASSIGN, @1, gir_append($1, $3.first).first); }
    | call
    | RETURN                            { $$ = gir_node(p, GIR_RETURN, @1, NULL); }
    | RETURN arguments                  { $$ = gir_node(p, GIR_RETURN, @1, $2.first); }
    | OUTPUT label '=' expression       { $$ = gir_node(p, GIR_OUTPUT, @1, gir_link($2, $4)); }
    | bindings '=' skipped              { $$ = gir_skipped_node(p, @1, p->last_effect == @2 ? $1.first : NULL); }
    | skipped                           { $$ = gir_skipped_node(p, @1, NULL); }
    ;

/* Its closing brace ends it, so no newline need follow. */
compound
    : FOR NAME IN expression block      { $$ = gir_symbol_node(p, GIR_FOR, @1, $2, gir_link($5, $4)); }
    | FOR NAME IN expression DOTS expression block
                                        { $$ = gir_symbol_node(p, GIR_FOR, @1, $2, gir_link($7, gir_link($4, $6))); }
    | if
    | KERNEL optional_label block       { $$ = gir_node(p, GIR_KERNEL, @1, gir_link($3, $2)); }
    | HOST optional_label block         { $$ = gir_node(p, GIR_HOST, @1, gir_link($3, $2)); }
    | WEIGHTS block                     { $$ = gir_node(p, GIR_DERIVED, @1, $2); }
    ;

if: IF expression block else            { $$ = gir_node(p, GIR_IF, @1, gir_link($2, gir_link($3, $4))); };

else
    : %empty                            { $$ = NULL; }
    | ELSE block                        { $$ = $2; }
    | ELSE if                           { $$ = $2; }
    ;

optional_label
    : %empty                            { $$ = NULL; }
    | label
    ;

label
    : NAME                              { $$ = gir_label_node(p, @1, $1); }
    | string
    ;

bindings
    : binding                           { $$ = gir_only($1); }
    | bindings ',' binding              { $$ = gir_append($1, $3); }
    ;

binding
    : NAME                              { $$ = gir_symbol_node(p, GIR_BINDING, @1, $1, NULL); }
    | port
    ;

expression
    : NAME                              { $$ = gir_symbol_node(p, GIR_NAME, @1, $1, NULL); }
    | NUMBER                            { $$ = gir_number_node(p, @1, $1); }
    | TYPE
    | string
    | call
    | '(' expression ')'                { $$ = $2; }
    | '[' expressions ']'               { $$ = gir_node(p, GIR_LIST, @1, $2.first); }
    | expression '[' subscripts ']'     { $$ = gir_node(p, GIR_INDEX, @1, gir_link($1, $3.first)); }
    | '-' expression %prec NEGATE       { $$ = gir_negate_node(p, @1, $2); }
    | NOT expression                    { $$ = gir_node(p, GIR_NOT, @1, $2); }
    | expression '+' expression         { $$ = gir_infix_node(p, $1, GIR_ADD, @2, $3); }
    | expression '-' expression         { $$ = gir_infix_node(p, $1, GIR_SUBTRACT, @2, $3); }
    | expression '*' expression         { $$ = gir_infix_node(p, $1, GIR_MULTIPLY, @2, $3); }
    | expression '/' expression         { $$ = gir_infix_node(p, $1, GIR_DIVIDE, @2, $3); }
    | expression '%' expression         { $$ = gir_infix_node(p, $1, GIR_REMAINDER, @2, $3); }
    | expression '<' expression         { $$ = gir_infix_node(p, $1, GIR_LESS, @2, $3); }
    | expression "'<='" expression      { $$ = gir_infix_node(p, $1, GIR_LESS_OR_EQUAL, @2, $3); }
    | expression '>' expression         { $$ = gir_infix_node(p, $1, GIR_GREATER, @2, $3); }
    | expression "'>='" expression      { $$ = gir_infix_node(p, $1, GIR_GREATER_OR_EQUAL, @2, $3); }
    | expression EQUAL expression       { $$ = gir_infix_node(p, $1, GIR_EQUAL, @2, $3); }
    | expression UNEQUAL expression     { $$ = gir_infix_node(p, $1, GIR_UNEQUAL, @2, $3); }
    | expression AND expression         { $$ = gir_infix_node(p, $1, GIR_AND, @2, $3); }
    | expression OR expression          { $$ = gir_infix_node(p, $1, GIR_OR, @2, $3); }
    ;

expressions
    : %empty                            { $$ = gir_only(NULL); }
    | some_expressions optional_comma
    ;

some_expressions
    : expression                        { $$ = gir_only($1); }
    | some_expressions ',' expression   { $$ = gir_append($1, $3); }
    ;

subscripts
    : %empty                            { $$ = gir_only(NULL); }
    | some_subscripts optional_comma
    ;

some_subscripts
    : subscript                         { $$ = gir_only($1); }
    | some_subscripts ',' subscript     { $$ = gir_append($1, $3); }
    ;

subscript
    : expression
    | ELLIPSIS                          { $$ = gir_node(p, GIR_OMITTED, @1, NULL); }
    | bound ':' bound                   { $$ = gir_node(p, GIR_SLICE, @2, gir_link($1, $3)); }
    | bound ':' bound ':' bound         { $$ = gir_node(p, GIR_SLICE, @2, gir_link($1, gir_link($3, $5))); }
    ;

bound
    : %empty                            { $$ = gir_node(p, GIR_OMITTED, @$, NULL); }
    | expression
    ;

call
    : NAME '(' ')'                      { $$ = gir_symbol_node(p, GIR_CALL, @1, $1, NULL); }
    | NAME '(' arguments ')'            { $$ = gir_symbol_node(p, GIR_CALL, @1, $1, $3.first); }
    | NAME '(' arguments ',' ')'        { $$ = gir_symbol_node(p, GIR_CALL, @1, $1, $3.first); }
    ;

arguments
    : argument                          { $$ = gir_only($1); }
    | arguments ',' argument            { $$ = gir_append($1, $3); }
    ;

argument
    : expression
    | NAME '=' expression               { $$ = gir_symbol_node(p, GIR_NAMED, @1, $1, $3); }
    ;

string: QUOTE pieces UNQUOTE            { $$ = gir_string_node(p, @1, $2.first); };

pieces
    : %empty                            { $$ = gir_only(NULL); }
    | pieces TEXT                       { $$ = gir_append($1, $2); }
    | pieces EMBED expression END_EMBED { $$ = gir_append($1, $3); }
    ;

%%

static int yyreport_syntax_error(const yypcontext_t *context, void *scanner, struct gir_parser *p)
{
    (void)scanner;
    yysymbol_kind_t tokens[YYNTOKENS];
    const char *expected[YYNTOKENS];
    int count = yypcontext_expected_tokens(context, tokens, YYNTOKENS);
    for (int i = 0; i < count; i++)
        expected[i] = yysymbol_name(tokens[i]);
    gir_unexpected_token(p, yysymbol_name(yypcontext_token(context)), expected,
                         count < 0 ? 0 : (size_t)count);
    return 0;
}
