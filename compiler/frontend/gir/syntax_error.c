/* Wording syntax errors, and finding where the next statement starts after one. */
#include "compiler/frontend/gir/parse.h"

enum { SHOWN_TOKEN_BYTES = 40 };

void gir_syntax_error(struct gir_parser *p, uint32_t offset, const char *format, ...)
{
    if (p->recovering)
        return;
    p->recovering = p->had_error = true;
    va_list args;
    va_start(args, format);
    ir_vreport(&p->unit->reporter.diags, IR_ERROR, gir_locate(p->source, offset, 0), format, args);
    va_end(args);
}

void gir_stray_character(struct gir_parser *p, const char *text, size_t length)
{
    unsigned char byte = (unsigned char)*text;
    const char *advice = "";
    if (byte == ';')
        advice = "; a newline ends a statement";
    else if (byte == '\'')
        advice = "; strings are in double quotes";
    else if (byte == '!' || byte == '&' || byte == '|')
        advice = "; the logical operators are 'and', 'or' and 'not'";
    if (length == 1 && (byte < ' ' || byte > '~'))
        gir_syntax_error(p, p->token_start, "stray byte 0x%02x; GIR is UTF-8 text", byte);
    else
        gir_syntax_error(p, p->token_start, "stray character '%s'%s", text, advice);
}

static size_t indentation(const struct gir_parser *p, uint32_t line_start)
{
    return strspn(p->source->text + line_start, " \t");
}

/* Brackets cannot be trusted after an error, but people indent the lines that continue one. */
static bool looks_like_new_statement(const struct gir_parser *p, uint32_t line_start)
{
    size_t indent = indentation(p, line_start);
    return indent <= indentation(p, p->statement_line) &&
           !strchr(")]\r\n", p->source->text[line_start + indent]);
}

bool gir_scan_newline(struct gir_parser *p)
{
    if (p->open_brackets && !(p->recovering && looks_like_new_statement(p, p->token_end))) {
        p->last_effect = p->token_start;
        return false;
    }
    p->open_brackets = 0;
    p->statement_line = p->token_end;
    return true;
}

static uint32_t token_line_start(const struct gir_parser *p)
{
    return p->token_start + 1 - gir_locate(p->source, p->token_start, 0).column;
}

static bool token_is_first_on_line(const struct gir_parser *p)
{
    uint32_t line_start = token_line_start(p);
    return line_start + indentation(p, line_start) == p->token_start;
}

/* A bracket that is never closed shows only lines later, where the fault is not. */
static bool bracket_was_left_open(const struct gir_parser *p)
{
    if (!p->open_brackets)
        return false;
    if (p->token_start == p->source->size_bytes)
        return true;
    uint32_t line_start = token_line_start(p);
    return line_start > p->outermost_bracket && token_is_first_on_line(p) &&
           looks_like_new_statement(p, line_start);
}

static bool is_among(const char *name, const char *const *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strcmp(name, names[i]) == 0)
            return true;
    return false;
}

/* A token that can only start one kind of thing stands for all the tokens that can start it. */
static const char *summarize(const char *const *expected, size_t count)
{
    if (is_among("'graph'", expected, count))
        return "'graph', 'func', 'param', 'import' or 'weights'";
    if (is_among("'for'", expected, count))
        return "a statement or '}'";
    if (is_among("a number", expected, count))
        return "an expression";
    if (is_among("text", expected, count))
        return "the rest of the string";
    return NULL;
}

/* Leaves out the tokens that would only make the operand or the argument before them longer. */
static void append_expected(struct ir_text *out, const char *const *expected, size_t count)
{
    static const char *const continuations[] = {"'+'",  "'-'",   "'*'",  "'/'",  "'%'",
                                                "'<'",  "'<='",  "'>'",  "'>='", "'=='",
                                                "'!='", "'and'", "'or'", "'['",  "'('"};
    bool after_operand = is_among("'['", expected, count);
    bool in_arguments = is_among("')'", expected, count);
    const char *pending = NULL;
    for (size_t i = 0; i < count; i++) {
        if (after_operand && is_among(expected[i], continuations, IR_COUNT_OF(continuations)))
            continue;
        if (in_arguments && strcmp(expected[i], "'='") == 0)
            continue;
        if (pending)
            ir_text_printf(out, "%s%s", out->length ? ", " : "", pending);
        pending = expected[i];
    }
    ir_text_printf(out, "%s%s", out->length ? " or " : "", pending ? pending : "an operator");
}

static void append_found(struct ir_text *out, const struct gir_parser *p, const char *found)
{
    int length = (int)(p->token_end - p->token_start);
    if (is_among(found, (const char *[]){"a name", "a number", "a type"}, 3))
        ir_text_printf(out, "'%.*s'", length < SHOWN_TOKEN_BYTES ? length : SHOWN_TOKEN_BYTES,
                       p->source->text + p->token_start);
    else if (found[0] == '\'' && found[1] >= 'a' && found[1] <= 'z')
        ir_text_printf(out, "the keyword %s", found);
    else
        ir_text_puts(out, found);
}

void gir_unexpected_token(struct gir_parser *p, const char *found, const char *const *expected,
                          size_t expected_count)
{
    struct ir_text wanted = {0}, seen = {0};
    const char *summary = summarize(expected, expected_count);
    if (summary)
        ir_text_puts(&wanted, summary);
    else
        append_expected(&wanted, expected, expected_count);
    append_found(&seen, p, found);

    if (bracket_was_left_open(p)) {
        char bracket = p->source->text[p->outermost_bracket];
        gir_syntax_error(p, p->outermost_bracket, "expected '%c' to close this '%c', found %s",
                         bracket == '(' ? ')' : ']', bracket, ir_text_string(&seen));
    } else if (strcmp(found, "'else'") == 0 && token_is_first_on_line(p) &&
               is_among("'for'", expected, expected_count)) {
        gir_syntax_error(p, p->token_start, "'else' must stand on the line of its '}'");
    } else {
        gir_syntax_error(p, p->token_start, "expected %s, found %s", ir_text_string(&wanted),
                         ir_text_string(&seen));
    }
    ir_text_fini(&wanted);
    ir_text_fini(&seen);
}
