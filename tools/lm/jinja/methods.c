/* The methods of Python's strings, lists and dicts. */
#include "tools/lm/jinja/builtins.h"
#include "tools/lm/jinja/unicode.h"

static bool is_named(const struct jinja_call *call, const char *name)
{
    return strcmp(call->name, name) == 0;
}

static struct jinja_string one_string(struct jinja_call *call, const char *name)
{
    struct jinja_value argument;
    jinja_bind(call, name, 1, &argument);
    return jinja_expect_string(call, argument);
}

static struct jinja_value strip(struct jinja_call *call)
{
    struct jinja_value characters = JINJA_NONE_VALUE;
    jinja_bind(call, "chars", 0, &characters);
    enum jinja_side side = *call->name == 'l'   ? JINJA_LEFT
                           : *call->name == 'r' ? JINJA_RIGHT
                                                : JINJA_BOTH;
    return jinja_text(call->m, jinja_strip(call, *call->self.string, characters, side));
}

static struct jinja_value recase(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    enum jinja_case to = is_named(call, "upper")   ? JINJA_UPPER
                         : is_named(call, "lower") ? JINJA_LOWER
                         : is_named(call, "title") ? JINJA_PYTHON_TITLE
                                                   : JINJA_CAPITAL;
    return jinja_text(call->m, jinja_recase(call->m, *call->self.string, to));
}

static bool has_affix(struct jinja_machine *m, struct jinja_string s, struct jinja_string affix,
                      bool at_end)
{
    if (affix.length > s.length)
        return false;
    size_t start = at_end ? s.length - affix.length : 0;
    return jinja_search(m, jinja_substring(s, start, start + affix.length), affix, 0) == 0;
}

static struct jinja_value starts_or_ends_with(struct jinja_call *call)
{
    struct jinja_value given;
    jinja_bind(call, "affix", 1, &given);
    struct jinja_list choices =
        given.kind == JINJA_TUPLE ? *given.list : (struct jinja_list){&given, 1, 0};
    for (size_t i = 0; i < choices.count; i++)
        if (has_affix(call->m, *call->self.string, jinja_expect_string(call, choices.items[i]),
                      is_named(call, "endswith")))
            return jinja_bool(true);
    return jinja_bool(false);
}

static struct jinja_value remove_affix(struct jinja_call *call)
{
    struct jinja_string s = *call->self.string, affix = one_string(call, "affix");
    bool at_end = is_named(call, "removesuffix");
    if (!has_affix(call->m, s, affix, at_end))
        return call->self;
    return jinja_text(call->m, at_end ? jinja_substring(s, 0, s.length - affix.length)
                                      : jinja_substring(s, affix.length, s.length));
}

/* Where the first or last run of white space starts, in a string that has none at that end. */
static size_t find_space(struct jinja_machine *m, struct jinja_string s, bool from_end)
{
    for (size_t at = from_end ? s.length : 0; from_end ? at > 0 : at < s.length;) {
        size_t start = from_end ? utf8_last(s.bytes, at) : at;
        jinja_spend(m, 1);
        if (jinja_is_space(utf8_code_point(s.bytes + start)))
            return start;
        at = from_end ? start : start + utf8_size(s.bytes[start]);
    }
    return JINJA_NOT_FOUND;
}

static struct jinja_value split(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value given[] = {JINJA_NONE_VALUE, jinja_int(-1)};
    jinja_bind(call, "sep maxsplit", 0, given);
    bool from_end = is_named(call, "rsplit"), at_spaces = given[0].kind == JINJA_NONE;
    struct jinja_string rest = *call->self.string;
    struct jinja_string separator =
        at_spaces ? jinja_literal(" ") : jinja_expect_string(call, given[0]);
    if (separator.length == 0)
        jinja_fail(m, "'%s' cannot take an empty separator", call->name);

    struct jinja_value parts = jinja_collection(m, JINJA_LIST);
    for (int64_t left = jinja_expect_int(call, given[1]);; left -= left > 0) {
        if (at_spaces)
            rest = jinja_strip(call, rest, given[0], from_end ? JINJA_RIGHT : JINJA_LEFT);
        size_t at = left == 0   ? JINJA_NOT_FOUND
                    : at_spaces ? find_space(m, rest, from_end)
                    : from_end  ? jinja_search_back(m, rest, separator)
                                : jinja_search(m, rest, separator, 0);
        if (at == JINJA_NOT_FOUND)
            break;
        size_t width = at_spaces ? utf8_size(rest.bytes[at]) : separator.length;
        struct jinja_string before = jinja_substring(rest, 0, at);
        struct jinja_string after = jinja_substring(rest, at + width, rest.length);
        jinja_push(m, parts.list, jinja_text(m, from_end ? after : before));
        rest = from_end ? before : after;
    }
    if (rest.length || !at_spaces)
        jinja_push(m, parts.list, jinja_text(m, rest));
    const struct jinja_value backwards[] = {JINJA_NONE_VALUE, JINJA_NONE_VALUE, jinja_int(-1)};
    return from_end ? jinja_slice(m, parts, backwards) : parts;
}

static struct jinja_value split_lines(struct jinja_call *call)
{
    struct jinja_value keep_ends = jinja_bool(false), lines = jinja_collection(call->m, JINJA_LIST);
    jinja_bind(call, "keepends", 0, &keep_ends);
    *lines.list = jinja_split_lines(call->m, *call->self.string, jinja_truth(keep_ends));
    return lines;
}

static struct jinja_value partition(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_string s = *call->self.string, separator = one_string(call, "sep");
    bool from_end = is_named(call, "rpartition");
    if (separator.length == 0)
        jinja_fail(m, "'%s' cannot take an empty separator", call->name);
    size_t at = from_end ? jinja_search_back(m, s, separator) : jinja_search(m, s, separator, 0);
    size_t end = at + separator.length;
    if (at == JINJA_NOT_FOUND)
        at = end = from_end ? 0 : s.length;
    struct jinja_value parts = jinja_pair(m, jinja_text(m, jinja_substring(s, 0, at)),
                                          jinja_text(m, jinja_substring(s, at, end)));
    jinja_push(m, parts.list, jinja_text(m, jinja_substring(s, end, s.length)));
    return parts;
}

static struct jinja_value replace(struct jinja_call *call)
{
    struct jinja_value given[3] = {[2] = jinja_int(-1)};
    jinja_bind(call, "old new count", 2, given);
    return jinja_text(call->m, jinja_replace(call->m, *call->self.string,
                                             jinja_expect_string(call, given[0]),
                                             jinja_expect_string(call, given[1]),
                                             jinja_expect_int(call, given[2])));
}

static struct jinja_value find(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value given[2] = {[1] = jinja_int(0)};
    jinja_bind(call, "sub start", 1, given);
    struct jinja_string s = *call->self.string, part = jinja_expect_string(call, given[0]);
    const struct jinja_value from_start[] = {given[1], JINJA_NONE_VALUE, JINJA_NONE_VALUE};
    struct jinja_string rest = *jinja_slice(m, call->self, from_start).string;
    size_t at =
        *call->name == 'r' ? jinja_search_back(m, rest, part) : jinja_search(m, rest, part, 0);
    if (at != JINJA_NOT_FOUND &&
        jinja_expect_int(call, given[1]) <= (int64_t)jinja_length(m, call->self))
        return jinja_int(
            (int64_t)jinja_character_count(m, jinja_substring(s, 0, s.length - rest.length + at)));
    if (strstr(call->name, "index"))
        jinja_fail(m, "'%s' did not find its substring", call->name);
    return jinja_int(-1);
}

static struct jinja_value count_parts(struct jinja_call *call)
{
    struct jinja_string s = *call->self.string, part = one_string(call, "sub");
    if (part.length == 0)
        return jinja_int((int64_t)jinja_character_count(call->m, s) + 1);
    int64_t count = 0;
    for (size_t at = 0; (at = jinja_search(call->m, s, part, at)) != JINJA_NOT_FOUND;
         at += part.length)
        count++;
    return jinja_int(count);
}

static struct jinja_value join(struct jinja_call *call)
{
    struct jinja_value given;
    jinja_bind(call, "iterable", 1, &given);
    struct jinja_list items = jinja_iterate(call->m, given);
    struct jinja_string out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0)
            jinja_append(call->m, &out, *call->self.string);
        jinja_append(call->m, &out, jinja_expect_string(call, items.items[i]));
    }
    return jinja_text(call->m, out);
}

static struct jinja_value format(struct jinja_call *call)
{
    return jinja_text(call->m, jinja_brace_format(call, *call->self.string));
}

/* isspace, isalpha and isdigit. Unicode's tables for other digits are not at hand. */
static struct jinja_value is_of_class(struct jinja_call *call)
{
    struct jinja_string s = *call->self.string;
    jinja_bind(call, "", 0, NULL);
    for (size_t at = 0; at < s.length; at += utf8_size(s.bytes[at])) {
        int32_t c = utf8_code_point(s.bytes + at);
        utf8proc_category_t category = utf8proc_category(c);
        jinja_spend(call->m, 1);
        if (is_named(call, "isdigit") && category == UTF8PROC_CATEGORY_NO)
            jinja_fail(call->m, "'isdigit' is not supported on the character U+%04X", c);
        if (is_named(call, "isspace") ? !jinja_is_space(c)
            : is_named(call, "isdigit")
                ? category != UTF8PROC_CATEGORY_ND
                : category < UTF8PROC_CATEGORY_LU || category > UTF8PROC_CATEGORY_LO)
            return jinja_bool(false);
    }
    return jinja_bool(s.length > 0);
}

/* index and count. */
static struct jinja_value find_item(struct jinja_call *call)
{
    struct jinja_value wanted;
    jinja_bind(call, "value", 1, &wanted);
    int64_t count = 0;
    for (size_t i = 0; i < call->self.list->count; i++) {
        count += jinja_equal(call->m, call->self.list->items[i], wanted);
        if (count && is_named(call, "index"))
            return jinja_int((int64_t)i);
    }
    if (is_named(call, "index"))
        jinja_fail(call->m, "'index' did not find its value");
    return jinja_int(count);
}

/* Nothing can change a list or a dict, so it is its own copy. */
static struct jinja_value copy(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    return call->self;
}

static struct jinja_value get(struct jinja_call *call)
{
    struct jinja_value given[2] = {[1] = JINJA_NONE_VALUE};
    jinja_bind(call, "key default", 1, given);
    const struct jinja_value *found = jinja_find(call->m, call->self.dict, given[0]);
    return found ? *found : given[1];
}

struct jinja_value jinja_dict_items(struct jinja_machine *m, const struct jinja_list *dict,
                                    enum jinja_kind kind)
{
    struct jinja_value pairs = jinja_collection(m, kind);
    for (size_t i = 0; i < dict->count; i += 2)
        jinja_push(m, pairs.list, jinja_pair(m, dict->items[i], dict->items[i + 1]));
    return pairs;
}

static struct jinja_value view(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    if (is_named(call, "items"))
        return jinja_dict_items(call->m, call->self.dict, JINJA_VIEW);
    struct jinja_value out = jinja_collection(call->m, JINJA_VIEW);
    for (size_t i = is_named(call, "values"); i < call->self.dict->count; i += 2)
        jinja_push(call->m, out.list, call->self.dict->items[i]);
    return out;
}

static struct jinja_value cycle(struct jinja_call *call)
{
    if (call->arguments.count == 0)
        jinja_fail(call->m, "'cycle' needs some values");
    return call->arguments.items[call->self.loop->index % call->arguments.count];
}

static struct jinja_value changed(struct jinja_call *call)
{
    struct jinja_value before = call->self.loop->last_changed;
    struct jinja_value now = jinja_collection(call->m, JINJA_TUPLE);
    *now.list = call->arguments;
    call->self.loop->last_changed = now;
    return jinja_bool(before.kind == JINJA_UNDEFINED || !jinja_equal(call->m, before, now));
}

/* clang-format off */
static const struct jinja_builtin string_methods[] = {
    {"strip", strip}, {"lstrip", strip}, {"rstrip", strip},
    {"upper", recase}, {"lower", recase}, {"title", recase}, {"capitalize", recase},
    {"startswith", starts_or_ends_with}, {"endswith", starts_or_ends_with},
    {"removeprefix", remove_affix}, {"removesuffix", remove_affix},
    {"split", split}, {"rsplit", split}, {"splitlines", split_lines},
    {"partition", partition}, {"rpartition", partition},
    {"find", find}, {"rfind", find}, {"index", find}, {"rindex", find}, {"count", count_parts},
    {"isspace", is_of_class}, {"isalpha", is_of_class}, {"isdigit", is_of_class},
    {"replace", replace}, {"join", join}, {"format", format}, {0},
};
static const struct jinja_builtin tuple_methods[] = {{"index", find_item}, {"count", find_item}, {0}};
static const struct jinja_builtin list_methods[] = {
    {"index", find_item}, {"count", find_item}, {"copy", copy}, {0},
};
static const struct jinja_builtin dict_methods[] = {
    {"get", get}, {"items", view}, {"keys", view}, {"values", view}, {"copy", copy}, {0},
};
static const struct jinja_builtin loop_methods[] = {{"cycle", cycle}, {"changed", changed}, {0}};

/* A method that we lack must still be defined, or a test for it would take the wrong branch. */
static const struct {
    const struct jinja_builtin *methods;
    const char *lacking, *mutating;
} types[JINJA_FUNCTION + 1] = {
    [JINJA_STRING] = {string_methods,
                      " casefold center encode expandtabs format_map isalnum isascii isdecimal"
                      " isidentifier islower isnumeric isprintable istitle isupper ljust maketrans"
                      " rjust swapcase translate zfill ", ""},
    [JINJA_LIST] = {list_methods, "", " append clear extend insert pop remove reverse sort "},
    [JINJA_TUPLE] = {tuple_methods, "", ""},
    [JINJA_RANGE] = {tuple_methods, " start stop step ", ""},
    [JINJA_DICT] = {dict_methods, " fromkeys ", " clear pop popitem setdefault update "},
    [JINJA_LOOP] = {loop_methods, "", ""},
};
/* clang-format on */

static bool has_word(const char *words, const char *word)
{
    for (const char *at = *word ? words : ""; *at && (at = strstr(at + 1, word));)
        if (at[-1] == ' ' && at[strlen(word)] == ' ')
            return true;
    return false;
}

bool jinja_method(struct jinja_machine *m, struct jinja_value x, const char *name,
                  struct jinja_value *out)
{
    if (!types[x.kind].methods)
        return false;
    if (has_word(types[x.kind].mutating, name)) {
        *out = jinja_undefined(name);
        return true;
    }
    const struct jinja_builtin *method = jinja_lookup(types[x.kind].methods, name);
    if (!method && !has_word(types[x.kind].lacking, name))
        return false;
    /* These would escape their arguments. */
    if (x.kind == JINJA_STRING && x.string->is_markup && has_word(" replace join format ", name))
        method = NULL;
    struct jinja_function *bound = jinja_alloc(m, 1, sizeof *bound);
    *bound = (struct jinja_function){name, method ? method->run : NULL, .self = x};
    *out = (struct jinja_value){JINJA_FUNCTION, .function = bound};
    return true;
}
