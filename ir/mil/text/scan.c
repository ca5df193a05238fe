/* Cuts MIL text into tokens. Apple's compiler writes no comments, but `//` ones are skipped. */
#include "ir/mil/text/parser.h"

#include "ir/support/encoding.h"

#include <stdio.h>

#define MAX_NESTING 64
#define MAX_ERRORS 20
#define MAX_QUOTED_BYTES 40

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool is_letter(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static const char *skip_blank(const char *at, const char *end)
{
    while (at < end) {
        if (is_space(*at)) {
            at++;
        } else if (*at == '/' && end - at > 1 && at[1] == '/') {
            while (at < end && *at != '\n')
                at++;
        } else {
            break;
        }
    }
    return at;
}

static const char *skip_name(const char *at, const char *end)
{
    while (at < end && (is_letter(*at) || is_digit(*at) || *at == '@'))
        at++;
    return at;
}

/* Takes all that could belong to a number, and leaves the judging to the conversion. */
static const char *skip_number(const char *at, const char *end)
{
    for (at++; at < end; at++) {
        bool exponent_sign = (*at == '+' || *at == '-') && strchr("eEpP", at[-1]);
        if (!is_digit(*at) && !is_letter(*at) && *at != '.' && !exponent_sign)
            break;
    }
    return at;
}

/* The closing quote, or where the line ends without one. */
static const char *string_end(const char *at, const char *end)
{
    for (at++; at < end && *at != '"'; at++) {
        if (*at == '\\' && at + 1 < end)
            at++;
        if (*at == '\n' || *at == '\0')
            break;
    }
    return at;
}

static const char *skip_string(struct mil_parser *p, const char *at)
{
    at = string_end(at, p->end);
    if (at == p->end || *at != '"')
        mil_syntax_error(p, "this string has no closing quote");
    return at + 1;
}

static const char *skip_token(struct mil_parser *p, const char *at)
{
    char c = *at;
    if (is_letter(c)) {
        p->token.kind = TOKEN_NAME;
        return skip_name(at, p->end);
    }
    if (c == '-' && p->end - at > 1 && at[1] == '>') {
        p->token.kind = TOKEN_ARROW;
        return at + 2;
    }
    if (is_digit(c) || c == '-' || c == '+' || c == '.') {
        p->token.kind = TOKEN_NUMBER;
        return skip_number(at, p->end);
    }
    if (c == '"') {
        p->token.kind = TOKEN_STRING;
        return skip_string(p, at);
    }
    if (c < '!' || c > '~')
        mil_syntax_error(p, "stray byte 0x%02x; MIL is ASCII text", (unsigned char)c);
    p->token.kind = (unsigned char)c;
    return at + 1;
}

static void move_to(struct mil_parser *p, const char *to)
{
    for (; p->next < to; p->next++) {
        if (*p->next == '\n') {
            p->line.line++;
            p->line_start = p->next + 1;
        }
    }
}

void mil_advance(struct mil_parser *p)
{
    p->previous_end = p->next;
    const char *start = skip_blank(p->next, p->end);
    move_to(p, start);
    p->token = (struct mil_token){.kind = TOKEN_END, .text = start, .loc = p->line};
    p->token.loc.column = (uint32_t)(start - p->line_start) + 1;
    p->next = start < p->end ? skip_token(p, start) : start;
    p->token.length = (size_t)(p->next - start);
}

/* This reads bytes, since the fault may be in a token. A string that is never closed has swallowed
 * the ';', so the end of its line does as well. */
bool mil_skip_statement(struct mil_parser *p, const struct mil_token *first)
{
    int braces = 0;
    for (const char *at = first->text; (at = skip_blank(at, p->end)) < p->end; at++) {
        bool ends = *at == ';';
        if (*at == '"') {
            at = string_end(at, p->end);
            if (at == p->end)
                break;
            ends = *at != '"';
        }
        if (at >= p->token.text && braces <= 0 && (ends || *at == '}')) {
            p->next = p->token.text;
            move_to(p, ends ? at + 1 : at);
            return true;
        }
        braces += (*at == '{') - (*at == '}');
    }
    return false;
}

void mil_scan_start(struct mil_parser *p, const struct ir_source *source)
{
    p->next = p->line_start = source->text ? source->text : "";
    p->end = p->next + source->size_bytes;
    p->line = (struct ir_loc){.source = source, .line = 1};
    p->next += ir_byte_order_mark_size(p->next, (size_t)(p->end - p->next));
    mil_advance(p);
}

bool mil_starts_with_program(const char *text, size_t size_bytes)
{
    const char *end = text + size_bytes;
    const char *word = skip_blank(text + ir_byte_order_mark_size(text, size_bytes), end);
    size_t length = strlen("program");
    return (size_t)(skip_name(word, end) - word) == length && memcmp(word, "program", length) == 0;
}

char mil_peek(const struct mil_parser *p)
{
    const char *at = skip_blank(p->next, p->end);
    return at < p->end ? *at : '\0';
}

bool mil_at_word(const struct mil_parser *p, const char *word)
{
    return p->token.kind == TOKEN_NAME && p->token.text[0] == word[0] &&
           strlen(word) == p->token.length && memcmp(p->token.text, word, p->token.length) == 0;
}

bool mil_accept(struct mil_parser *p, int kind)
{
    if (p->token.kind != kind)
        return false;
    mil_advance(p);
    return true;
}

void mil_expect(struct mil_parser *p, int kind, const char *expectation)
{
    if (!mil_accept(p, kind))
        mil_unexpected(p, expectation);
}

void mil_expect_word(struct mil_parser *p, const char *word)
{
    if (!mil_at_word(p, word)) {
        char quoted[MAX_QUOTED_BYTES];
        snprintf(quoted, sizeof quoted, "'%s'", word);
        mil_unexpected(p, quoted);
    }
    mil_advance(p);
}

static void unquote(char *string)
{
    char *to = string;
    for (const char *from = string + 1; *from != '"'; from++) {
        if (*from == '\\' && (from[1] == '"' || from[1] == '\\'))
            from++;
        *to++ = *from;
    }
    *to = '\0';
}

const char *mil_take_text(struct mil_parser *p, int kind, const char *expectation)
{
    if (p->token.kind != kind)
        mil_unexpected(p, expectation);
    char *text = ir_arena_strndup(&p->program->arena, p->token.text, p->token.length);
    if (!text)
        mil_out_of_memory(p);
    if (kind == TOKEN_STRING)
        unquote(text);
    mil_advance(p);
    return text;
}

void mil_descend(struct mil_parser *p)
{
    if (++p->depth > MAX_NESTING)
        mil_syntax_error(p, "nested more than %d deep", MAX_NESTING);
}

void *mil_keep(struct mil_parser *p, const void *bytes, size_t size_bytes)
{
    void *copy = size_bytes ? ir_arena_copy(&p->program->arena, bytes, size_bytes) : NULL;
    if (size_bytes && !copy)
        mil_out_of_memory(p);
    return copy;
}

void mil_syntax_error(struct mil_parser *p, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_vreport(p->diags, IR_ERROR, p->token.loc, format, args);
    va_end(args);
    if (++p->error_count == MAX_ERRORS) {
        ir_report(p->diags, IR_NOTE, (struct ir_loc){0}, "stopped after %d errors", MAX_ERRORS);
        p->hopeless = true;
    }
    longjmp(*p->escape, 1);
}

void mil_unexpected(struct mil_parser *p, const char *expectation)
{
    if (p->token.kind == TOKEN_END)
        mil_syntax_error(p, "expected %s, found the end of the file", expectation);
    bool cut = p->token.length > MAX_QUOTED_BYTES;
    mil_syntax_error(p, "expected %s, found '%.*s%s'", expectation,
                     cut ? MAX_QUOTED_BYTES : (int)p->token.length, p->token.text,
                     cut ? "..." : "");
}

void mil_out_of_memory(struct mil_parser *p)
{
    p->hopeless = true;
    mil_syntax_error(p, "out of memory");
}
