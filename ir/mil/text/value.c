/* Types, and the values that are written after them. */
#include "ir/mil/text/parser.h"
#include "ir/support/fp16.h"

#include <locale.h>
#include <stdlib.h>

#define MAX_NUMBER_BYTES 400

static double take_real(struct mil_parser *p)
{
    char spelling[MAX_NUMBER_BYTES];
    size_t length = p->token.length;
    if ((p->token.kind != TOKEN_NUMBER && !mil_at_word(p, "inf") && !mil_at_word(p, "nan")) ||
        length >= sizeof spelling)
        mil_unexpected(p, "a number");
    memcpy(spelling, p->token.text, length);
    spelling[length] = '\0';
    char *point = strchr(spelling, '.');
    if (point) /* strtod follows the locale of the program that we are linked into. */
        *point = localeconv()->decimal_point[0];
    char *end;
    double value = strtod(spelling, &end);
    if (end != spelling + length)
        mil_unexpected(p, "a number");
    mil_advance(p);
    return value;
}

static double take_integer(struct mil_parser *p, enum ir_storage scalar)
{
    const struct ir_encoding *info = &ir_encodings[scalar];
    bool negative = p->token.kind == TOKEN_NUMBER && p->token.text[0] == '-';
    if (p->token.kind != TOKEN_NUMBER || p->token.length == (size_t)negative)
        mil_unexpected(p, "an integer");
    uint64_t magnitude = 0;
    bool overflows = false;
    for (size_t i = negative; i < p->token.length; i++) {
        unsigned digit = (unsigned)(p->token.text[i] - '0');
        if (digit > 9)
            mil_unexpected(p, "an integer");
        overflows |= magnitude > (UINT64_MAX - digit) / 10;
        magnitude = magnitude * 10 + digit;
    }
    uint64_t most = UINT64_MAX >> (64 - info->bits);
    if (info->kind == IR_NUMBER_SIGNED)
        most = most / 2 + negative;
    else if (negative)
        most = 0;
    if (overflows || magnitude > most)
        mil_syntax_error(p, "this number does not fit %s", info->mil_name);
    mil_advance(p);
    return negative && magnitude ? -(double)magnitude : (double)magnitude;
}

static double take_element(struct mil_parser *p, enum ir_storage scalar)
{
    if (scalar == IR_STORE_BOOL) {
        bool truth = mil_at_word(p, "true");
        if (!truth && !mil_at_word(p, "false"))
            mil_unexpected(p, "true or false");
        mil_advance(p);
        return truth;
    }
    if (ir_encodings[scalar].kind != IR_NUMBER_FLOAT)
        return take_integer(p, scalar);
    double value = take_real(p);
    return scalar == IR_STORE_F16   ? ir_f16_round(value)
           : scalar == IR_STORE_F32 ? (float)value
                                    : value;
}

static enum ir_storage take_scalar(struct mil_parser *p, const char *expectation)
{
    enum ir_storage scalar;
    if (p->token.kind != TOKEN_NAME ||
        !mil_scalar_from_name(p->token.text, p->token.length, &scalar))
        mil_unexpected(p, expectation);
    mil_advance(p);
    return scalar;
}

/* dim = INT | "?" */
int64_t mil_parse_dim(struct mil_parser *p)
{
    if (mil_accept(p, '?'))
        return MIL_UNKNOWN_DIM;
    if (p->token.kind != TOKEN_NUMBER || p->token.text[0] == '-')
        mil_unexpected(p, "a size or '?'");
    return (int64_t)take_integer(p, IR_STORE_U32);
}

/* scalar "," "[" [dim {"," dim}] "]" */
static void parse_tensor_type(struct mil_parser *p, struct mil_type *type)
{
    type->scalar = take_scalar(p, "an element type such as fp16");
    mil_expect(p, ',', "','");
    mil_expect(p, '[', "'[' and a shape");
    p->dims.count = 0;
    if (p->token.kind != ']') {
        do
            mil_push(p, &p->dims, mil_parse_dim(p));
        while (mil_accept(p, ','));
    }
    mil_expect(p, ']', "',' or ']'");
    type->rank = (int)p->dims.count;
    type->dims = mil_keep(p, p->dims.items, p->dims.count * sizeof(int64_t));
}

/* state: type    list: type "," dim    dict: type "," type    tuple: type {"," type} */
static void parse_members(struct mil_parser *p, struct mil_type *type)
{
    size_t base = p->members.count;
    for (bool more = true; more;) {
        const struct mil_type *member = mil_parse_type(p);
        mil_push(p, &p->members, member);
        type->member_count++;
        more = type->kind == MIL_DICT && type->member_count == 1;
        if (more)
            mil_expect(p, ',', "','");
        else if (type->kind == MIL_TUPLE)
            more = mil_accept(p, ',');
    }
    type->members =
        mil_keep(p, p->members.items + base, (size_t)type->member_count * sizeof(void *));
    p->members.count = base;
    if (type->kind == MIL_LIST) {
        mil_expect(p, ',', "',' and a length");
        int64_t length = mil_parse_dim(p);
        type->rank = 1;
        type->dims = mil_keep(p, &length, sizeof length);
    }
}

/* type = scalar | kind "<" ... ">" */
const struct mil_type *mil_parse_type(struct mil_parser *p)
{
    struct mil_type type = {0};
    while (type.kind < MIL_TYPE_KIND_COUNT && !mil_at_word(p, mil_type_kind_names[type.kind]))
        type.kind++;
    if (type.kind == MIL_TYPE_KIND_COUNT) {
        type = (struct mil_type){.kind = MIL_TENSOR, .scalar = take_scalar(p, "a type")};
        return mil_keep(p, &type, sizeof type);
    }
    mil_advance(p);
    mil_descend(p);
    mil_expect(p, '<', "'<'");
    if (type.kind == MIL_TENSOR)
        parse_tensor_type(p, &type);
    else
        parse_members(p, &type);
    mil_expect(p, '>', "'>'");
    p->depth--;
    return mil_keep(p, &type, sizeof type);
}

/* elements = element | "[" [elements {"," elements}] "]" */
static void parse_elements(struct mil_parser *p, enum ir_storage scalar)
{
    if (!mil_accept(p, '[')) {
        if (scalar == IR_STORE_STRING)
            mil_push(p, &p->strings, mil_take_text(p, TOKEN_STRING, "a string"));
        else
            mil_push(p, &p->numbers, take_element(p, scalar));
        return;
    }
    mil_descend(p);
    if (p->token.kind != ']') {
        do
            parse_elements(p, scalar);
        while (mil_accept(p, ','));
    }
    mil_expect(p, ']', "',' or ']'");
    p->depth--;
}

/* data = NUMBER | STRING | "true" | "false" | open [data {"," data}] close */
static void skip_data(struct mil_parser *p)
{
    int open = p->token.kind;
    int close = open == '[' ? ']' : open == '(' ? ')' : open == '{' ? '}' : 0;
    if (!close) {
        if (open == TOKEN_STRING || mil_at_word(p, "true") || mil_at_word(p, "false"))
            mil_advance(p);
        else
            take_real(p);
        return;
    }
    mil_advance(p);
    mil_descend(p);
    if (p->token.kind != close) {
        do
            skip_data(p);
        while (mil_accept(p, ','));
    }
    mil_expect(p, close, close == ']' ? "',' or ']'" : close == ')' ? "',' or ')'" : "',' or '}'");
    p->depth--;
}

/* "BLOBFILE" "(" "path" "=" value "," "offset" "=" value ")", with the two in either order */
static struct mil_blob parse_blob(struct mil_parser *p)
{
    struct mil_blob blob = {0};
    mil_advance(p);
    mil_expect(p, '(', "'('");
    bool offset_first = mil_at_word(p, "offset");
    for (int i = 0; i < 2; i++) {
        bool is_offset = offset_first == (i == 0);
        mil_expect_word(p, is_offset ? "offset" : "path");
        mil_expect(p, '=', "'='");
        mil_parse_type(p);
        mil_expect(p, '(', "'('");
        if (is_offset)
            blob.offset = (uint64_t)fmin(take_integer(p, IR_STORE_U64), 0x1p63);
        else
            blob.path = mil_take_text(p, TOKEN_STRING, "a path in quotes");
        mil_expect(p, ')', "')'");
        mil_expect(p, i == 0 ? ',' : ')', i == 0 ? "','" : "')'");
    }
    return blob;
}

/* value = type "(" (blob | elements | data) ")" */
const struct mil_value *mil_parse_value(struct mil_parser *p)
{
    struct mil_value value = {.type = mil_parse_type(p)};
    mil_expect(p, '(', "'(' and a value");
    p->numbers.count = p->strings.count = 0;
    if (value.type->kind != MIL_TENSOR) {
        const char *start = p->token.text;
        skip_data(p);
        value.kind = MIL_VERBATIM;
        value.verbatim =
            ir_arena_strndup(&p->program->arena, start, (size_t)(p->previous_end - start));
        if (!value.verbatim)
            mil_out_of_memory(p);
    } else if (mil_at_word(p, "BLOBFILE")) {
        value.kind = MIL_BLOB;
        value.blob = parse_blob(p);
    } else {
        parse_elements(p, value.type->scalar);
        value.kind = value.type->scalar == IR_STORE_STRING ? MIL_STRINGS : MIL_NUMBERS;
        value.count = p->numbers.count + p->strings.count;
        if (value.kind == MIL_STRINGS)
            value.strings = mil_keep(p, p->strings.items, value.count * sizeof(char *));
        else
            value.numbers = mil_keep(p, p->numbers.items, value.count * sizeof(double));
    }
    mil_expect(p, ')', "')'");
    return mil_keep(p, &value, sizeof value);
}
