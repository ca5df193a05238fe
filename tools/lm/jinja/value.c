/* The limits of a rendering, collections, and how values compare. */
#include "ir/support/text.h"
#include "tools/lm/jinja/string.h"
#include "tools/lm/tokenizer/utf8.h"

void jinja_fail(struct jinja_machine *m, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(m->err->message, sizeof m->err->message, format, args);
    va_end(args);
    ir_error_prefix(m->err, "%s:%d", m->parsed->name, m->line);
    longjmp(m->failed, 1);
}

void *jinja_alloc(struct jinja_machine *m, size_t count, size_t item_bytes)
{
    if (count > JINJA_MAX_MEMORY_BYTES ||
        m->arena->total_bytes + count * item_bytes > JINJA_MAX_MEMORY_BYTES)
        jinja_fail(m, "the template needs more than the limit of %d MiB of memory",
                   JINJA_MAX_MEMORY_BYTES >> 20);
    void *memory = ir_arena_array(m->arena, count ? count : 1, item_bytes);
    if (!memory)
        jinja_fail(m, "out of memory");
    return memory;
}

void jinja_spend(struct jinja_machine *m, size_t steps)
{
    if (steps > (size_t)(JINJA_MAX_STEPS - m->steps))
        jinja_fail(m, "the template takes more than the limit of %d steps", JINJA_MAX_STEPS);
    m->steps += (int64_t)steps;
}

void jinja_enter(struct jinja_machine *m)
{
    jinja_spend(m, 1);
    if (++m->depth > JINJA_MAX_DEPTH)
        jinja_fail(m, "the template goes deeper than the limit of %d levels", JINJA_MAX_DEPTH);
}

const char *jinja_kind_name(struct jinja_value x)
{
    static const char *const names[] = {
        [JINJA_UNDEFINED] = "an undefined value",
        [JINJA_NONE] = "none",
        [JINJA_BOOL] = "a bool",
        [JINJA_INT] = "an int",
        [JINJA_FLOAT] = "a float",
        [JINJA_STRING] = "a string",
        [JINJA_LIST] = "a list",
        [JINJA_TUPLE] = "a tuple",
        [JINJA_RANGE] = "a range",
        [JINJA_VIEW] = "a view of a dict",
        [JINJA_GENERATOR] = "a generator",
        [JINJA_DICT] = "a dict",
        [JINJA_NAMESPACE] = "a namespace",
        [JINJA_LOOP] = "a loop",
        [JINJA_FUNCTION] = "a function",
    };
    return names[x.kind];
}

void jinja_refuse(struct jinja_machine *m, const char *what, struct jinja_value x)
{
    if (x.kind == JINJA_UNDEFINED)
        jinja_fail(m, "'%s' is undefined", x.missing);
    jinja_fail(m, "%s cannot take %s", what, jinja_kind_name(x));
}

struct jinja_value jinja_collection(struct jinja_machine *m, enum jinja_kind kind)
{
    return (struct jinja_value){kind, .list = jinja_alloc(m, 1, sizeof(struct jinja_list))};
}

void jinja_push(struct jinja_machine *m, struct jinja_list *list, struct jinja_value item)
{
    jinja_spend(m, 1);
    if (list->count >= list->capacity) {
        struct jinja_value *old = list->items;
        list->capacity = 2 * list->count + 2;
        list->items = jinja_alloc(m, list->capacity, sizeof *old);
        if (old)
            memcpy(list->items, old, list->count * sizeof *old);
    }
    list->items[list->count++] = item;
}

struct jinja_value jinja_pair(struct jinja_machine *m, struct jinja_value first,
                              struct jinja_value second)
{
    struct jinja_value pair = jinja_collection(m, JINJA_TUPLE);
    jinja_push(m, pair.list, first);
    jinja_push(m, pair.list, second);
    return pair;
}

struct jinja_value *jinja_find(struct jinja_machine *m, const struct jinja_list *dict,
                               struct jinja_value key)
{
    if (key.kind == JINJA_LIST || key.kind == JINJA_DICT)
        jinja_fail(m, "%s cannot be a key", jinja_kind_name(key));
    for (size_t i = 0; i < dict->count; i += 2)
        if (jinja_equal(m, dict->items[i], key))
            return &dict->items[i + 1];
    return NULL;
}

struct jinja_value *jinja_find_name(struct jinja_machine *m, const struct jinja_list *dict,
                                    const char *name)
{
    size_t length = strlen(name);
    jinja_spend(m, (dict->count + length) / 16);
    for (size_t i = 0; i < dict->count; i += 2) {
        const struct jinja_string *key =
            dict->items[i].kind == JINJA_STRING ? dict->items[i].string : NULL;
        if (key && key->length == length && memcmp(key->bytes, name, length) == 0)
            return &dict->items[i + 1];
    }
    return NULL;
}

void jinja_put(struct jinja_machine *m, struct jinja_list *dict, struct jinja_value key,
               struct jinja_value value)
{
    struct jinja_value *slot = jinja_find(m, dict, key);
    if (slot) {
        *slot = value;
    } else {
        jinja_push(m, dict, key);
        jinja_push(m, dict, value);
    }
}

bool jinja_truth(struct jinja_value x)
{
    if (x.kind <= JINJA_NONE)
        return false;
    if (jinja_is_number(x))
        return jinja_real(x) != 0;
    if (x.kind == JINJA_STRING)
        return x.string->length > 0;
    return x.kind == JINJA_GENERATOR || x.kind > JINJA_DICT || x.list->count > 0;
}

/* UTF-8 sorts as its code points do. */
static int compare_strings(struct jinja_machine *m, const struct jinja_string *a,
                           const struct jinja_string *b)
{
    size_t shared = a->length < b->length ? a->length : b->length;
    jinja_spend(m, shared / 256);
    int order = shared ? memcmp(a->bytes, b->bytes, shared) : 0;
    return order ? order : (a->length > b->length) - (a->length < b->length);
}

static size_t equal_prefix(struct jinja_machine *m, const struct jinja_list *a,
                           const struct jinja_list *b)
{
    size_t i = 0;
    while (i < a->count && i < b->count && jinja_equal(m, a->items[i], b->items[i]))
        i++;
    return i;
}

static bool collections_equal(struct jinja_machine *m, struct jinja_value a, struct jinja_value b)
{
    if (a.kind == JINJA_VIEW)
        jinja_refuse(m, "a comparison", a);
    if (a.list == b.list || a.list->count != b.list->count)
        return a.list == b.list;
    if (a.kind != JINJA_DICT)
        return jinja_is_array(a) && equal_prefix(m, a.list, b.list) == a.list->count;
    for (size_t i = 0; i < a.dict->count; i += 2) {
        const struct jinja_value *other = jinja_find(m, b.dict, a.dict->items[i]);
        if (!other || !jinja_equal(m, a.dict->items[i + 1], *other))
            return false;
    }
    return true;
}

bool jinja_equal(struct jinja_machine *m, struct jinja_value a, struct jinja_value b)
{
    jinja_spend(m, 1);
    if (jinja_is_integer(a) && jinja_is_integer(b))
        return a.integer == b.integer;
    if (jinja_is_number(a) && jinja_is_number(b))
        return jinja_real(a) == jinja_real(b);
    if (a.kind != b.kind || a.kind <= JINJA_NONE)
        return a.kind == b.kind;
    if (a.kind == JINJA_STRING)
        return a.string->length == b.string->length && compare_strings(m, a.string, b.string) == 0;
    if (a.kind >= JINJA_LOOP)
        return a.kind == JINJA_LOOP ? a.loop == b.loop : a.function == b.function;
    jinja_enter(m);
    bool equal = collections_equal(m, a, b);
    jinja_leave(m);
    return equal;
}

bool jinja_less(struct jinja_machine *m, struct jinja_value a, struct jinja_value b)
{
    jinja_spend(m, 1);
    if (jinja_is_integer(a) && jinja_is_integer(b))
        return a.integer < b.integer;
    if (jinja_is_number(a) && jinja_is_number(b))
        return jinja_real(a) < jinja_real(b);
    if (a.kind == JINJA_STRING && b.kind == JINJA_STRING)
        return compare_strings(m, a.string, b.string) < 0;
    if (a.kind == JINJA_UNDEFINED || b.kind == JINJA_UNDEFINED)
        jinja_refuse(m, "a comparison", a.kind == JINJA_UNDEFINED ? a : b);
    if (a.kind != b.kind || (a.kind != JINJA_LIST && a.kind != JINJA_TUPLE))
        jinja_fail(m, "%s and %s have no order", jinja_kind_name(a), jinja_kind_name(b));
    size_t i = equal_prefix(m, a.list, b.list);
    jinja_enter(m);
    bool less = i < b.list->count &&
                (i == a.list->count || jinja_less(m, a.list->items[i], b.list->items[i]));
    jinja_leave(m);
    return less;
}

size_t jinja_length(struct jinja_machine *m, struct jinja_value x)
{
    if (x.kind == JINJA_UNDEFINED)
        return 0;
    if (x.kind == JINJA_STRING)
        return jinja_character_count(m, *x.string);
    if (x.kind == JINJA_DICT)
        return x.dict->count / 2;
    if (!jinja_is_array(x) && x.kind != JINJA_VIEW)
        jinja_fail(m, "%s has no length", jinja_kind_name(x));
    return x.list->count;
}

struct jinja_list jinja_iterate(struct jinja_machine *m, struct jinja_value x)
{
    struct jinja_list items = {0};
    if (x.kind == JINJA_STRING) {
        struct jinja_string s = *x.string;
        s.is_markup = false;
        for (size_t at = 0; at < s.length; at += utf8_size(s.bytes[at]))
            jinja_push(m, &items,
                       jinja_text(m, jinja_substring(s, at, at + utf8_size(s.bytes[at]))));
    } else if (x.kind == JINJA_DICT) {
        for (size_t i = 0; i < x.dict->count; i += 2)
            jinja_push(m, &items, x.dict->items[i]);
    } else if (x.kind >= JINJA_LIST && x.kind <= JINJA_GENERATOR) {
        items = (struct jinja_list){x.list->items, x.list->count, 0};
        if (x.kind == JINJA_GENERATOR)
            x.list->count = 0;
    } else if (x.kind != JINJA_UNDEFINED) {
        jinja_fail(m, "cannot loop over %s", jinja_kind_name(x));
    }
    return items;
}

void jinja_bind(struct jinja_call *call, const char *names, int required, struct jinja_value *out)
{
    size_t count = 0, keywords_used = 0;
    for (const char *at = names; *at; count++) {
        char name[32] = {0};
        size_t length = strcspn(at, " ");
        const struct jinja_value *named =
            jinja_find_name(call->m, &call->keywords, memcpy(name, at, length));
        if (count < call->arguments.count)
            out[count] = call->arguments.items[count];
        else if (named)
            out[count] = *named, keywords_used++;
        else if (count < (size_t)required)
            jinja_fail(call->m, "'%s' needs the argument '%s'", call->name, name);
        at += length + (at[length] == ' ');
    }
    if (call->arguments.count > count || 2 * keywords_used < call->keywords.count)
        jinja_fail(call->m, "'%s' takes %s%s", call->name,
                   count ? "only these arguments: " : "no argument", names);
}

static _Noreturn void refuse_argument(const struct jinja_call *call, const char *wanted,
                                      struct jinja_value x)
{
    jinja_fail(call->m, "'%s' needs %s, found %s", call->name, wanted, jinja_kind_name(x));
}

int64_t jinja_expect_int(const struct jinja_call *call, struct jinja_value x)
{
    if (!jinja_is_integer(x))
        refuse_argument(call, "an int", x);
    return x.integer;
}

struct jinja_string jinja_expect_string(const struct jinja_call *call, struct jinja_value x)
{
    if (x.kind != JINJA_STRING)
        refuse_argument(call, "a string", x);
    return *x.string;
}

const struct jinja_builtin *jinja_lookup(const struct jinja_builtin *table, const char *name)
{
    for (; table->name; table++)
        if (*table->name == *name && strcmp(table->name, name) == 0)
            return table;
    return NULL;
}
