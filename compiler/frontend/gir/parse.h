/* One file's text to a tree. The state here is shared by lexer.l, parser.y and their helpers. */
#ifndef COMPILER_FRONTEND_GIR_PARSE_H
#define COMPILER_FRONTEND_GIR_PARSE_H

#include "compiler/frontend/gir/unit.h"

#include <setjmp.h>

struct gir_known_type {
    const struct ir_type *type;
    const char *text;
    size_t length;
};

struct gir_parser {
    struct gir_unit *unit;
    const struct ir_source *source;
    void *scanner;
    struct gir_node *items;
    size_t bytes_read, read_start; /* The scanner has had the bytes between these two. */
    uint32_t token_start, token_end;
    uint32_t statement_line; /* Where the first line of the statement starts. */
    uint32_t string_start;
    uint32_t open_brackets, outermost_bracket;
    /* The last token to show that a statement may bind or return: a `=` outside brackets, `return`,
     * `{`, or a newline inside brackets, which may never have been closed. */
    uint32_t last_effect;
    int open_braces;
    struct gir_known_type last_type; /* Of a plain line. */
    bool recovering;                 /* The rest of the statement is being skipped. */
    bool had_error, reached_end, lost_item;
    jmp_buf out_of_memory;
};

struct gir_nodes {
    struct gir_node *first, *last;
};

/* False after an error, unless all errors lay within statements, which are then GIR_SKIPPED. */
bool gir_parse(struct gir_unit *unit, const struct ir_source *source, struct gir_node **out_items);

/* In lexer.l: makes the scanner, runs the parser, and frees the scanner. */
void gir_scan_and_parse(struct gir_parser *p);

/* These never return NULL, but jump to `out_of_memory`. */
static inline struct gir_node *gir_symbol_node(struct gir_parser *p, enum gir_node_kind kind,
                                               uint32_t offset, struct gir_symbol *symbol,
                                               struct gir_node *children)
{
    struct gir_node *node = ir_arena_alloc(&p->unit->arena, sizeof *node);
    if (!node)
        longjmp(p->out_of_memory, 1);
    *node = (struct gir_node){kind, offset, children, .symbol = symbol};
    return node;
}

static inline struct gir_node *gir_node(struct gir_parser *p, enum gir_node_kind kind,
                                        uint32_t offset, struct gir_node *children)
{
    return gir_symbol_node(p, kind, offset, NULL, children);
}

struct gir_node *gir_number_node(struct gir_parser *p, uint32_t offset, double number);
struct gir_node *gir_text_node(struct gir_parser *p, uint32_t offset, const char *text,
                               size_t length);
struct gir_node *gir_type_node(struct gir_parser *p, uint32_t offset, const char *text,
                               size_t length);
struct gir_node *gir_label_node(struct gir_parser *p, uint32_t offset,
                                const struct gir_symbol *symbol);
struct gir_node *gir_string_node(struct gir_parser *p, uint32_t offset, struct gir_node *pieces);
struct gir_node *gir_negate_node(struct gir_parser *p, uint32_t offset, struct gir_node *operand);
struct gir_node *gir_infix_node(struct gir_parser *p, struct gir_node *left, enum gir_infix infix,
                                uint32_t offset, struct gir_node *right);
struct gir_node *gir_skipped_node(struct gir_parser *p, uint32_t offset, struct gir_node *bindings);
struct gir_symbol *gir_scan_name(struct gir_parser *p, const char *text, size_t length);

/* Makes `rest` the siblings that follow `node`. */
static inline struct gir_node *gir_link(struct gir_node *node, struct gir_node *rest)
{
    node->next = rest;
    return node;
}

/* Skips NULL, which stands for an empty line or an item that had an error. */
static inline struct gir_nodes gir_append(struct gir_nodes nodes, struct gir_node *node)
{
    if (!node)
        return nodes;
    if (nodes.last)
        nodes.last->next = node;
    return (struct gir_nodes){nodes.first ? nodes.first : node, node};
}

static inline struct gir_nodes gir_only(struct gir_node *node)
{
    return (struct gir_nodes){node, node};
}

/* Hands the scanner its next bytes, and returns how many. */
int gir_read_source(struct gir_parser *p, char *buffer, int room);

/* Whether the next token is sure to be the first on a line of a block. */
static inline bool gir_starts_statement(const struct gir_parser *p)
{
    return p->token_end == p->statement_line && p->open_braces > 0 && !p->had_error;
}

/* Takes as many lines as have the simplest forms, which may be none. */
struct gir_nodes gir_scan_plain_lines(struct gir_parser *p);

/* Reads up to 15 digits, with or without a point. Returns their length, or 0 if there are more. */
size_t gir_scan_short_number(const char *text, double *out_number);

/* False, after an error, for a number that is too large. */
bool gir_scan_number(struct gir_parser *p, const char *text, size_t length, double *out_number);

/* Whether the newline just scanned ends a statement. */
bool gir_scan_newline(struct gir_parser *p);

/* Reports an error, unless the statement has had one. */
void gir_syntax_error(struct gir_parser *p, uint32_t offset, const char *format, ...)
    IR_PRINTF(3, 4);
void gir_stray_character(struct gir_parser *p, const char *text, size_t length);

/* Each token is named as the grammar names it. */
void gir_unexpected_token(struct gir_parser *p, const char *found, const char *const *expected,
                          size_t expected_count);

#endif
