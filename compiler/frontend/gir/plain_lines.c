/* A short cut past the scanner and the parser, for the lines of which generated graphs are made:
 *
 *     name[: type] = name(argument, ...)       argument: [name=]operand, or [name=][operand, ...]
 *     name[: type] = operand + operand         operand: a name or a short number
 *
 * It builds the tree that the grammar would, in a quarter of the time. It reports nothing: at the
 * least surprise it returns NULL, and the line is left to the grammar. */
#include "compiler/frontend/gir/parse.h"

struct line {
    struct gir_parser *p;
    const char *at; /* The source ends with a zero byte. */
};

static uint32_t offset_of(const struct line *line)
{
    return (uint32_t)(line->at - line->p->source->text);
}

static void skip_spaces(struct line *line)
{
    while (*line->at == ' ')
        line->at++;
}

static bool take(struct line *line, char mark)
{
    if (*line->at != mark)
        return false;
    line->at++;
    skip_spaces(line);
    return true;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

enum { SMALL_LETTER = 1, OTHER_IN_NAME = 2 };
static const unsigned char classes[256] = {['a' ... 'z'] = SMALL_LETTER,
                                           ['A' ... 'Z'] = OTHER_IN_NAME,
                                           ['0' ... '9'] = OTHER_IN_NAME,
                                           ['_'] = OTHER_IN_NAME};

/* Keywords are small letters alone, so such a word must have passed the scanner as a name. */
static inline struct gir_node *read_name(struct line *line, enum gir_node_kind kind)
{
    const char *start = line->at, *end = start;
    unsigned seen = 0;
    for (; classes[(unsigned char)*end]; end++)
        seen |= classes[(unsigned char)*end];
    if (end == start || is_digit(*start))
        return NULL;
    struct gir_symbol *symbol = gir_intern(line->p->unit, start, (size_t)(end - start));
    if (!symbol || (seen == SMALL_LETTER && !symbol->scanned))
        return NULL;
    struct gir_node *node = gir_symbol_node(line->p, kind, offset_of(line), symbol, NULL);
    line->at = end;
    skip_spaces(line);
    return node;
}

/* Likewise, only a type that the scanner has seen. */
static struct gir_node *read_type(struct line *line)
{
    struct gir_parser *p = line->p;
    struct gir_known_type *last = &p->last_type;
    if (!last->type || last->length > p->source->size_bytes - offset_of(line) ||
        memcmp(line->at, last->text, last->length) != 0) {
        size_t length = strcspn(line->at, "]\n");
        length += line->at[length] == ']';
        *last = (struct gir_known_type){ir_map_find(&p->unit->types, line->at, length), line->at,
                                        length};
    }
    if (!last->type)
        return NULL;
    struct gir_node *node = gir_node(p, GIR_TYPE, offset_of(line), NULL);
    node->type = last->type;
    line->at += last->length;
    skip_spaces(line);
    return node;
}

static struct gir_node *read_operand(struct line *line)
{
    bool negative = *line->at == '-';
    if (!is_digit(line->at[negative]))
        return read_name(line, GIR_NAME);
    double number;
    size_t length = gir_scan_short_number(line->at + negative, &number);
    if (!length)
        return NULL;
    struct gir_node *node = gir_number_node(line->p, offset_of(line), negative ? -number : number);
    line->at += negative + length;
    skip_spaces(line);
    return node;
}

/* Reads the children of `parent`, up to the closing bracket. */
static inline struct gir_node *read_items(struct line *line, struct gir_node *parent,
                                          struct gir_node *(*read_item)(struct line *), char end)
{
    struct gir_node **link = &parent->first;
    do {
        if (!(*link = read_item(line)))
            return NULL;
        link = &(*link)->next;
    } while (take(line, ','));
    return take(line, end) ? parent : NULL;
}

static struct gir_node *read_value(struct line *line)
{
    uint32_t offset = offset_of(line);
    if (take(line, '['))
        return read_items(line, gir_node(line->p, GIR_LIST, offset, NULL), read_operand, ']');
    return read_operand(line);
}

static struct gir_node *read_argument(struct line *line)
{
    struct gir_node *node = read_value(line);
    if (!node || node->kind != GIR_NAME || !take(line, '='))
        return node;
    node->kind = GIR_NAMED;
    node->first = read_value(line);
    return node->first ? node : NULL;
}

static struct gir_node *read_expression(struct line *line)
{
    static const char signs[] = {
        [GIR_ADD] = '+', [GIR_SUBTRACT] = '-', [GIR_MULTIPLY] = '*', [GIR_DIVIDE] = '/'};
    struct gir_node *left = read_operand(line);
    if (left && left->kind == GIR_NAME && take(line, '(')) {
        left->kind = GIR_CALL;
        return read_items(line, left, read_argument, ')');
    }
    uint32_t offset = offset_of(line);
    for (enum gir_infix infix = 0; left && infix < sizeof signs; infix++) {
        struct gir_node *right = take(line, signs[infix]) ? read_operand(line) : left;
        if (right != left)
            return right ? gir_infix_node(line->p, left, infix, offset, right) : NULL;
    }
    return NULL;
}

static struct gir_node *read_line(struct line *line)
{
    line->at += *line->at == '\t' ? strspn(line->at, "\t") : 0;
    skip_spaces(line);
    struct gir_node *binding = read_name(line, GIR_BINDING);
    if (!binding || (take(line, ':') && !(binding->first = read_type(line))) || !take(line, '=') ||
        !(binding->next = read_expression(line)))
        return NULL;
    line->at += *line->at == '\r';
    return *line->at++ == '\n' ? gir_node(line->p, GIR_ASSIGN, binding->offset, binding) : NULL;
}

struct gir_nodes gir_scan_plain_lines(struct gir_parser *p)
{
    struct line line = {p, p->source->text + p->token_end};
    struct gir_nodes statements = {0};
    p->token_start = p->token_end;
    for (struct gir_node *statement; (statement = read_line(&line));) {
        statements = gir_append(statements, statement);
        p->statement_line = p->token_end = offset_of(&line);
    }
    return statements;
}
