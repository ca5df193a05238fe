/* The tokens of GIR. A location is a byte offset. After reporting an error a rule returns the
 * error token, which sends the parser into recovery without a second message. */
%option reentrant bison-bridge bison-locations noyywrap nodefault
%option 8bit full batch never-interactive noinput nounput warn
%option prefix="gir_yy" extra-type="struct gir_parser *"

%{
#include "compiler/frontend/gir/parser.tab.h"

#define YYSTYPE GIR_YYSTYPE
#define YYLTYPE GIR_YYLTYPE

#define YY_USER_ACTION                       \
    *yylloc = p->token_start = p->token_end; \
    p->token_end += (uint32_t)yyleng;

/* gir_read_source decides how much to read. */
#define YY_READ_BUF_SIZE INT32_MAX
#define YY_INPUT(buffer, count, room) ((count) = gir_read_source(yyextra, buffer, room))

/* Naming flex's own handler keeps it from being reported as unused. */
#define YY_FATAL_ERROR(message) \
    ((void)yy_fatal_error, longjmp(yyget_extra(yyscanner)->out_of_memory, 1))

#define FAIL(offset, ...)                         \
    do {                                          \
        gir_syntax_error(p, offset, __VA_ARGS__); \
        return TOKEN_GIR_YYerror;                 \
    } while (0)

/* Leaves the string, and scans the newline that ended it again. */
#define ABANDON_STRING(message)         \
    do {                                \
        BEGIN(INITIAL);                 \
        yyless(0);                      \
        p->token_end = p->token_start;  \
        FAIL(p->string_start, message); \
    } while (0)

#define TEXT(bytes, length)                                       \
    (yylval->node = gir_text_node(p, *yylloc, bytes, length), TOKEN_TEXT)
#define NUMBER(value) (yylval->number = (value), TOKEN_NUMBER)

static int scan_number(struct gir_parser *p, const char *text, int length, YYSTYPE *out)
{
    return gir_scan_number(p, text, (size_t)length, &out->number) ? TOKEN_NUMBER
                                                                  : TOKEN_GIR_YYerror;
}
%}

%x QUOTED
%s EMBEDDED

DIGITS    [0-9]+
NUMBER    ({DIGITS}\.?[0-9]*|\.{DIGITS})([eE][-+]?{DIGITS})?
NAME      [A-Za-z_][A-Za-z0-9_]*
SIZE      [1-9][0-9]{0,8}
TYPE      (f16|f32|i32|bool)\[{SIZE}(," "?{SIZE})*\]
NON_ASCII [\xc2-\xf4][\x80-\xbf]{1,3}

%%

%{
    struct gir_parser *p = yyextra;
    if (gir_starts_statement(p) && (yylval->nodes = gir_scan_plain_lines(p)).first) {
        *yylloc = p->token_start;
        p->bytes_read = p->read_start = p->token_end;
        YY_FLUSH_BUFFER;
        return TOKEN_PLAIN_LINES;
    }
%}

<QUOTED>{
    [^"\\{\n\0]+        return TEXT(yytext, (size_t)yyleng);
    \\["\\{}]           return TEXT(yytext + 1, 1);
    \\n                 return TEXT("\n", 1);
    \\r                 return TEXT("\r", 1);
    \\t                 return TEXT("\t", 1);
    \0|\\x00            FAIL(*yylloc, "a string cannot hold a zero byte");
    \\x[0-9A-Fa-f]{2}   return TEXT(&(char){(char)strtol(yytext + 2, NULL, 16)}, 1);
    \\                  FAIL(*yylloc, "unknown escape; there are \\\" \\\\ \\{ \\} \\n \\r \\t \\xHH");
    "{"                 { BEGIN(EMBEDDED); return TOKEN_EMBED; }
    \"                  { BEGIN(INITIAL); return TOKEN_UNQUOTE; }
    \n                  ABANDON_STRING("this string has no closing '\"'");
}

<EMBEDDED>{
    "}"                 { BEGIN(QUOTED); return TOKEN_END_EMBED; }
    \n                  ABANDON_STRING("this string has a '{' with no '}'; write '\\{' for a brace");
    \"                  {
                            BEGIN(INITIAL);
                            FAIL(p->string_start, "this string has a '{' with no '}'; write '\\{' for a brace");
                        }
}

<QUOTED,EMBEDDED><<EOF>> {
                            BEGIN(INITIAL);
                            FAIL(p->string_start, "this string has no closing '\"'");
                        }

[ \t\r]+                |
("#"|"//")[^\n]*        /* Skipped. */;
\r?\n                   if (gir_scan_newline(p)) return TOKEN_NEWLINE;
\"                      { BEGIN(QUOTED); p->string_start = *yylloc; return TOKEN_QUOTE; }

"and"                   return TOKEN_AND;
"else"                  return TOKEN_ELSE;
"for"                   return TOKEN_FOR;
"func"                  return TOKEN_FUNC;
"graph"                 return TOKEN_GRAPH;
"host"                  return TOKEN_HOST;
"if"                    return TOKEN_IF;
"import"                return TOKEN_IMPORT;
"in"                    return TOKEN_IN;
"kernel"                return TOKEN_KERNEL;
"not"                   return TOKEN_NOT;
"or"                    return TOKEN_OR;
"output"                return TOKEN_OUTPUT;
"param"                 return TOKEN_PARAM;
"return"                { p->last_effect = *yylloc; return TOKEN_RETURN; }
"weights"               return TOKEN_WEIGHTS;
"false"                 return NUMBER(0);
"true"                  return NUMBER(1);
"inf"                   return NUMBER(INFINITY);
{TYPE}                  { yylval->node = gir_type_node(p, *yylloc, yytext, (size_t)yyleng); return TOKEN_TYPE; }
{NAME}                  { yylval->symbol = gir_scan_name(p, yytext, (size_t)yyleng); return TOKEN_NAME; }

{DIGITS}/".."           return scan_number(p, yytext, yyleng, yylval);
{NUMBER}                return scan_number(p, yytext, yyleng, yylval);
{NUMBER}{NAME}          FAIL(*yylloc, "'%.40s' is neither a number nor a name", yytext);

"..."/[ \t\r\n]*[,\]]   return TOKEN_ELLIPSIS;
".."                    return TOKEN_DOTS;
"<="                    return TOKEN_LESS_OR_EQUAL;
">="                    return TOKEN_GREATER_OR_EQUAL;
"=="                    return TOKEN_EQUAL;
"!="                    return TOKEN_UNEQUAL;
[-+*/%<>,:]" "?         return *yytext;
"="" "?                 { if (!p->open_brackets) p->last_effect = *yylloc; return '='; }
[(\[]                   { if (!p->open_brackets++) p->outermost_bracket = *yylloc; return *yytext; }
[)\]]                   { p->open_brackets -= p->open_brackets > 0; return *yytext; }
[{}]                    {
                            if (p->recovering) p->open_brackets = 0;
                            if (*yytext == '{') p->last_effect = *yylloc;
                            p->open_braces += *yytext == '{' ? 1 : -1;
                            return *yytext;
                        }

{NON_ASCII}|.           { gir_stray_character(p, yytext, (size_t)yyleng); return TOKEN_GIR_YYerror; }
<<EOF>>                 { *yylloc = p->token_start = p->token_end; return TOKEN_END; }

%%

void gir_scan_and_parse(struct gir_parser *p)
{
    if (yylex_init_extra(p, &p->scanner) != 0) {
        p->unit->arena.failed = true;
        return;
    }
    if (setjmp(p->out_of_memory) == 0)
        gir_yyparse(p->scanner, p);
    else
        p->unit->arena.failed = true;
    yylex_destroy(p->scanner);
}
