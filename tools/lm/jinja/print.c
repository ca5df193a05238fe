#include "tools/lm/jinja/print.h"

#include "tools/lm/jinja/sort.h"
#include "tools/lm/jinja/unicode.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

struct printer {
    struct jinja_machine *m;
    struct jinja_string out;
    const struct jinja_json_style *json; /* NULL for Python's repr. */
    int level;
};

static void put(struct printer *p, const char *text)
{
    jinja_puts(p->m, &p->out, text);
}

/* The fewest digits that read back the same, with an exponent where Python uses one. */
static void print_real(struct printer *p, double x)
{
    if (!isfinite(x)) {
        put(p, x < 0 ? "-" : "");
        put(p, isnan(x) ? (p->json ? "NaN" : "nan") : (p->json ? "Infinity" : "inf"));
        return;
    }
    char text[48];
    int decimals = 0;
    jinja_spend(p->m, 100);
    while (snprintf(text, sizeof text, "%.*e", decimals, x), strtod(text, NULL) != x)
        decimals++;
    int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10);
    if (exponent >= -4 && exponent < 16)
        snprintf(text, sizeof text, "%.*f", decimals > exponent ? decimals - exponent : 1, x);
    put(p, text);
}

static bool is_printable(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return c == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/* Leaves `out` empty for a character that stands for itself. */
static void escape(const struct printer *p, int32_t c, char quote, char out[16])
{
    const char *codes = p->json ? "\n\r\t\b\f" : "\n\r\t";
    const char *code = c > 0 && c < ' ' ? strchr(codes, c) : NULL;
    *out = '\0';
    if (code || c == '\\' || c == quote)
        snprintf(out, 16, "\\%c", code ? "nrtbf"[code - codes] : c);
    else if (!p->json && !is_printable(c))
        snprintf(out, 16, c < 0x100 ? "\\x%02x" : c < 0x10000 ? "\\u%04x" : "\\U%08x", c);
    else if (p->json && p->json->ascii && c >= 0x10000)
        snprintf(out, 16, "\\u%04x\\u%04x", (0xd7c0 + (c >> 10)) & 0xffff, 0xdc00 + (c & 0x3ff));
    else if (p->json && (c < ' ' || (p->json->ascii && c > '~')))
        snprintf(out, 16, "\\u%04x", c);
}

static void print_quoted(struct printer *p, struct jinja_string s)
{
    bool has_single = s.length && memchr(s.bytes, '\'', s.length);
    const char *quote = p->json || (has_single && !memchr(s.bytes, '"', s.length)) ? "\"" : "'";
    if (s.is_markup && !p->json)
        jinja_fail(p->m, "showing a 'safe' string within a list or a dict is not supported");
    put(p, quote);
    size_t copied = 0;
    jinja_spend(p->m, s.length / 4);
    for (size_t at = 0; at < s.length; at += utf8_size(s.bytes[at])) {
        char escaped[16];
        escape(p, utf8_code_point(s.bytes + at), *quote, escaped);
        if (!*escaped)
            continue;
        jinja_append(p->m, &p->out, jinja_substring(s, copied, at));
        jinja_append_marked(p->m, &p->out, jinja_literal(escaped), jinja_mark_at(s, at));
        copied = at + utf8_size(s.bytes[at]);
    }
    jinja_append(p->m, &p->out, jinja_substring(s, copied, s.length));
    put(p, quote);
}

static void print_value(struct printer *p, struct jinja_value x);

static void start_line(struct printer *p)
{
    if (!p->json || !p->json->indent)
        return;
    put(p, "\n");
    for (int i = 0; i < p->level; i++)
        jinja_append(p->m, &p->out, *p->json->indent);
}

static void print_key(struct printer *p, struct jinja_value key)
{
    bool gains_quotes = p->json && key.kind != JINJA_STRING;
    if (gains_quotes && key.kind != JINJA_NONE && !jinja_is_number(key))
        jinja_refuse(p->m, "a key in JSON", key);
    put(p, gains_quotes ? "\"" : "");
    print_value(p, key);
    put(p, gains_quotes ? "\"" : "");
    jinja_append(p->m, &p->out, p->json ? p->json->key_separator : jinja_literal(": "));
}

static void print_collection(struct printer *p, struct jinja_value x)
{
    bool is_dict = x.kind == JINJA_DICT, is_tuple = x.kind == JINJA_TUPLE && !p->json;
    struct jinja_list items = jinja_iterate(p->m, x);
    if (is_dict && p->json && p->json->sorted)
        items = jinja_sort(p->m, items, items, false);
    put(p, is_dict ? "{" : is_tuple ? "(" : "[");
    p->level++;
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0)
            jinja_append(p->m, &p->out, p->json ? p->json->item_separator : jinja_literal(", "));
        start_line(p);
        if (is_dict)
            print_key(p, items.items[i]);
        print_value(p, !is_dict                     ? items.items[i]
                       : p->json && p->json->sorted ? *jinja_find(p->m, x.dict, items.items[i])
                                                    : x.dict->items[2 * i + 1]);
    }
    p->level--;
    if (items.count > 0)
        start_line(p);
    put(p, is_dict ? "}" : !is_tuple ? "]" : items.count == 1 ? ",)" : ")");
}

static void print_value(struct printer *p, struct jinja_value x)
{
    char digits[24];
    jinja_enter(p->m);
    if (x.kind == JINJA_NONE)
        put(p, p->json ? "null" : "None");
    else if (x.kind == JINJA_BOOL)
        put(p, x.integer ? (p->json ? "true" : "True") : (p->json ? "false" : "False"));
    else if (x.kind == JINJA_INT)
        snprintf(digits, sizeof digits, "%" PRId64, x.integer), put(p, digits);
    else if (x.kind == JINJA_FLOAT)
        print_real(p, x.real);
    else if (x.kind == JINJA_STRING)
        print_quoted(p, *x.string);
    else if (x.kind == JINJA_LIST || x.kind == JINJA_TUPLE || x.kind == JINJA_DICT)
        print_collection(p, x);
    else if (x.kind == JINJA_UNDEFINED && !p->json)
        put(p, "Undefined");
    else
        jinja_refuse(p->m, p->json ? "JSON" : "text", x);
    jinja_leave(p->m);
}

static struct jinja_string repr(struct jinja_machine *m, struct jinja_value x)
{
    return jinja_json(m, x, NULL);
}

struct jinja_string jinja_json(struct jinja_machine *m, struct jinja_value x,
                               const struct jinja_json_style *style)
{
    struct printer p = {.m = m, .json = style};
    print_value(&p, x);
    return p.out;
}

struct jinja_string jinja_str(struct jinja_machine *m, struct jinja_value x)
{
    if (x.kind == JINJA_UNDEFINED)
        return jinja_literal("");
    return x.kind == JINJA_STRING ? *x.string : repr(m, x);
}

struct jinja_string jinja_percent_format(struct jinja_machine *m, struct jinja_string format,
                                         struct jinja_value arguments)
{
    struct jinja_list given = {&arguments, 1, 0};
    if (arguments.kind == JINJA_TUPLE)
        given = *arguments.list;
    struct jinja_string out = {0};
    size_t copied = 0, used = 0;
    for (size_t at; (at = jinja_search(m, format, jinja_literal("%"), copied)) != JINJA_NOT_FOUND;
         copied = at + 2) {
        char letter = at + 1 < format.length ? format.bytes[at + 1] : ' ';
        jinja_append(m, &out, jinja_substring(format, copied, at + (letter == '%')));
        if (letter == '%')
            continue;
        if (used == given.count)
            jinja_fail(m, "this format needs more values");
        struct jinja_value x = given.items[used++];
        if (format.is_markup ||
            (letter != 's' && letter != 'r' && (letter != 'd' || x.kind != JINJA_INT)))
            jinja_fail(m, "of the formats, only %%s, %%r and %%d of an int are supported");
        jinja_append(m, &out, letter == 's' ? jinja_str(m, x) : repr(m, x));
    }
    if (used < given.count)
        jinja_fail(m, "this format needs fewer values");
    jinja_append(m, &out, jinja_substring(format, copied, format.length));
    return out;
}

static struct jinja_value field_value(struct jinja_call *call, const char *field, size_t *next)
{
    char *end;
    size_t index = *field ? strtoul(field, &end, 10) : (*next)++;
    const struct jinja_value *value = NULL;
    if (*field && *end)
        value = jinja_find_name(call->m, &call->keywords, field);
    else if (index < call->arguments.count)
        value = &call->arguments.items[index];
    if (!value)
        jinja_fail(call->m, "the field {%s} has no value, or is of a kind that is not supported",
                   field);
    return *value;
}

struct jinja_string jinja_brace_format(struct jinja_call *call, struct jinja_string format)
{
    struct jinja_machine *m = call->m;
    struct jinja_string out = {0};
    for (size_t at = 0, next = 0; at < format.length; at++) {
        char c = format.bytes[at];
        bool is_brace = c == '{' || c == '}';
        bool is_doubled = is_brace && at + 1 < format.length && format.bytes[at + 1] == c;
        if (!is_brace || is_doubled) {
            jinja_append(m, &out, jinja_substring(format, at, at + 1));
            at += is_doubled;
            continue;
        }
        size_t end = jinja_search(m, format, jinja_literal("}"), at);
        if (c == '}' || end == JINJA_NOT_FOUND)
            jinja_fail(m, "this format has a '%c' with no partner", c);
        const char *field = jinja_c_string(m, jinja_substring(format, at + 1, end));
        jinja_append(m, &out, jinja_str(m, field_value(call, field, &next)));
        at = end;
    }
    return out;
}
