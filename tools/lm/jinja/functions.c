/* The functions that every template has: Jinja's, and the two that transformers adds. */
#include "tools/lm/jinja/builtins.h"

#include <time.h>

#define MAX_RANGE 100000 /* As in Jinja's sandbox. */

static struct jinja_value range(struct jinja_call *call)
{
    struct jinja_value given[] = {jinja_int(0), jinja_int(0), jinja_int(1)};
    if (call->arguments.count == 1)
        jinja_bind(call, "stop", 1, &given[1]);
    else
        jinja_bind(call, "start stop step", 2, given);
    int64_t stop = jinja_expect_int(call, given[1]), step = jinja_expect_int(call, given[2]);
    if (step == 0)
        jinja_fail(call->m, "the step of a range cannot be 0");
    struct jinja_value out = jinja_collection(call->m, JINJA_RANGE);
    for (int64_t i = jinja_expect_int(call, given[0]); step > 0 ? i < stop : i > stop;) {
        if (out.list->count == MAX_RANGE)
            jinja_fail(call->m, "this range has more than the limit of %d numbers", MAX_RANGE);
        jinja_push(call->m, out.list, jinja_int(i));
        if (__builtin_add_overflow(i, step, &i))
            break;
    }
    return out;
}

/* dict and namespace. */
static struct jinja_value mapping(struct jinja_call *call)
{
    struct jinja_machine *m = call->m;
    struct jinja_value out = jinja_collection(m, *call->name == 'd' ? JINJA_DICT : JINJA_NAMESPACE);
    if (call->arguments.count > 1)
        jinja_fail(m, "'%s' takes one argument at most, besides keywords", call->name);
    if (call->arguments.count == 1) {
        struct jinja_value from = call->arguments.items[0];
        if (from.kind == JINJA_UNDEFINED)
            jinja_refuse(m, call->name, from);
        struct jinja_list pairs = jinja_iterate(
            m, from.kind == JINJA_DICT ? jinja_dict_items(m, from.dict, JINJA_LIST) : from);
        for (size_t i = 0; i < pairs.count; i++) {
            struct jinja_list pair = jinja_iterate(m, pairs.items[i]);
            if (pair.count != 2)
                jinja_fail(m, "'%s' needs pairs", call->name);
            jinja_put(m, out.dict, pair.items[0], pair.items[1]);
        }
    }
    for (size_t i = 0; i < call->keywords.count; i += 2)
        jinja_put(m, out.dict, call->keywords.items[i], call->keywords.items[i + 1]);
    return out;
}

static struct jinja_value raise_exception(struct jinja_call *call)
{
    struct jinja_value message;
    jinja_bind(call, "message", 1, &message);
    jinja_fail(call->m, "%s", jinja_c_string(call->m, jinja_str(call->m, message)));
}

/* Python gives strftime a time with no zone, and fills in microseconds by itself. */
static struct jinja_value strftime_now(struct jinja_call *call)
{
    struct jinja_value given;
    jinja_bind(call, "format", 1, &given);
    const char *format = jinja_c_string(call->m, jinja_expect_string(call, given));
    for (const char *at = format; (at = strchr(at, '%')); at += 2) {
        at += at[1] == '-';
        if (!at[1] || !strchr("%AaBbCcDdeFGgHhIjklMmnpRrSsTtUuVWwXxYy", at[1]))
            jinja_fail(call->m, "'strftime_now' does not support this format");
    }
    size_t room = 16 * strlen(format) + 1;
    char *text = jinja_alloc(call->m, room, 1);
    struct tm now;
    jinja_spend(call->m, 100 + room);
    if (!localtime_r(&(time_t){time(NULL)}, &now))
        jinja_fail(call->m, "cannot read the clock");
    struct jinja_string s = {.bytes = text, .length = strftime(text, room, format, &now)};
    return jinja_text(call->m, s);
}

/* clang-format off */
const struct jinja_builtin jinja_functions[] = {
    {"range", range}, {"dict", mapping}, {"namespace", mapping},
    {"raise_exception", raise_exception}, {"strftime_now", strftime_now},
    {"cycler", NULL}, {"joiner", NULL}, {"lipsum", NULL}, {0},
};
/* clang-format on */
