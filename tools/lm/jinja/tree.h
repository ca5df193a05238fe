/* A parsed template, and what its scanner and parser share. */
#ifndef TOOLS_LM_JINJA_TREE_H
#define TOOLS_LM_JINJA_TREE_H

#include "tools/lm/jinja/jinja.h"

#include <setjmp.h>

/* Beside each kind: what it has besides its line, and then its children. */
enum jinja_node_kind {
    JINJA_TEXT,     /* text; a string literal, or what stands between tags */
    JINJA_INTEGER,  /* integer */
    JINJA_REAL,     /* real */
    JINJA_BOOLEAN,  /* integer */
    JINJA_NOTHING,  /* `none`, or a part that is left out */
    JINJA_NAME,     /* text */
    JINJA_LIST_OF,  /* items */
    JINJA_TUPLE_OF, /* items */
    JINJA_DICT_OF,  /* keys and values in turn */
    JINJA_MEMBER,   /* text; the object */
    JINJA_ITEM,     /* the object, the index */
    JINJA_SLICE,    /* the object, start, stop, step */
    JINJA_CALL,     /* the callee, arguments */
    JINJA_FILTER,   /* text; the subject, arguments */
    JINJA_TEST,     /* likewise */
    JINJA_KEYWORD,  /* text, or none for **; the argument's value */
    JINJA_SPREAD,   /* the list of *list */
    JINJA_CAPTURE,  /* statements, whose output is its value */
    JINJA_NEGATE,   /* the operand */
    JINJA_NOT,      /* the operand */
    JINJA_AND,      /* two operands */
    JINJA_OR,       /* two operands */
    JINJA_BINARY,   /* infix; two operands */
    JINJA_COMPARE,  /* an operand, then JINJA_BINARY nodes with only their right operands */
    JINJA_CHOOSE,   /* the condition, a value, perhaps another */

    JINJA_BLOCK,      /* statements */
    JINJA_PRINT,      /* a value */
    JINJA_IF,         /* conditions and blocks in turn, then perhaps the block of `else` */
    JINJA_FOR,        /* integer, if recursive; the target, the items, a condition, two blocks */
    JINJA_SET,        /* the target, a value */
    JINJA_WITH,       /* a block, then JINJA_SET nodes */
    JINJA_MACRO,      /* text, integer; a block, then JINJA_KEYWORD nodes, with or without values */
    JINJA_GENERATION, /* a JINJA_CAPTURE */
    JINJA_BREAK,
    JINJA_CONTINUE,
};

/* What a macro takes besides its parameters, if its body names it. Each is a bit of its integer. */
enum jinja_extra { JINJA_VARARGS, JINJA_KWARGS, JINJA_CALLER, JINJA_EXTRA_COUNT };
#define JINJA_EXTRA_NAMES             \
    {                                 \
        "varargs", "kwargs", "caller" \
    }

enum jinja_infix {
    JINJA_ADD,
    JINJA_SUBTRACT,
    JINJA_MULTIPLY,
    JINJA_DIVIDE,
    JINJA_FLOOR_DIVIDE,
    JINJA_MODULO,
    JINJA_POWER,
    JINJA_JOIN,
    JINJA_EQUAL,
    JINJA_UNEQUAL,
    JINJA_LESS,
    JINJA_LESS_OR_EQUAL,
    JINJA_GREATER,
    JINJA_GREATER_OR_EQUAL,
    JINJA_IN,
    JINJA_NOT_IN,
};

struct jinja_node {
    enum jinja_node_kind kind;
    int line;
    struct jinja_node *first, *last, *next;
    const char *text; /* With a terminator. */
    size_t length;
    union {
        int64_t integer;
        double real;
        enum jinja_infix infix;
    };
};

#define jinja_for_each(node, from) \
    for (const struct jinja_node *node = (from); node; node = node->next)

struct jinja_template {
    const char *name;
    const struct jinja_node *body;
    bool has_generation_block;
    struct ir_arena arena;
};

struct jinja_parser {
    struct jinja_template *out;
    const char *source; /* With every line end as \n, and a terminator. */
    size_t size_bytes;
    size_t token_start, token_end;
    int line, next_line;
    int open_brackets, open_loops;
    size_t extra_named_at[JINJA_EXTRA_COUNT]; /* The last place in the source. */
    enum { JINJA_KEEP, JINJA_DROP_NEWLINE, JINJA_DROP_SPACE } after_tag;
    struct ir_error *err;
    jmp_buf failed;
};

_Noreturn void jinja_syntax_error(struct jinja_parser *p, int line, const char *format, ...)
    IR_PRINTF(3, 4);

/* These leave by `failed` when memory runs out. */
void *jinja_parser_alloc(struct jinja_parser *p, size_t size_bytes);
struct jinja_node *jinja_node(struct jinja_parser *p, enum jinja_node_kind kind, int line,
                              struct jinja_node *first, struct jinja_node *second);
struct jinja_node *jinja_text_node(struct jinja_parser *p, enum jinja_node_kind kind,
                                   const char *text, size_t length);

/* Each takes NULL for no child, and returns the parent. */
struct jinja_node *jinja_add_child(struct jinja_node *parent, struct jinja_node *child);
struct jinja_node *jinja_add_first_child(struct jinja_node *parent, struct jinja_node *child);

/* For the scanner: the token in hand, as a node. */
struct jinja_node *jinja_scan_text(struct jinja_parser *p, size_t length);
struct jinja_node *jinja_scan_string(struct jinja_parser *p);
struct jinja_node *jinja_scan_number(struct jinja_parser *p, enum jinja_node_kind kind);

/* Adjacent string literals are one. */
struct jinja_node *jinja_join_literals(struct jinja_parser *p, const struct jinja_node *list);

/* In lexer.l: scans and parses `source`. False after an error. */
bool jinja_run_parser(struct jinja_parser *p);

#endif
