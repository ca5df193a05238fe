/* A template's values, which behave as Python's do, and the state of one rendering.
 *
 * Everything lives in the machine's arena, and an error leaves by longjmp. So no function here
 * returns a failure, and none frees anything. */
#ifndef TOOLS_LM_JINJA_VALUE_H
#define TOOLS_LM_JINJA_VALUE_H

#include "tools/lm/jinja/tree.h"

#include <string.h>

struct jinja_machine {
    const struct jinja_template *parsed;
    struct ir_arena *arena;
    int line, depth;
    int64_t steps;
    struct ir_error *err;
    jmp_buf failed;
};

_Noreturn void jinja_fail(struct jinja_machine *m, const char *format, ...) IR_PRINTF(2, 3);
void *jinja_alloc(struct jinja_machine *m, size_t count, size_t item_bytes); /* Zeroed. */
void jinja_spend(struct jinja_machine *m, size_t steps);

/* Around each recursion. */
void jinja_enter(struct jinja_machine *m);
static inline void jinja_leave(struct jinja_machine *m)
{
    m->depth--;
}

/* UTF-8 with no terminator. A zeroed string is empty. */
struct jinja_string {
    const char *bytes;
    size_t length;
    struct jinja_store *store; /* Holds a mark for each byte; NULL if `mark` is that of them all. */
    uint8_t mark;
    bool is_markup; /* From the filters `safe` and `escape`: + then escapes its other operand. */
};

enum jinja_kind {
    JINJA_UNDEFINED,
    JINJA_NONE,
    JINJA_BOOL,
    JINJA_INT,
    JINJA_FLOAT,
    JINJA_STRING,
    JINJA_LIST,
    JINJA_TUPLE,
    JINJA_RANGE,
    JINJA_VIEW,      /* Of a dict's items, keys or values. */
    JINJA_GENERATOR, /* From a filter such as `map`: always true, with no length, and read once. */
    JINJA_DICT,
    JINJA_NAMESPACE,
    JINJA_LOOP,
    JINJA_FUNCTION,
};

struct jinja_value {
    enum jinja_kind kind;
    union {
        const char *missing; /* What an undefined value stands for. */
        int64_t integer;     /* A bool's too. */
        double real;
        const struct jinja_string *string;
        struct jinja_list *list; /* From JINJA_LIST to JINJA_GENERATOR. */
        struct jinja_list *dict; /* A namespace's too: keys and values in turn. */
        struct jinja_loop *loop;
        const struct jinja_function *function;
    };
};

struct jinja_list {
    struct jinja_value *items;
    size_t count, capacity;
};

struct jinja_loop {
    const struct jinja_list *items;
    size_t index;
    int64_t depth; /* From 0. */
    const struct jinja_node *node;
    struct jinja_scope *scope;       /* That the loop stands in. */
    struct jinja_value last_changed; /* The arguments of loop.changed, or undefined. */
};

/* One call of a filter, a test, a method or a function. */
struct jinja_call {
    struct jinja_machine *m;
    const char *name;
    struct jinja_value self; /* The subject of a filter or a test, or a method's object. */
    struct jinja_list arguments, keywords;
};

struct jinja_builtin {
    const char *name;
    struct jinja_value (*run)(struct jinja_call *call);
};

/* A builtin, perhaps bound to an object; or a macro, with the scope that it was defined in. */
struct jinja_function {
    const char *name;
    struct jinja_value (*run)(
        struct jinja_call *call); /* NULL for what we lack, and for a macro. */
    struct jinja_value self;
    const struct jinja_node *macro;
    struct jinja_scope *scope;
};

#define JINJA_NONE_VALUE ((struct jinja_value){.kind = JINJA_NONE})

static inline struct jinja_value jinja_undefined(const char *missing)
{
    return (struct jinja_value){JINJA_UNDEFINED, .missing = missing};
}

static inline struct jinja_value jinja_bool(bool truth)
{
    return (struct jinja_value){JINJA_BOOL, .integer = truth};
}

static inline struct jinja_value jinja_int(int64_t integer)
{
    return (struct jinja_value){JINJA_INT, .integer = integer};
}

static inline struct jinja_value jinja_float(double real)
{
    return (struct jinja_value){JINJA_FLOAT, .real = real};
}

static inline bool jinja_is_integer(struct jinja_value x)
{
    return x.kind == JINJA_BOOL || x.kind == JINJA_INT;
}

static inline bool jinja_is_number(struct jinja_value x)
{
    return jinja_is_integer(x) || x.kind == JINJA_FLOAT;
}

static inline double jinja_real(struct jinja_value number)
{
    return number.kind == JINJA_FLOAT ? number.real : (double)number.integer;
}

/* Whether it takes an index. */
static inline bool jinja_is_array(struct jinja_value x)
{
    return x.kind >= JINJA_LIST && x.kind <= JINJA_RANGE;
}

/* value.c */

const char *jinja_kind_name(struct jinja_value x); /* As Python names the type. */

/* Fails with "WHAT cannot take TYPE", or for an undefined value by saying what is missing. */
_Noreturn void jinja_refuse(struct jinja_machine *m, const char *what, struct jinja_value x);

struct jinja_value jinja_collection(struct jinja_machine *m, enum jinja_kind kind); /* Empty. */
struct jinja_value jinja_pair(struct jinja_machine *m, struct jinja_value first,
                              struct jinja_value second);
void jinja_push(struct jinja_machine *m, struct jinja_list *list, struct jinja_value item);

/* The slot of a key's value, or NULL. */
struct jinja_value *jinja_find(struct jinja_machine *m, const struct jinja_list *dict,
                               struct jinja_value key);
struct jinja_value *jinja_find_name(struct jinja_machine *m, const struct jinja_list *dict,
                                    const char *name);
void jinja_put(struct jinja_machine *m, struct jinja_list *dict, struct jinja_value key,
               struct jinja_value value);

bool jinja_truth(struct jinja_value x);
bool jinja_equal(struct jinja_machine *m, struct jinja_value a, struct jinja_value b);
bool jinja_less(struct jinja_machine *m, struct jinja_value a, struct jinja_value b);
size_t jinja_length(struct jinja_machine *m, struct jinja_value x);

/* What a loop over the value visits. It uses a generator up. */
struct jinja_list jinja_iterate(struct jinja_machine *m, struct jinja_value x);

/* Fills `out` by position and by keyword. `names` are separated by spaces, and the first
 * `required` must be given. `out` holds the defaults of the rest. */
void jinja_bind(struct jinja_call *call, const char *names, int required, struct jinja_value *out);
int64_t jinja_expect_int(const struct jinja_call *call, struct jinja_value x);
struct jinja_string jinja_expect_string(const struct jinja_call *call, struct jinja_value x);

/* `table` ends with a zeroed row. NULL if it lacks the name. */
const struct jinja_builtin *jinja_lookup(const struct jinja_builtin *table, const char *name);

#endif
