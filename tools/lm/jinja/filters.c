/* The filters that make a string or a number of one value. */
#include "tools/lm/jinja/builtins.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

static struct jinja_string subject(struct jinja_call *call)
{
    return jinja_str(call->m, call->self);
}

static struct jinja_value or_default(struct jinja_call *call)
{
    struct jinja_value given[] = {jinja_text(call->m, jinja_literal("")), jinja_bool(false)};
    jinja_bind(call, "default_value boolean", 0, given);
    bool is_missing =
        call->self.kind == JINJA_UNDEFINED || (jinja_truth(given[1]) && !jinja_truth(call->self));
    return is_missing ? given[0] : call->self;
}

static struct jinja_value length(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    return jinja_int((int64_t)jinja_length(call->m, call->self));
}

static struct jinja_value string(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    struct jinja_string s = subject(call);
    s.is_markup |= strcmp(call->name, "safe") == 0;
    return jinja_text(call->m, *call->name == 'e' ? jinja_escape_html(call->m, s) : s);
}

static struct jinja_value recase(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    enum jinja_case to = *call->name == 'u'   ? JINJA_UPPER
                         : *call->name == 'l' ? JINJA_LOWER
                         : *call->name == 't' ? JINJA_TITLE
                                              : JINJA_CAPITAL;
    struct jinja_string s = jinja_recase(call->m, subject(call), to);
    s.is_markup &= to != JINJA_TITLE;
    return jinja_text(call->m, s);
}

static struct jinja_value trim(struct jinja_call *call)
{
    struct jinja_value characters = JINJA_NONE_VALUE;
    jinja_bind(call, "chars", 0, &characters);
    return jinja_text(call->m, jinja_strip(call, subject(call), characters, JINJA_BOTH));
}

static struct jinja_value replace(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value given[3] = {[2] = JINJA_NONE_VALUE};
    jinja_bind(call, "old new count", 2, given);
    int64_t most = given[2].kind == JINJA_NONE ? -1 : jinja_expect_int(call, given[2]);
    return jinja_text(
        m, jinja_replace(m, subject(call), jinja_str(m, given[0]), jinja_str(m, given[1]), most));
}

/* A string stands for itself, and a number for so many spaces. */
static const struct jinja_string *indentation(struct jinja_call *call, struct jinja_value width)
{
    if (width.kind == JINJA_STRING)
        return width.string;
    struct jinja_value space = jinja_text(call->m, jinja_literal(" "));
    return jinja_binary(call->m, JINJA_MULTIPLY, space, jinja_int(jinja_expect_int(call, width)))
        .string;
}

static struct jinja_value indent(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value given[] = {jinja_int(4), jinja_bool(false), jinja_bool(false)};
    jinja_bind(call, "width first blank", 0, given);
    struct jinja_string margin = *indentation(call, given[0]);
    struct jinja_string s = jinja_expect_string(call, call->self), out = {.is_markup = s.is_markup};
    jinja_puts(m, &s, "\n");
    struct jinja_list lines = jinja_split_lines(m, s, false);
    for (size_t i = 0; i < lines.count; i++) {
        jinja_puts(m, &out, i ? "\n" : "");
        if (i == 0 ? jinja_truth(given[1]) : jinja_truth(given[2]) || jinja_truth(lines.items[i]))
            jinja_append(m, &out, margin);
        jinja_append(m, &out, *lines.items[i].string);
    }
    return jinja_text(m, out);
}

static struct jinja_value format(struct jinja_call *call)
{
    if (call->keywords.count)
        jinja_fail(call->m, "'format' with keywords is not supported");
    struct jinja_value values = {JINJA_TUPLE, .list = &call->arguments};
    return jinja_text(call->m, jinja_percent_format(call->m, subject(call), values));
}

/* transformers' own, which leaves HTML alone and keys in their order. */
static struct jinja_value to_json(struct jinja_call *call)
{
    struct jinja_value given[] = {jinja_bool(false), JINJA_NONE_VALUE, JINJA_NONE_VALUE,
                                  jinja_bool(false)};
    jinja_bind(call, "ensure_ascii indent separators sort_keys", 0, given);
    bool has_lines = given[1].kind != JINJA_NONE;
    struct jinja_json_style style = {jinja_truth(given[0]), jinja_truth(given[3]),
                                     has_lines ? indentation(call, given[1]) : NULL,
                                     jinja_literal(has_lines ? "," : ", "), jinja_literal(": ")};
    if (given[2].kind != JINJA_NONE) {
        struct jinja_list separators = jinja_iterate(call->m, given[2]);
        if (separators.count != 2)
            jinja_fail(call->m, "'tojson' needs two separators");
        style.item_separator = jinja_expect_string(call, separators.items[0]);
        style.key_separator = jinja_expect_string(call, separators.items[1]);
    }
    return jinja_text(call->m, jinja_json(call->m, call->self, &style));
}

/* The subject as Python's float() takes it, and exactly if it spells an int. None if it is neither.
 */
static struct jinja_value to_number(struct jinja_call *call)
{
    if (call->self.kind == JINJA_UNDEFINED)
        jinja_refuse(call->m, call->name, call->self);
    if (call->self.kind != JINJA_STRING)
        return jinja_is_number(call->self) ? call->self : JINJA_NONE_VALUE;
    struct jinja_string s = jinja_strip(call, subject(call), JINJA_NONE_VALUE, JINJA_BOTH);
    const char *text = jinja_c_string(call->m, s);
    for (size_t i = 0; i < s.length; i++)
        if (text[i] & 0x80 || (text[i] == '_' && i > 0 && strchr("0123456789", text[i - 1])))
            jinja_fail(call->m, "'%s' is supported only on digits in ASCII, with no '_'",
                       call->name);
    char *end;
    errno = 0;
    int64_t integer = strtoll(text, &end, 10);
    if (s.length && end == text + s.length && !errno)
        return jinja_int(integer);
    double real = strtod(text, &end);
    bool is_real = s.length && end == text + s.length && !strpbrk(text, "xX(");
    return is_real ? jinja_float(real) : JINJA_NONE_VALUE;
}

static struct jinja_value to_int(struct jinja_call *call)
{
    struct jinja_value otherwise = jinja_int(0);
    jinja_bind(call, "default", 0, &otherwise);
    struct jinja_value x = to_number(call);
    if (jinja_is_integer(x))
        return jinja_int(x.integer);
    if (x.kind == JINJA_NONE || isnan(x.real))
        return otherwise;
    if (fabs(x.real) >= 0x1p63)
        jinja_fail(call->m, "integers beyond 64 bits are not supported");
    return jinja_int((int64_t)x.real);
}

static struct jinja_value to_float(struct jinja_call *call)
{
    struct jinja_value otherwise = jinja_float(0);
    jinja_bind(call, "default", 0, &otherwise);
    struct jinja_value x = to_number(call);
    return x.kind == JINJA_NONE ? otherwise : jinja_float(jinja_real(x));
}

static struct jinja_value absolute(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    if (call->self.kind == JINJA_FLOAT)
        return jinja_float(fabs(call->self.real));
    int64_t sign = jinja_expect_int(call, call->self) < 0 ? -1 : 1;
    return jinja_binary(call->m, JINJA_MULTIPLY, call->self, jinja_int(sign));
}

static struct jinja_value rounded(struct jinja_call *call)
{
    struct jinja_value given[] = {jinja_int(0), jinja_text(call->m, jinja_literal("common"))};
    jinja_bind(call, "precision method", 0, given);
    int64_t digits = jinja_expect_int(call, given[0]);
    struct jinja_string method = jinja_expect_string(call, given[1]);
    if (!jinja_is_number(call->self))
        jinja_refuse(call->m, "'round'", call->self);
    if (digits < 0 || digits > 18)
        jinja_fail(call->m, "'round' is supported only for 0 to 18 digits");
    double x = jinja_real(call->self), scale = pow(10, (double)digits);
    if (jinja_string_is(method, "ceil") || jinja_string_is(method, "floor"))
        return jinja_float((*method.bytes == 'c' ? ceil(x * scale) : floor(x * scale)) / scale +
                           0.0);
    if (!jinja_string_is(method, "common"))
        jinja_fail(call->m, "the method of 'round' must be common, ceil or floor");
    char text[400];
    snprintf(text, sizeof text, "%.*f", (int)digits, x);
    jinja_spend(call->m, 100);
    return call->self.kind == JINJA_FLOAT ? jinja_float(strtod(text, NULL))
                                          : jinja_int(call->self.integer);
}

/* clang-format off */
const struct jinja_builtin jinja_filters[] = {
    {"default", or_default}, {"d", or_default}, {"length", length}, {"count", length},
    {"string", string}, {"safe", string}, {"escape", string}, {"e", string},
    {"upper", recase}, {"lower", recase}, {"title", recase}, {"capitalize", recase},
    {"trim", trim}, {"replace", replace}, {"indent", indent}, {"format", format},
    {"tojson", to_json}, {"int", to_int}, {"float", to_float}, {"abs", absolute},
    {"round", rounded}, {0},
};
/* clang-format on */

struct jinja_value jinja_apply_filter(struct jinja_call *call)
{
    const struct jinja_builtin *filter = jinja_lookup(jinja_filters, call->name);
    if (!filter && !(filter = jinja_lookup(jinja_sequence_filters, call->name)))
        jinja_fail(call->m, "the filter '%s' is not supported", call->name);
    jinja_enter(call->m);
    struct jinja_value result = filter->run(call);
    jinja_leave(call->m);
    return result;
}
