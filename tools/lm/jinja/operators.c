/* Arithmetic, comparisons, and reaching into a value by name, index or slice. */
#include "ir/support/integers.h"
#include "tools/lm/jinja/builtins.h"

#include <math.h>

static const char *const spellings[] = {"+", "-", "*", "/", "//", "%", "**"};

static int64_t integer_power(int64_t base, int64_t exponent, bool *overflows)
{
    int64_t power = 1;
    for (; exponent > 0 && !*overflows; exponent /= 2) {
        *overflows |= exponent % 2 && __builtin_mul_overflow(power, base, &power);
        *overflows |= exponent > 1 && __builtin_mul_overflow(base, base, &base);
    }
    return power;
}

static int64_t on_integers(struct jinja_machine *m, enum jinja_infix infix, int64_t a, int64_t b)
{
    int64_t result = 0;
    bool overflows = false;
    if (infix == JINJA_ADD)
        overflows = __builtin_add_overflow(a, b, &result);
    else if (infix == JINJA_SUBTRACT)
        overflows = __builtin_sub_overflow(a, b, &result);
    else if (infix == JINJA_MULTIPLY || (infix == JINJA_FLOOR_DIVIDE && b == -1))
        overflows = __builtin_mul_overflow(a, b, &result);
    else if (infix == JINJA_POWER)
        result = integer_power(a, b, &overflows);
    else if (b != -1) {
        bool rounds_down = a % b != 0 && (a < 0) != (b < 0);
        result = infix == JINJA_MODULO ? a % b + rounds_down * b : a / b - rounds_down;
    }
    if (overflows)
        jinja_fail(m, "integers beyond 64 bits are not supported");
    return result;
}

static double on_reals(struct jinja_machine *m, enum jinja_infix infix, double a, double b)
{
    if (infix <= JINJA_MULTIPLY)
        return infix == JINJA_ADD ? a + b : infix == JINJA_SUBTRACT ? a - b : a * b;
    if (infix == JINJA_DIVIDE)
        return a / b;
    if (infix == JINJA_POWER) {
        if (!isfinite(pow(a, b)))
            jinja_fail(m, "this power is not a finite real number");
        return pow(a, b);
    }
    double rest = fmod(a, b);
    rest = rest == 0 ? copysign(0, b) : (rest < 0) != (b < 0) ? rest + b : rest;
    return infix == JINJA_MODULO ? rest : copysign(round((a - rest) / b), a / b);
}

static struct jinja_value on_numbers(struct jinja_machine *m, enum jinja_infix infix,
                                     struct jinja_value a, struct jinja_value b)
{
    if (infix >= JINJA_DIVIDE && infix <= JINJA_MODULO && jinja_real(b) == 0)
        jinja_fail(m, "division by zero");
    if (jinja_is_integer(a) && jinja_is_integer(b) && infix != JINJA_DIVIDE &&
        (infix != JINJA_POWER || b.integer >= 0))
        return jinja_int(on_integers(m, infix, a.integer, b.integer));
    return jinja_float(on_reals(m, infix, jinja_real(a), jinja_real(b)));
}

static struct jinja_value join_strings(struct jinja_machine *m, struct jinja_string a,
                                       struct jinja_string b, bool as_markup)
{
    a = as_markup ? jinja_escape_html(m, a) : a;
    jinja_append(m, &a, as_markup ? jinja_escape_html(m, b) : b);
    a.is_markup = as_markup;
    return jinja_text(m, a);
}

static void extend(struct jinja_machine *m, struct jinja_list *list, const struct jinja_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        jinja_push(m, list, more->items[i]);
}

static struct jinja_value repeat(struct jinja_machine *m, struct jinja_value x, int64_t times)
{
    times = jinja_truth(x) ? times : 0;
    if (x.kind == JINJA_STRING) {
        struct jinja_string out = {.is_markup = x.string->is_markup};
        while (times-- > 0)
            jinja_append(m, &out, *x.string);
        return jinja_text(m, out);
    }
    struct jinja_value out = jinja_collection(m, x.kind);
    while (times-- > 0)
        extend(m, out.list, x.list);
    return out;
}

static bool can_join(struct jinja_value x)
{
    return x.kind == JINJA_STRING || x.kind == JINJA_LIST || x.kind == JINJA_TUPLE;
}

static struct jinja_value arithmetic(struct jinja_machine *m, enum jinja_infix infix,
                                     struct jinja_value a, struct jinja_value b)
{
    if (jinja_is_number(a) && jinja_is_number(b))
        return on_numbers(m, infix, a, b);
    if (infix == JINJA_ADD && a.kind == JINJA_STRING && b.kind == JINJA_STRING)
        return join_strings(m, *a.string, *b.string, a.string->is_markup || b.string->is_markup);
    if (infix == JINJA_ADD && a.kind == b.kind && can_join(a)) {
        struct jinja_value sum = jinja_collection(m, a.kind);
        sum.list->capacity = a.list->count + b.list->count;
        sum.list->items = jinja_alloc(m, sum.list->capacity, sizeof *sum.list->items);
        extend(m, sum.list, a.list);
        extend(m, sum.list, b.list);
        return sum;
    }
    if (infix == JINJA_MULTIPLY && can_join(a) && jinja_is_integer(b))
        return repeat(m, a, b.integer);
    if (infix == JINJA_MULTIPLY && jinja_is_integer(a) && can_join(b))
        return repeat(m, b, a.integer);
    if (infix == JINJA_MODULO && a.kind == JINJA_STRING)
        return jinja_text(m, jinja_percent_format(m, *a.string, b));
    if (a.kind == JINJA_UNDEFINED || b.kind == JINJA_UNDEFINED)
        jinja_refuse(m, spellings[infix], a.kind == JINJA_UNDEFINED ? a : b);
    jinja_fail(m, "'%s' cannot take %s and %s", spellings[infix], jinja_kind_name(a),
               jinja_kind_name(b));
}

static bool contains(struct jinja_machine *m, struct jinja_value whole, struct jinja_value part)
{
    if (whole.kind == JINJA_DICT)
        return jinja_find(m, whole.dict, part) != NULL;
    if (whole.kind == JINJA_STRING && part.kind != JINJA_STRING)
        jinja_fail(m, "a string cannot hold %s", jinja_kind_name(part));
    if (whole.kind == JINJA_STRING)
        return jinja_search(m, *whole.string, *part.string, 0) != JINJA_NOT_FOUND;
    struct jinja_list items = jinja_iterate(m, whole);
    for (size_t i = 0; i < items.count; i++) {
        if (!jinja_equal(m, items.items[i], part))
            continue;
        if (whole.kind == JINJA_GENERATOR)
            *whole.list = (struct jinja_list){items.items + i + 1, items.count - i - 1, 0};
        return true;
    }
    return false;
}

struct jinja_value jinja_binary(struct jinja_machine *m, enum jinja_infix infix,
                                struct jinja_value a, struct jinja_value b)
{
    if (infix < JINJA_JOIN)
        return arithmetic(m, infix, a, b);
    if (infix == JINJA_JOIN)
        return join_strings(m, jinja_str(m, a), jinja_str(m, b), false);
    if (infix == JINJA_EQUAL || infix == JINJA_UNEQUAL)
        return jinja_bool(jinja_equal(m, a, b) == (infix == JINJA_EQUAL));
    if (infix == JINJA_IN || infix == JINJA_NOT_IN)
        return jinja_bool(contains(m, b, a) == (infix == JINJA_IN));
    bool or_equal = infix == JINJA_LESS_OR_EQUAL || infix == JINJA_GREATER_OR_EQUAL;
    return jinja_bool((infix < JINJA_GREATER ? jinja_less(m, a, b) : jinja_less(m, b, a)) ||
                      (or_equal && jinja_equal(m, a, b)));
}

static struct jinja_value loop_member(const struct jinja_loop *loop, const char *name)
{
    int64_t index = (int64_t)loop->index, count = (int64_t)loop->items->count;
    const struct {
        const char *name;
        struct jinja_value value;
    } members[] = {
        {"index0", jinja_int(index)},
        {"index", jinja_int(index + 1)},
        {"first", jinja_bool(index == 0)},
        {"last", jinja_bool(index == count - 1)},
        {"length", jinja_int(count)},
        {"revindex0", jinja_int(count - index - 1)},
        {"revindex", jinja_int(count - index)},
        {"previtem", index > 0 ? loop->items->items[index - 1] : jinja_undefined(name)},
        {"nextitem", index + 1 < count ? loop->items->items[index + 1] : jinja_undefined(name)},
        {"depth0", jinja_int(loop->depth)},
        {"depth", jinja_int(loop->depth + 1)},
    };
    for (size_t i = 0; i < IR_COUNT_OF(members); i++)
        if (strcmp(members[i].name, name) == 0)
            return members[i].value;
    return jinja_undefined(name);
}

struct jinja_value jinja_member(struct jinja_machine *m, struct jinja_value x, const char *name)
{
    struct jinja_value method;
    if (x.kind == JINJA_UNDEFINED)
        jinja_refuse(m, "'.'", x);
    if (jinja_method(m, x, name, &method))
        return method;
    if (x.kind == JINJA_LOOP)
        return loop_member(x.loop, name);
    const struct jinja_value *found =
        x.kind == JINJA_DICT || x.kind == JINJA_NAMESPACE ? jinja_find_name(m, x.dict, name) : NULL;
    return found ? *found : jinja_undefined(name);
}

static struct jinja_string characters(struct jinja_machine *m, struct jinja_string s, int64_t first,
                                      int64_t count)
{
    s = jinja_substring(s, jinja_character_offset(m, s, (size_t)first), s.length);
    return jinja_substring(s, 0, jinja_character_offset(m, s, (size_t)count));
}

struct jinja_value jinja_item(struct jinja_machine *m, struct jinja_value x, struct jinja_value key)
{
    if (x.kind == JINJA_UNDEFINED)
        jinja_refuse(m, "'[]'", x);
    if (x.kind == JINJA_DICT && key.kind != JINJA_LIST && key.kind != JINJA_DICT) {
        const struct jinja_value *found = jinja_find(m, x.dict, key);
        if (found)
            return *found;
    }
    if (key.kind == JINJA_STRING)
        return jinja_member(m, x, jinja_c_string(m, *key.string));
    if (!jinja_is_integer(key) || (x.kind != JINJA_STRING && !jinja_is_array(x)))
        return jinja_undefined("that item");
    int64_t length = (int64_t)jinja_length(m, x);
    int64_t index = key.integer < 0 ? key.integer + length : key.integer;
    if (index < 0 || index >= length)
        return jinja_undefined("that item");
    return x.kind == JINJA_STRING ? jinja_text(m, characters(m, *x.string, index, 1))
                                  : x.list->items[index];
}

static int64_t slice_bound(struct jinja_value bound, int64_t length, bool backwards, bool is_start)
{
    int64_t lowest = backwards ? -1 : 0, highest = length + lowest;
    if (bound.kind == JINJA_NONE)
        return is_start == backwards ? highest : lowest;
    int64_t index = bound.integer < 0 ? bound.integer + length : bound.integer;
    return ir_max(lowest, ir_min(index, highest));
}

struct jinja_value jinja_slice(struct jinja_machine *m, struct jinja_value x,
                               const struct jinja_value bounds[3])
{
    if (x.kind != JINJA_STRING && !jinja_is_array(x))
        jinja_refuse(m, "a slice", x);
    for (int i = 0; i < 3; i++)
        if (bounds[i].kind != JINJA_NONE && !jinja_is_integer(bounds[i]))
            jinja_refuse(m, "a slice's bound", bounds[i]);
    int64_t length = (int64_t)jinja_length(m, x);
    int64_t step = bounds[2].kind == JINJA_NONE ? 1 : bounds[2].integer;
    if (step == 0)
        jinja_fail(m, "a slice's step cannot be 0");
    step = ir_max(-length - 1, ir_min(step, length + 1));
    int64_t start = slice_bound(bounds[0], length, step < 0, true);
    int64_t stop = slice_bound(bounds[1], length, step < 0, false);
    if (step == 1 && x.kind == JINJA_STRING)
        return jinja_text(m, characters(m, *x.string, start, ir_max(stop - start, 0)));

    struct jinja_list items = jinja_iterate(m, x);
    struct jinja_value out = jinja_collection(m, x.kind);
    if (step == 1 && start < stop) {
        *out.list = (struct jinja_list){items.items + start, (size_t)(stop - start), 0};
        return out;
    }
    struct jinja_string text = {.is_markup = x.kind == JINJA_STRING && x.string->is_markup};
    for (int64_t i = start; step > 0 ? i < stop : i > stop; i += step) {
        if (x.kind == JINJA_STRING)
            jinja_append(m, &text, *items.items[i].string);
        else
            jinja_push(m, out.list, items.items[i]);
    }
    return x.kind == JINJA_STRING ? jinja_text(m, text) : out;
}
