/* What the actions of the scanner and the parser call to build the tree. */
#include "compiler/frontend/gir/parse.h"

#include "ir/support/integers.h"

#include <math.h>
#include <stdlib.h>

enum { FIRST_READ_BYTES = 128, EXACT_DIGITS = 15, LARGEST_EXPONENT = 1 << 30 };

static void *need(struct gir_parser *p, void *memory)
{
    if (!memory)
        longjmp(p->out_of_memory, 1);
    return memory;
}

struct gir_node *gir_number_node(struct gir_parser *p, uint32_t offset, double number)
{
    struct gir_node *node = gir_node(p, GIR_NUMBER, offset, NULL);
    node->number = number;
    return node;
}

struct gir_node *gir_text_node(struct gir_parser *p, uint32_t offset, const char *text,
                               size_t length)
{
    struct gir_node *node = gir_node(p, GIR_TEXT, offset, NULL);
    node->text = need(p, ir_arena_strndup(&p->unit->arena, text, length));
    return node;
}

static struct ir_type *read_type(struct gir_parser *p, const char *text)
{
    struct ir_type *type = need(p, ir_arena_alloc(&p->unit->arena, sizeof *type));
    char *at = strchr(text, '[');
    ir_dtype_from_name(need(p, ir_arena_strndup(&p->unit->arena, text, (size_t)(at - text))),
                       &type->dtype);
    for (; *at != ']'; type->rank++) {
        int64_t size = strtol(at + 1, &at, 10);
        if (type->rank < IR_MAX_RANK)
            type->dims[type->rank] = size;
    }
    return type;
}

/* Half of a flat graph is types, and few differ. So each is one token, and is read only once. */
struct gir_node *gir_type_node(struct gir_parser *p, uint32_t offset, const char *text,
                               size_t length)
{
    struct ir_map_entry *entry =
        need(p, ir_map_insert(&p->unit->types, p->source->text + offset, length));
    if (!entry->value)
        entry->value = read_type(p, text);
    struct gir_node *node = gir_node(p, GIR_TYPE, offset, NULL);
    node->type = entry->value;
    return node;
}

struct gir_node *gir_label_node(struct gir_parser *p, uint32_t offset,
                                const struct gir_symbol *symbol)
{
    return gir_text_node(p, offset, symbol->name, strlen(symbol->name));
}

/* A string with no expression in it becomes one piece of text. */
struct gir_node *gir_string_node(struct gir_parser *p, uint32_t offset, struct gir_node *pieces)
{
    size_t length = 0;
    gir_for_each (piece, pieces) {
        if (piece->kind != GIR_TEXT)
            return gir_node(p, GIR_STRING, offset, pieces);
        length += strlen(piece->text);
    }
    char *end = need(p, ir_arena_alloc(&p->unit->arena, length + 1));
    struct gir_node *node = gir_node(p, GIR_TEXT, offset, NULL);
    node->text = end;
    gir_for_each (piece, pieces)
        end = stpcpy(end, piece->text);
    return node;
}

struct gir_node *gir_negate_node(struct gir_parser *p, uint32_t offset, struct gir_node *operand)
{
    if (operand->kind != GIR_NUMBER)
        return gir_node(p, GIR_NEGATE, offset, operand);
    operand->number = -operand->number;
    operand->offset = offset;
    return operand;
}

/* An operator extends the chain on its left, so a sum of any length is one level deep. */
struct gir_node *gir_infix_node(struct gir_parser *p, struct gir_node *left, enum gir_infix infix,
                                uint32_t offset, struct gir_node *right)
{
    struct gir_node *chain = left;
    if (left->kind != GIR_CHAIN) {
        chain = gir_node(p, GIR_CHAIN, left->offset, left);
        chain->last = left;
    }
    struct gir_node *step = gir_node(p, GIR_STEP, offset, right);
    step->infix = infix;
    chain->last->next = step;
    chain->last = step;
    return chain;
}

/* A statement that is not known to bind these names alone may do anything. */
struct gir_node *gir_skipped_node(struct gir_parser *p, uint32_t offset, struct gir_node *bindings)
{
    return gir_node(p, GIR_SKIPPED, offset,
                    bindings ? bindings : gir_node(p, GIR_RETURN, offset, NULL));
}

/* Reads double in size: little is wasted when plain lines come next, and a long token is not
 * scanned again and again. */
int gir_read_source(struct gir_parser *p, char *buffer, int room)
{
    size_t count =
        (size_t)ir_min(room, (int64_t)(p->bytes_read - p->read_start) + FIRST_READ_BYTES);
    if (count > p->source->size_bytes - p->bytes_read)
        count = p->source->size_bytes - p->bytes_read;
    memcpy(buffer, p->source->text + p->bytes_read, count);
    p->bytes_read += count;
    return (int)count;
}

struct gir_symbol *gir_scan_name(struct gir_parser *p, const char *text, size_t length)
{
    struct gir_symbol *symbol = need(p, gir_intern(p->unit, text, length));
    symbol->scanned = true;
    return symbol;
}

/* strtod follows the caller's locale, so it is given the digits without their decimal point. */
static double scan_real(struct gir_parser *p, const char *text)
{
    size_t mantissa = strcspn(text, "eE"), whole = strcspn(text, ".eE");
    size_t fraction = whole < mantissa ? mantissa - whole - 1 : 0;
    long long exponent = text[mantissa] ? strtoll(text + mantissa + 1, NULL, 10) : 0;
    if (exponent < -LARGEST_EXPONENT)
        exponent = -LARGEST_EXPONENT;

    struct ir_text digits = {0};
    ir_text_append(&digits, text, whole);
    ir_text_append(&digits, text + mantissa - fraction, fraction);
    ir_text_putc(&digits, 'e');
    ir_text_int(&digits, exponent - (long long)fraction);
    double number = strtod(ir_text_string(&digits), NULL);
    p->unit->arena.failed |= digits.failed;
    ir_text_fini(&digits);
    return number;
}

/* The digits and the power of ten are both exact, so their quotient is rounded as strtod would. */
size_t gir_scan_short_number(const char *text, double *out_number)
{
    int64_t digits = 0, divisor = 1;
    size_t length = 0;
    for (bool in_fraction = false; length <= EXACT_DIGITS; length++) {
        if (text[length] >= '0' && text[length] <= '9') {
            digits = 10 * digits + (text[length] - '0');
            divisor *= in_fraction ? 10 : 1;
        } else if (text[length] == '.' && !in_fraction) {
            in_fraction = true;
        } else {
            *out_number = (double)digits / (double)divisor;
            return length;
        }
    }
    return 0;
}

bool gir_scan_number(struct gir_parser *p, const char *text, size_t length, double *out_number)
{
    if (gir_scan_short_number(text, out_number) != length)
        *out_number = scan_real(p, text);
    if (isinf(*out_number))
        gir_syntax_error(p, p->token_start, "this number is too large; write 'inf' for infinity");
    return !isinf(*out_number);
}

bool gir_parse(struct gir_unit *unit, const struct ir_source *source, struct gir_node **out_items)
{
    int errors_before = unit->reporter.diags.error_count;
    struct gir_parser parser = {.unit = unit, .source = source};
    /* A flat graph has a new name on each line, and no line shorter than this. */
    gir_reserve_symbols(unit, (size_t)ir_min(source->line_count, (int64_t)source->size_bytes / 8));
    gir_scan_and_parse(&parser);
    if (unit->arena.failed)
        gir_out_of_memory(&unit->reporter);
    *out_items = parser.items;
    if (!parser.reached_end || parser.lost_item || unit->arena.failed)
        return false;
    unit->statement_errors += unit->reporter.diags.error_count - errors_before;
    return true;
}
