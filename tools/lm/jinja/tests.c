/* The tests of `is`. */
#include "tools/lm/jinja/builtins.h"

#define KIND(kind) (1U << JINJA_##kind)
#define SEQUENCES \
    (KIND(UNDEFINED) | KIND(STRING) | KIND(LIST) | KIND(TUPLE) | KIND(RANGE) | KIND(DICT))

static const struct {
    const char *name;
    unsigned kinds;
} kind_tests[] = {
    {"defined", ~KIND(UNDEFINED)},
    {"undefined", KIND(UNDEFINED)},
    {"none", KIND(NONE)},
    {"boolean", KIND(BOOL)},
    {"integer", KIND(INT)},
    {"float", KIND(FLOAT)},
    {"number", KIND(BOOL) | KIND(INT) | KIND(FLOAT)},
    {"string", KIND(STRING)},
    {"mapping", KIND(DICT)},
    {"sequence", SEQUENCES},
    {"iterable", SEQUENCES | KIND(VIEW) | KIND(GENERATOR) | KIND(LOOP)},
    {"callable", KIND(UNDEFINED) | KIND(LOOP) | KIND(FUNCTION)},
};

/* clang-format off */
static const struct {
    const char *name;
    enum jinja_infix infix;
} relations[] = {
    {"eq", JINJA_EQUAL}, {"==", JINJA_EQUAL}, {"equalto", JINJA_EQUAL},
    {"ne", JINJA_UNEQUAL}, {"!=", JINJA_UNEQUAL},
    {"lt", JINJA_LESS}, {"<", JINJA_LESS}, {"lessthan", JINJA_LESS},
    {"gt", JINJA_GREATER}, {">", JINJA_GREATER}, {"greaterthan", JINJA_GREATER},
    {"le", JINJA_LESS_OR_EQUAL}, {"<=", JINJA_LESS_OR_EQUAL},
    {"ge", JINJA_GREATER_OR_EQUAL}, {">=", JINJA_GREATER_OR_EQUAL},
    {"in", JINJA_IN},
};
/* clang-format on */

static struct jinja_value other(struct jinja_call *call)
{
    struct jinja_value x;
    jinja_bind(call, "other", 1, &x);
    return x;
}

/* Whether two strings or numbers are one object depends on how Python came by them. */
static bool is_same(struct jinja_machine *m, struct jinja_value a, struct jinja_value b)
{
    if (a.kind != b.kind)
        return false;
    if (a.kind != JINJA_NONE && a.kind != JINJA_BOOL)
        jinja_fail(m, "'sameas' is supported only with none, true and false");
    return jinja_equal(m, a, b);
}

static bool leaves(struct jinja_call *call, struct jinja_value divisor, int64_t remainder)
{
    return jinja_equal(call->m, jinja_binary(call->m, JINJA_MODULO, call->self, divisor),
                       jinja_int(remainder));
}

static bool is_in_case(struct jinja_call *call, enum jinja_case wanted, enum jinja_case opposite)
{
    struct jinja_machine *m = call->m;
    struct jinja_string s = jinja_str(m, call->self);
    return jinja_equal(m, jinja_text(m, s), jinja_text(m, jinja_recase(m, s, wanted))) &&
           !jinja_equal(m, jinja_text(m, s), jinja_text(m, jinja_recase(m, s, opposite)));
}

bool jinja_apply_test(struct jinja_call *call)
{
    const char *name = call->name;
    if (call->arguments.count + call->keywords.count > 0) {
        for (size_t i = 0; i < IR_COUNT_OF(relations); i++)
            if (strcmp(name, relations[i].name) == 0)
                return jinja_truth(
                    jinja_binary(call->m, relations[i].infix, call->self, other(call)));
        if (strcmp(name, "sameas") == 0)
            return is_same(call->m, call->self, other(call));
        if (strcmp(name, "divisibleby") == 0)
            return leaves(call, other(call), 0);
        jinja_fail(call->m, "the test '%s' is not supported with an argument", name);
    }
    for (size_t i = 0; i < IR_COUNT_OF(kind_tests); i++)
        if (strcmp(name, kind_tests[i].name) == 0)
            return kind_tests[i].kinds >> call->self.kind & 1;
    if (strcmp(name, "true") == 0 || strcmp(name, "false") == 0)
        return is_same(call->m, call->self, jinja_bool(*name == 't'));
    if (strcmp(name, "odd") == 0 || strcmp(name, "even") == 0)
        return leaves(call, jinja_int(2), *name == 'o');
    if (strcmp(name, "lower") == 0)
        return is_in_case(call, JINJA_LOWER, JINJA_UPPER);
    if (strcmp(name, "upper") == 0)
        return is_in_case(call, JINJA_UPPER, JINJA_LOWER);
    jinja_fail(call->m, "the test '%s' is not supported without an argument", name);
}
