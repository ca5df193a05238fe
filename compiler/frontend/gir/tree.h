/* The syntax tree. All nodes have one small shape, since a flat graph has ten of them to an op. */
#ifndef COMPILER_FRONTEND_GIR_TREE_H
#define COMPILER_FRONTEND_GIR_TREE_H

#include <stddef.h>
#include <stdint.h>

/* Beside each kind: the member of the node's union that it uses, and its children. */
enum gir_node_kind {
    GIR_NUMBER,  /* number */
    GIR_TEXT,    /* text */
    GIR_TYPE,    /* type; spelt with digits alone */
    GIR_STRING,  /* pieces of text, and the expressions between them */
    GIR_NAME,    /* symbol */
    GIR_LIST,    /* items */
    GIR_INDEX,   /* what is indexed, then what stands in the brackets */
    GIR_SLICE,   /* start, end and step, of which each may be omitted */
    GIR_OMITTED, /* in a slice; as a subscript it is the `...` */
    GIR_CALL,    /* symbol; arguments */
    GIR_NAMED,   /* symbol; the value of `name = value` */
    GIR_NEGATE,  /* operand */
    GIR_NOT,     /* operand */
    GIR_CHAIN,   /* last; an operand, then the steps that apply to it from left to right */
    GIR_STEP,    /* infix; the right operand */

    GIR_BINDING, /* symbol; a type if there is one */
    GIR_FORMAL,  /* a binding, then a default if there is one */
    GIR_ASSIGN,  /* bindings, then values */
    GIR_BLOCK,   /* statements */
    GIR_FOR,     /* symbol; a block, then a list or two bounds */
    GIR_IF,      /* a condition, a block, then perhaps a block or another `if` */
    GIR_KERNEL,  /* a block, then a name if there is one */
    GIR_HOST,    /* likewise */
    GIR_DERIVED, /* a block */
    GIR_RETURN,  /* values, which may be named */
    GIR_OUTPUT,  /* a name, a value */
    GIR_SKIPPED, /* for a syntax error: the bindings that it was to make, or else a `return` */

    GIR_PARAM,   /* symbol; a value */
    GIR_FUNC,    /* symbol; a block, then formals */
    GIR_GRAPH,   /* a name, a block, then bindings */
    GIR_IMPORT,  /* a path */
    GIR_WEIGHTS, /* a path */
};

enum gir_infix {
    GIR_ADD,
    GIR_SUBTRACT,
    GIR_MULTIPLY,
    GIR_DIVIDE,
    GIR_REMAINDER,
    GIR_LESS,
    GIR_LESS_OR_EQUAL,
    GIR_GREATER,
    GIR_GREATER_OR_EQUAL,
    GIR_EQUAL,
    GIR_UNEQUAL,
    GIR_AND,
    GIR_OR,
};

struct gir_node {
    enum gir_node_kind kind;
    uint32_t offset; /* In its file. */
    struct gir_node *first, *next;
    union {
        double number;
        const char *text;
        const struct ir_type *type;
        struct gir_symbol *symbol;
        struct gir_node *last;
        enum gir_infix infix;
    };
};

#define gir_for_each(node, from) for (const struct gir_node *node = (from); node; node = node->next)

static inline size_t gir_count(const struct gir_node *first)
{
    size_t count = 0;
    gir_for_each (node, first)
        count++;
    return count;
}

#endif
