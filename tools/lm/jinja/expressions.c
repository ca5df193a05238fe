/* Names, calls and the other expressions. */
#include "tools/lm/jinja/run.h"

struct jinja_scope *jinja_scope_create(struct jinja_machine *m, struct jinja_scope *outer)
{
    struct jinja_scope *scope = jinja_alloc(m, 1, sizeof *scope);
    scope->outer = outer;
    return scope;
}

void jinja_define(struct jinja_machine *m, struct jinja_scope *scope, const char *name,
                  struct jinja_value value)
{
    struct jinja_value *slot = jinja_find_name(m, &scope->variables, name);
    if (slot) {
        *slot = value;
    } else {
        jinja_push(m, &scope->variables, jinja_text(m, jinja_literal(name)));
        jinja_push(m, &scope->variables, value);
    }
}

static struct jinja_value look_up(struct jinja_machine *m, const struct jinja_scope *scope,
                                  const char *name)
{
    for (; scope; scope = scope->outer) {
        const struct jinja_value *found = jinja_find_name(m, &scope->variables, name);
        if (found)
            return *found;
        jinja_spend(m, 1);
    }
    return jinja_undefined(name);
}

static void add_keyword(struct jinja_call *call, struct jinja_value name, struct jinja_value value)
{
    jinja_expect_string(call, name);
    if (jinja_find(call->m, &call->keywords, name))
        jinja_fail(call->m, "'%s' is given one keyword twice", call->name);
    jinja_put(call->m, &call->keywords, name, value);
}

static void add_arguments(struct jinja_call *call, struct jinja_scope *scope,
                          const struct jinja_node *first)
{
    struct jinja_machine *m = call->m;
    jinja_for_each(node, first)
    {
        bool is_plain = node->kind != JINJA_KEYWORD && node->kind != JINJA_SPREAD;
        struct jinja_value x = jinja_evaluate(m, scope, is_plain ? node : node->first);
        if (is_plain) {
            jinja_push(m, &call->arguments, x);
        } else if (node->kind == JINJA_SPREAD) {
            struct jinja_list items = jinja_iterate(m, x);
            for (size_t i = 0; i < items.count; i++)
                jinja_push(m, &call->arguments, items.items[i]);
        } else if (node->text) {
            add_keyword(call, jinja_text(m, jinja_literal(node->text)), x);
        } else if (x.kind != JINJA_DICT) {
            jinja_refuse(m, "'**'", x);
        } else {
            for (size_t i = 0; i < x.dict->count; i += 2)
                add_keyword(call, x.dict->items[i], x.dict->items[i + 1]);
        }
    }
}

/* Removes a keyword from the call, if it is there. */
static bool take_keyword(struct jinja_call *call, const char *name, struct jinja_value *out)
{
    struct jinja_list *keywords = &call->keywords;
    struct jinja_value *value = jinja_find_name(call->m, keywords, name);
    if (!value)
        return false;
    *out = *value;
    size_t after = keywords->count - (size_t)(value + 1 - keywords->items);
    memmove(value - 1, value + 1, after * sizeof *value);
    keywords->count -= 2;
    return true;
}

/* Gives the macro's scope what its parameters have left of the call, as far as it takes that. */
static void bind_extras(struct jinja_call *call, const struct jinja_node *macro, size_t taken,
                        struct jinja_scope *scope)
{
    static const char *const names[] = JINJA_EXTRA_NAMES;
    struct jinja_machine *m = call->m;
    struct jinja_value extras[] = {[JINJA_VARARGS] = jinja_collection(m, JINJA_TUPLE),
                                   [JINJA_KWARGS] = jinja_collection(m, JINJA_DICT),
                                   [JINJA_CALLER] = jinja_undefined(names[JINJA_CALLER])};
    bool takes[JINJA_EXTRA_COUNT];
    for (int i = 0; i < JINJA_EXTRA_COUNT; i++)
        takes[i] = macro->integer >> i & 1 && !jinja_find_name(m, &scope->variables, names[i]);
    if (takes[JINJA_CALLER])
        take_keyword(call, names[JINJA_CALLER], &extras[JINJA_CALLER]);
    if ((taken < call->arguments.count && !takes[JINJA_VARARGS]) ||
        (call->keywords.count && !takes[JINJA_KWARGS]))
        jinja_fail(m, "the macro '%s' is given an argument that it does not take", call->name);
    for (size_t i = taken; i < call->arguments.count; i++)
        jinja_push(m, extras[JINJA_VARARGS].list, call->arguments.items[i]);
    *extras[JINJA_KWARGS].dict = call->keywords;
    for (int i = 0; i < JINJA_EXTRA_COUNT; i++)
        if (takes[i])
            jinja_define(m, scope, names[i], extras[i]);
}

static struct jinja_value call_macro(struct jinja_call *call, const struct jinja_function *function)
{
    struct jinja_machine *m = call->m;
    const struct jinja_node *body = function->macro->first;
    struct jinja_scope *scope = jinja_scope_create(m, function->scope);
    size_t count = 0;
    jinja_for_each(formal, body->next)
    {
        struct jinja_value value = jinja_undefined(formal->text);
        if (count < call->arguments.count)
            value = call->arguments.items[count];
        else if (!take_keyword(call, formal->text, &value) && formal->first)
            value = jinja_evaluate(m, scope, formal->first);
        jinja_define(m, scope, formal->text, value);
        count++;
    }
    if (function->macro->integer || call->keywords.count || count < call->arguments.count)
        bind_extras(call, function->macro, count, scope);
    return jinja_evaluate(m, scope, body);
}

static struct jinja_value make_macro(struct jinja_machine *m, struct jinja_scope *scope,
                                     const struct jinja_node *node)
{
    struct jinja_function *macro = jinja_alloc(m, 1, sizeof *macro);
    *macro = (struct jinja_function){node->text, .macro = node, .scope = scope};
    return (struct jinja_value){JINJA_FUNCTION, .function = macro};
}

static struct jinja_value call_loop(struct jinja_call *call)
{
    struct jinja_value items;
    jinja_bind(call, "iterable", 1, &items);
    return jinja_text(call->m, jinja_recurse(call->m, call->self.loop, items));
}

static struct jinja_value evaluate_call(struct jinja_machine *m, struct jinja_scope *scope,
                                        const struct jinja_node *node)
{
    struct jinja_call call = {m, node->text, .self = jinja_evaluate(m, scope, node->first)};
    const struct jinja_function *function = NULL;
    const struct jinja_function loop = {"loop", call_loop, .self = call.self};
    if (node->kind == JINJA_CALL) {
        if (call.self.kind != JINJA_FUNCTION && call.self.kind != JINJA_LOOP)
            jinja_refuse(m, "a call", call.self);
        function = call.self.kind == JINJA_LOOP ? &loop : call.self.function;
        call.name = function->name;
        call.self = function->self;
    }
    add_arguments(&call, scope, node->first->next);
    m->line = node->line;
    if (!function)
        return node->kind == JINJA_TEST ? jinja_bool(jinja_apply_test(&call))
                                        : jinja_apply_filter(&call);
    if (!function->macro && !function->run)
        jinja_fail(m, "'%s' is not supported", call.name);
    return function->macro ? call_macro(&call, function) : function->run(&call);
}

static struct jinja_value evaluate_collection(struct jinja_machine *m, struct jinja_scope *scope,
                                              const struct jinja_node *node, enum jinja_kind kind)
{
    struct jinja_value out = jinja_collection(m, kind);
    jinja_for_each(item, node->first)
    {
        struct jinja_value x = jinja_evaluate(m, scope, item);
        if (kind == JINJA_DICT)
            item = item->next, jinja_put(m, out.dict, x, jinja_evaluate(m, scope, item));
        else
            jinja_push(m, out.list, x);
    }
    return out;
}

/* The nodes that take the values of all their children, of which there are four at most. */
static struct jinja_value evaluate_strict(struct jinja_machine *m, struct jinja_scope *scope,
                                          const struct jinja_node *node)
{
    struct jinja_value x[4] = {{0}}, *next = x;
    jinja_for_each(child, node->first) *next++ = jinja_evaluate(m, scope, child);
    m->line = node->line;
    if (node->kind == JINJA_MEMBER)
        return jinja_member(m, x[0], node->text);
    if (node->kind == JINJA_ITEM)
        return jinja_item(m, x[0], x[1]);
    if (node->kind == JINJA_SLICE)
        return jinja_slice(m, x[0], x + 1);
    if (node->kind == JINJA_BINARY)
        return jinja_binary(m, node->infix, x[0], x[1]);
    if (node->kind == JINJA_NOT)
        return jinja_bool(!jinja_truth(x[0]));
    if (!jinja_is_number(x[0]))
        jinja_refuse(m, "'-'", x[0]);
    return jinja_binary(m, JINJA_MULTIPLY, x[0], jinja_int(-1));
}

static struct jinja_value evaluate_comparisons(struct jinja_machine *m, struct jinja_scope *scope,
                                               const struct jinja_node *node)
{
    struct jinja_value left = jinja_evaluate(m, scope, node->first);
    jinja_for_each(relation, node->first->next)
    {
        struct jinja_value right = jinja_evaluate(m, scope, relation->first);
        if (!jinja_truth(jinja_binary(m, relation->infix, left, right)))
            return jinja_bool(false);
        left = right;
    }
    return jinja_bool(true);
}

static struct jinja_value evaluate(struct jinja_machine *m, struct jinja_scope *scope,
                                   const struct jinja_node *node)
{
    struct jinja_value first;
    switch (node->kind) {
    case JINJA_TEXT:
        return jinja_text(m, (struct jinja_string){.bytes = node->text, .length = node->length});
    case JINJA_INTEGER:
        return jinja_int(node->integer);
    case JINJA_REAL:
        return jinja_float(node->real);
    case JINJA_BOOLEAN:
        return jinja_bool(node->integer);
    case JINJA_NOTHING:
        return JINJA_NONE_VALUE;
    case JINJA_NAME:
        return look_up(m, scope, node->text);
    case JINJA_LIST_OF:
        return evaluate_collection(m, scope, node, JINJA_LIST);
    case JINJA_TUPLE_OF:
        return evaluate_collection(m, scope, node, JINJA_TUPLE);
    case JINJA_DICT_OF:
        return evaluate_collection(m, scope, node, JINJA_DICT);
    case JINJA_CALL:
    case JINJA_FILTER:
    case JINJA_TEST:
        return evaluate_call(m, scope, node);
    case JINJA_MACRO:
        return make_macro(m, scope, node);
    case JINJA_CAPTURE:
        return jinja_text(m, jinja_capture(m, scope, node));
    case JINJA_COMPARE:
        return evaluate_comparisons(m, scope, node);
    case JINJA_AND:
    case JINJA_OR:
        first = jinja_evaluate(m, scope, node->first);
        return jinja_truth(first) == (node->kind == JINJA_OR)
                   ? first
                   : jinja_evaluate(m, scope, node->last);
    case JINJA_CHOOSE:
        if (jinja_truth(jinja_evaluate(m, scope, node->first)))
            return jinja_evaluate(m, scope, node->first->next);
        return node->first->next->next ? jinja_evaluate(m, scope, node->last)
                                       : jinja_undefined("the value of an 'if' with no 'else'");
    default:
        return evaluate_strict(m, scope, node);
    }
}

struct jinja_value jinja_evaluate(struct jinja_machine *m, struct jinja_scope *scope,
                                  const struct jinja_node *node)
{
    m->line = node->line;
    jinja_enter(m);
    struct jinja_value value = evaluate(m, scope, node);
    jinja_leave(m);
    return value;
}
