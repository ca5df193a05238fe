/* The tokens of a template. A statement's first word is a token of its own, so that `set` or
 * `filter` can still be a variable. A location is a line. */
%option reentrant bison-bridge bison-locations noyywrap nodefault
%option 8bit batch never-interactive noinput nounput warn
%option prefix="jinja_yy" extra-type="struct jinja_parser *"

%{
#include "tools/lm/jinja/parser.tab.h"

#define YYSTYPE JINJA_YYSTYPE
#define YYLTYPE JINJA_YYLTYPE

static void advance(struct jinja_parser *p, size_t length)
{
    p->token_start = p->token_end;
    p->line = p->next_line;
    for (; length > 0; length--)
        p->next_line += p->source[p->token_end++] == '\n';
}

#define YY_USER_ACTION          \
    advance(p, (size_t)yyleng); \
    *yylloc = p->line;

/* Gives back all but the first bytes of the token. */
#define KEEP_ONLY(length)                                        \
    do {                                                         \
        yyless(length);                                          \
        p->token_end = p->token_start, p->next_line = p->line;   \
        advance(p, (size_t)yyleng);                              \
    } while (0)

/* Naming flex's own handler keeps it from being reported as unused. */
#define YY_FATAL_ERROR(message) \
    ((void)yy_fatal_error, jinja_syntax_error(yyget_extra(yyscanner), 1, "out of memory"))

/* What follows a tag, by the sign before its last two characters. */
static void close_tag(struct jinja_parser *p, bool is_block)
{
    char sign = p->token_end - p->token_start > 2 ? p->source[p->token_end - 3] : '\0';
    p->after_tag = sign == '-'               ? JINJA_DROP_SPACE
                   : is_block && sign != '+' ? JINJA_DROP_NEWLINE
                                             : JINJA_KEEP;
}

#define NAME() (*yylval = jinja_text_node(p, JINJA_NAME, yytext, (size_t)yyleng), TOKEN_NAME)
%}

%x COMMENT RAW STATEMENT CODE AFTER_DOT AFTER_IS

SPACE   [ \t\n\f\v]
NAME    [A-Za-z_][A-Za-z0-9_]*
DIGITS  [0-9]+(_[0-9]+)*
EXPONENT [eE][-+]?{DIGITS}
ENDRAW  "{%"[-+]?{SPACE}*endraw{SPACE}*[-+]?"%}"

%%
    struct jinja_parser *p = yyextra;
    size_t raw_start = 0;
    int opening_line = 0;

([^{]|\{[^{%#])+ |
\{                 { *yylval = jinja_scan_text(p, (size_t)yyleng); return TOKEN_TEXT; }
"{{"[-+]?          { BEGIN(CODE); return TOKEN_OPEN_PRINT; }
"{%"[-+]?          { BEGIN(STATEMENT); }
"{#"[-+]?          { BEGIN(COMMENT); opening_line = p->line; }
"{%"[-+]?{SPACE}*raw{SPACE}*-?"%}" {
    BEGIN(RAW);
    close_tag(p, false);
    raw_start = p->token_end;
    opening_line = p->line;
}

<COMMENT>{
[-+]?"#}"          { BEGIN(INITIAL); close_tag(p, true); }
.|\n
<<EOF>>            { jinja_syntax_error(p, opening_line, "this comment has no end"); }
}

<RAW>{
{ENDRAW} {
    size_t tag_start = p->token_start;
    p->token_start = raw_start;
    *yylval = jinja_scan_text(p, tag_start - raw_start);
    close_tag(p, true);
    BEGIN(INITIAL);
    return TOKEN_TEXT;
}
.|\n
<<EOF>>            { jinja_syntax_error(p, opening_line, "this 'raw' has no 'endraw'"); }
}

<STATEMENT>{
{SPACE}+
if                 { BEGIN(CODE); return TOKEN_TAG_IF; }
elif               { BEGIN(CODE); return TOKEN_TAG_ELIF; }
else               { BEGIN(CODE); return TOKEN_TAG_ELSE; }
endif              { BEGIN(CODE); return TOKEN_TAG_ENDIF; }
for                { BEGIN(CODE); return TOKEN_TAG_FOR; }
endfor             { BEGIN(CODE); return TOKEN_TAG_ENDFOR; }
set                { BEGIN(CODE); return TOKEN_TAG_SET; }
endset             { BEGIN(CODE); return TOKEN_TAG_ENDSET; }
macro              { BEGIN(CODE); return TOKEN_TAG_MACRO; }
endmacro           { BEGIN(CODE); return TOKEN_TAG_ENDMACRO; }
call               { BEGIN(CODE); return TOKEN_TAG_CALL; }
endcall            { BEGIN(CODE); return TOKEN_TAG_ENDCALL; }
filter             { BEGIN(CODE); return TOKEN_TAG_FILTER; }
endfilter          { BEGIN(CODE); return TOKEN_TAG_ENDFILTER; }
with               { BEGIN(CODE); return TOKEN_TAG_WITH; }
endwith            { BEGIN(CODE); return TOKEN_TAG_ENDWITH; }
generation         { BEGIN(CODE); return TOKEN_TAG_GENERATION; }
endgeneration      { BEGIN(CODE); return TOKEN_TAG_ENDGENERATION; }
break              { BEGIN(CODE); return TOKEN_TAG_BREAK; }
continue           { BEGIN(CODE); return TOKEN_TAG_CONTINUE; }
{NAME}             { jinja_syntax_error(p, p->line, "the tag '%.40s' is not supported", yytext); }
.                  { jinja_syntax_error(p, p->line, "expected the name of a tag after '{%%'"); }
}

<AFTER_DOT,AFTER_IS>{SPACE}+
<AFTER_IS>not      { return TOKEN_NOT; }
<AFTER_DOT>[0-9]+  { BEGIN(CODE); *yylval = jinja_scan_number(p, JINJA_INTEGER); return TOKEN_NUMBER; }
<AFTER_DOT,AFTER_IS>{NAME} { BEGIN(CODE); return NAME(); }
<AFTER_DOT,AFTER_IS>.      { BEGIN(CODE); KEEP_ONLY(0); }

<CODE>{
{SPACE}+
-?"}}" {
    if (p->open_brackets > 0) {
        KEEP_ONLY(1);
        p->open_brackets -= *yytext == '}';
        return *yytext;
    }
    BEGIN(INITIAL);
    close_tag(p, false);
    return TOKEN_CLOSE_PRINT;
}
[-+]?"%}"          { BEGIN(INITIAL); close_tag(p, true); return TOKEN_CLOSE_TAG; }
[([{]              { p->open_brackets++; return *yytext; }
[)\]}]             { p->open_brackets--; return *yytext; }
[-+*/%~|,:=<>]     { return *yytext; }
"."                { BEGIN(AFTER_DOT); return '.'; }
"**"               { return TOKEN_POWER; }
"//"               { return TOKEN_FLOOR_DIVIDE; }
"=="               { return TOKEN_EQUAL; }
"!="               { return TOKEN_UNEQUAL; }
"<="               { return TOKEN_LESS_OR_EQUAL; }
">="               { return TOKEN_GREATER_OR_EQUAL; }
and                { return TOKEN_AND; }
or                 { return TOKEN_OR; }
not                { return TOKEN_NOT; }
in                 { return TOKEN_IN; }
is                 { BEGIN(AFTER_IS); return TOKEN_IS; }
if                 { return TOKEN_IF; }
else               { return TOKEN_ELSE; }
[Tt]rue            { return TOKEN_TRUE; }
[Ff]alse           { return TOKEN_FALSE; }
[Nn]one            { return TOKEN_NONE; }
{NAME}             { return NAME(); }
{DIGITS}           { *yylval = jinja_scan_number(p, JINJA_INTEGER); return TOKEN_NUMBER; }
{DIGITS}(\.{DIGITS}{EXPONENT}?|{EXPONENT}) {
    *yylval = jinja_scan_number(p, JINJA_REAL);
    return TOKEN_NUMBER;
}
'([^'\\]|\\(.|\n))*' |
\"([^"\\]|\\(.|\n))*\" { *yylval = jinja_scan_string(p); return TOKEN_STRING; }
['"]               { jinja_syntax_error(p, p->line, "this string has no end"); }
[!-~]              { jinja_syntax_error(p, p->line, "unexpected '%c'", *yytext); }
.                  { jinja_syntax_error(p, p->line, "unexpected byte 0x%02x", (unsigned char)*yytext); }
}

%%

bool jinja_run_parser(struct jinja_parser *p)
{
    yyscan_t created;
    if (yylex_init_extra(p, &created) != 0)
        return ir_fail_memory(p->err);
    yyscan_t volatile scanner = created;
    if (setjmp(p->failed) == 0) {
        yy_scan_bytes(p->source, (int)p->size_bytes, scanner);
        jinja_yyparse(scanner, p);
    }
    yylex_destroy(scanner);
    return p->out->body != NULL;
}
