/* The filters that go through a sequence's items. */
#include "tools/lm/jinja/builtins.h"
#include "tools/lm/jinja/sort.h"

#include <stdlib.h>

static struct jinja_value collect(struct jinja_call *call, enum jinja_kind kind,
                                  struct jinja_list items)
{
    struct jinja_value out = jinja_collection(call->m, kind);
    *out.list = items;
    return out;
}

/* Follows a path such as "function.name" or "0". None is the item itself. */
static struct jinja_value follow(struct jinja_call *call, struct jinja_value item,
                                 struct jinja_value path, struct jinja_value otherwise)
{
    struct jinja_machine *m = call->m;
    if (path.kind != JINJA_STRING)
        return path.kind == JINJA_NONE ? item : jinja_item(m, item, path);
    if (*call->name == 's' &&
        jinja_search(m, *path.string, jinja_literal(","), 0) != JINJA_NOT_FOUND)
        jinja_fail(m, "'%s' by several attributes is not supported", call->name);
    for (size_t start = 0, end = 0; end < path.string->length; start = end + 1) {
        end = jinja_search(m, *path.string, jinja_literal("."), start);
        end = end == JINJA_NOT_FOUND ? path.string->length : end;
        struct jinja_string part = jinja_substring(*path.string, start, end);
        const char *text = jinja_c_string(m, part);
        bool is_index = part.length && strspn(text, "0123456789") == part.length;
        item = jinja_item(m, item,
                          is_index ? jinja_int(strtoll(text, NULL, 10)) : jinja_text(m, part));
        if (item.kind == JINJA_UNDEFINED && otherwise.kind != JINJA_NONE)
            item = otherwise;
    }
    return item;
}

/* What the items are compared by. Jinja ignores case unless told not to. */
static struct jinja_list keys_of(struct jinja_call *call, struct jinja_list items,
                                 struct jinja_value case_sensitive, struct jinja_value path)
{
    struct jinja_list keys = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct jinja_value key = follow(call, items.items[i], path, JINJA_NONE_VALUE);
        if (key.kind == JINJA_STRING && !jinja_truth(case_sensitive))
            key = jinja_text(call->m, jinja_recase(call->m, *key.string, JINJA_LOWER));
        jinja_push(call->m, &keys, key);
    }
    return keys;
}

static struct jinja_value to_list(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    return collect(call, JINJA_LIST, jinja_iterate(call->m, call->self));
}

static struct jinja_value first_or_last(struct jinja_call *call)
{
    bool is_first = *call->name == 'f';
    jinja_bind(call, "", 0, NULL);
    if (!is_first && call->self.kind == JINJA_GENERATOR)
        jinja_refuse(call->m, "'last'", call->self);
    struct jinja_list items = jinja_iterate(call->m, call->self);
    if (items.count == 0)
        return jinja_undefined("an item of an empty sequence");
    if (call->self.kind == JINJA_GENERATOR)
        *call->self.list = (struct jinja_list){items.items + 1, items.count - 1, 0};
    return items.items[is_first ? 0 : items.count - 1];
}

static struct jinja_value reverse(struct jinja_call *call)
{
    const struct jinja_value backwards[] = {JINJA_NONE_VALUE, JINJA_NONE_VALUE, jinja_int(-1)};
    if (call->self.kind == JINJA_STRING)
        return jinja_slice(call->m, call->self, backwards);
    struct jinja_value reversed = jinja_slice(call->m, to_list(call), backwards);
    reversed.kind = call->self.kind == JINJA_GENERATOR ? JINJA_LIST : JINJA_GENERATOR;
    return reversed;
}

static struct jinja_value items_of(struct jinja_call *call)
{
    jinja_bind(call, "", 0, NULL);
    if (call->self.kind == JINJA_UNDEFINED)
        return jinja_collection(call->m, JINJA_GENERATOR);
    if (call->self.kind != JINJA_DICT)
        jinja_refuse(call->m, "'items'", call->self);
    return jinja_dict_items(call->m, call->self.dict, JINJA_GENERATOR);
}

static struct jinja_value join(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value given[] = {jinja_undefined("d"), JINJA_NONE_VALUE};
    jinja_bind(call, "d attribute", 0, given);
    struct jinja_list items = jinja_iterate(m, call->self);
    struct jinja_string out = {0};
    for (size_t i = 0; i < items.count; i++) {
        if (i > 0)
            jinja_append(m, &out, jinja_str(m, given[0]));
        jinja_append(m, &out,
                     jinja_str(m, follow(call, items.items[i], given[1], JINJA_NONE_VALUE)));
    }
    return jinja_text(m, out);
}

static struct jinja_value sum(struct jinja_call *call)
{
    struct jinja_value given[] = {JINJA_NONE_VALUE, jinja_int(0)};
    jinja_bind(call, "attribute start", 0, given);
    struct jinja_list terms =
        keys_of(call, jinja_iterate(call->m, call->self), jinja_bool(true), given[0]);
    for (size_t i = 0; i < terms.count; i++)
        given[1] = jinja_binary(call->m, JINJA_ADD, given[1], terms.items[i]);
    return given[1];
}

static struct jinja_value sort(struct jinja_call *call)
{
    struct jinja_value given[] = {jinja_bool(false), jinja_bool(false), JINJA_NONE_VALUE};
    jinja_bind(call, "reverse case_sensitive attribute", 0, given);
    struct jinja_list items = jinja_iterate(call->m, call->self);
    struct jinja_list keys = keys_of(call, items, given[1], given[2]);
    /* Jinja wraps each key in a list, so equal keys need have no order. */
    for (size_t i = 0; i < keys.count; i++)
        keys.items[i] = jinja_pair(call->m, keys.items[i], JINJA_NONE_VALUE);
    return collect(call, JINJA_LIST, jinja_sort(call->m, items, keys, jinja_truth(given[0])));
}

static struct jinja_value sort_dict(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value given[] = {jinja_bool(false), jinja_text(m, jinja_literal("key")),
                                  jinja_bool(false)};
    jinja_bind(call, "case_sensitive by reverse", 0, given);
    bool by_value = jinja_string_is(jinja_expect_string(call, given[1]), "value");
    if (!by_value && !jinja_string_is(*given[1].string, "key"))
        jinja_fail(m, "'dictsort' sorts by \"key\" or by \"value\"");
    if (call->self.kind != JINJA_DICT)
        jinja_refuse(m, "'dictsort'", call->self);
    struct jinja_list pairs = *jinja_dict_items(m, call->self.dict, JINJA_LIST).list;
    struct jinja_list keys = keys_of(call, pairs, given[0], jinja_int(by_value));
    return collect(call, JINJA_LIST, jinja_sort(m, pairs, keys, jinja_truth(given[2])));
}

static struct jinja_list bind_keys(struct jinja_call *call, struct jinja_list items)
{
    struct jinja_value given[] = {jinja_bool(false), JINJA_NONE_VALUE};
    jinja_bind(call, "case_sensitive attribute", 0, given);
    return keys_of(call, items, given[0], given[1]);
}

static struct jinja_value unique(struct jinja_call *call)
{
    struct jinja_list items = jinja_iterate(call->m, call->self), keys = bind_keys(call, items);
    struct jinja_list seen = {0}, kept = {0};
    for (size_t i = 0; i < items.count; i++) {
        jinja_put(call->m, &seen, keys.items[i], JINJA_NONE_VALUE);
        if (seen.count > 2 * kept.count)
            jinja_push(call->m, &kept, items.items[i]);
    }
    return collect(call, JINJA_GENERATOR, kept);
}

static struct jinja_value extreme(struct jinja_call *call)
{
    struct jinja_list items = jinja_iterate(call->m, call->self), keys = bind_keys(call, items);
    enum jinja_infix beats = strcmp(call->name, "min") == 0 ? JINJA_LESS : JINJA_GREATER;
    size_t best = 0;
    for (size_t i = 1; i < items.count; i++)
        if (jinja_truth(jinja_binary(call->m, beats, keys.items[i], keys.items[best])))
            best = i;
    return items.count ? items.items[best] : jinja_undefined("an item of an empty sequence");
}

/* The call of the filter or test that the argument at `index` names, with the arguments after it.
 */
static struct jinja_call inner_call(struct jinja_call *call, size_t index, struct jinja_value item)
{
    struct jinja_value *name = &call->arguments.items[index];
    return (struct jinja_call){call->m,
                               jinja_c_string(call->m, jinja_expect_string(call, *name)),
                               item,
                               {name + 1, call->arguments.count - index - 1, 0},
                               call->keywords};
}

/* These filters take anything false, such as none, for an empty sequence. */
static struct jinja_list items_if_any(struct jinja_call *call)
{
    return jinja_truth(call->self) ? jinja_iterate(call->m, call->self) : (struct jinja_list){0};
}

static struct jinja_value map(struct jinja_call *call)
{
    struct jinja_value given[] = {JINJA_NONE_VALUE, JINJA_NONE_VALUE};
    if (call->arguments.count == 0)
        jinja_bind(call, "attribute default", 1, given);
    struct jinja_list items = items_if_any(call), mapped = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct jinja_call filter;
        if (call->arguments.count)
            filter = inner_call(call, 0, items.items[i]);
        jinja_push(call->m, &mapped,
                   call->arguments.count ? jinja_apply_filter(&filter)
                                         : follow(call, items.items[i], given[0], given[1]));
    }
    return collect(call, JINJA_GENERATOR, mapped);
}

/* select, reject, selectattr and rejectattr. */
static struct jinja_value choose(struct jinja_call *call)
{
    size_t test_index = strstr(call->name, "attr") != NULL;
    if (call->arguments.count < test_index)
        jinja_fail(call->m, "'%s' needs an attribute", call->name);
    struct jinja_list items = items_if_any(call), kept = {0};
    for (size_t i = 0; i < items.count; i++) {
        struct jinja_value x = items.items[i];
        if (test_index)
            x = follow(call, x, call->arguments.items[0], JINJA_NONE_VALUE);
        bool passes = jinja_truth(x);
        if (call->arguments.count > test_index) {
            struct jinja_call test = inner_call(call, test_index, x);
            passes = jinja_apply_test(&test);
        }
        jinja_spend(call->m, 1);
        if (passes == (*call->name == 's'))
            jinja_push(call->m, &kept, items.items[i]);
    }
    return collect(call, JINJA_GENERATOR, kept);
}

/* clang-format off */
const struct jinja_builtin jinja_sequence_filters[] = {
    {"list", to_list}, {"first", first_or_last}, {"last", first_or_last}, {"reverse", reverse},
    {"items", items_of}, {"join", join}, {"sum", sum}, {"sort", sort}, {"dictsort", sort_dict},
    {"unique", unique}, {"min", extreme}, {"max", extreme}, {"map", map},
    {"select", choose}, {"reject", choose}, {"selectattr", choose}, {"rejectattr", choose}, {0},
};
/* clang-format on */
