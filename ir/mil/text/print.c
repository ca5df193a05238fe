/* The layout follows Apple's compiler, which also writes floats in hexadecimal, so exactly. */
#include "ir/mil/text/print.h"

#include <math.h>
#include <stdio.h>

enum { PIECE_BYTES = 128 << 10 };

struct printer {
    struct ir_text *out;
    bool bare_scalars;
    const char *blob_path;
    void (*drain)(void *user, struct ir_text *out);
    void *user;
    /* Where the last variable's type stands in `out`, since the next tends to have it too. */
    const struct mil_type *last_type;
    size_t last_type_start, last_type_length;
};

static const struct mil_type offset_type = {.scalar = IR_STORE_U64};

static void print_block(struct printer *p, const struct mil_block *block, int indent,
                        const struct mil_function *owner);

static inline void put(struct printer *p, const char *text)
{
    ir_text_puts(p->out, text);
}

static inline void separate(struct printer *p, size_t index)
{
    if (index > 0)
        put(p, ", ");
}

static void new_line(struct printer *p, int indent)
{
    put(p, "\n");
    for (int i = 0; i < indent; i++)
        put(p, "    ");
}

static void print_type(struct printer *p, const struct mil_type *type)
{
    mil_print_type(p->out, type, p->bare_scalars);
}

/* As "%a" does, but the same in every C library and locale. */
static void print_real(struct printer *p, double value)
{
    if (signbit(value) && !isnan(value))
        put(p, "-");
    if (!isfinite(value) || value == 0) {
        put(p, isnan(value) ? "nan" : value == 0 ? "0x0p+0" : "inf");
        return;
    }
    int exponent;
    double fraction = 2 * frexp(fabs(value), &exponent) - 1;
    put(p, fraction > 0 ? "0x1." : "0x1");
    while (fraction > 0) {
        int digit = (int)(fraction * 16);
        ir_text_putc(p->out, "0123456789abcdef"[digit]);
        fraction = fraction * 16 - digit;
    }
    put(p, exponent > 0 ? "p+" : "p");
    ir_text_int(p->out, exponent - 1);
}

static void print_string(struct printer *p, const char *string)
{
    put(p, "\"");
    for (;;) {
        size_t plain = strcspn(string, "\"\\");
        ir_text_append(p->out, string, plain);
        if (!string[plain])
            break;
        put(p, string[plain] == '"' ? "\\\"" : "\\\\");
        string += plain + 1;
    }
    put(p, "\"");
}

static void print_element(struct printer *p, const struct mil_value *value, size_t index)
{
    if (value->kind == MIL_STRINGS)
        print_string(p, value->strings[index]);
    else if (value->type->scalar == IR_STORE_BOOL)
        put(p, value->numbers[index] != 0 ? "true" : "false");
    else if (ir_encodings[value->type->scalar].kind == IR_NUMBER_FLOAT)
        print_real(p, value->numbers[index]);
    else if (fabs(value->numbers[index]) < 0x1p63)
        ir_text_int(p->out, (int64_t)value->numbers[index]);
    else
        ir_text_printf(p->out, "%.0f", nextafter(value->numbers[index], 0));
}

/* A bracket for each run of elements that begins, or ends, at this index. */
static void print_brackets(struct printer *p, const struct mil_type *type, size_t index, char mark)
{
    size_t run = 1;
    for (int axis = type->rank - 1; axis >= 0; axis--) {
        run *= (size_t)type->dims[axis];
        if (index % run != 0)
            return;
        ir_text_putc(p->out, mark);
    }
}

/* Elements that do not fill a static shape come as one flat list. */
static void print_elements(struct printer *p, const struct mil_value *value)
{
    bool shaped = value->count > 0 && mil_type_count(value->type) == (int64_t)value->count;
    put(p, shaped ? "" : "[");
    for (size_t i = 0; i < value->count; i++) {
        separate(p, i);
        if (shaped)
            print_brackets(p, value->type, i, '[');
        print_element(p, value, i);
        if (shaped)
            print_brackets(p, value->type, i + 1, ']');
    }
    put(p, shaped ? "" : "]");
}

static void print_typed_string(struct printer *p, const char *string)
{
    if (p->bare_scalars)
        put(p, "string(");
    else
        put(p, "tensor<string, []>(");
    print_string(p, string);
    put(p, ")");
}

static void print_value(struct printer *p, const struct mil_value *value)
{
    print_type(p, value->type);
    put(p, "(");
    if (value->kind == MIL_VERBATIM) {
        put(p, value->verbatim);
    } else if (value->kind == MIL_BLOB) {
        put(p, "BLOBFILE(path = ");
        print_typed_string(p, p->blob_path ? p->blob_path : value->blob.path);
        put(p, ", offset = ");
        print_type(p, &offset_type);
        ir_text_printf(p->out, "(%llu))", (unsigned long long)value->blob.offset);
    } else {
        print_elements(p, value);
    }
    put(p, ")");
}

static void print_args(struct printer *p, const struct mil_arg *args, size_t first, size_t end)
{
    for (size_t i = first; i < end; i++) {
        bool continues = i + 1 < end && !args[i + 1].name;
        separate(p, i - first);
        if (args[i].name) {
            put(p, args[i].name);
            put(p, " = ");
            if (continues)
                put(p, "(");
        }
        if (args[i].var->name)
            put(p, args[i].var->name);
        else
            print_value(p, args[i].var->value);
        if (!args[i].name && !continues)
            put(p, ")");
    }
}

static void print_typed(struct printer *p, const struct mil_var *var)
{
    struct ir_text *out = p->out;
    if (var->type == p->last_type && ir_text_reserve(out, p->last_type_length)) {
        ir_text_append(out, out->bytes + p->last_type_start, p->last_type_length);
    } else {
        p->last_type = var->type;
        p->last_type_start = out->length;
        print_type(p, var->type);
        p->last_type_length = out->length - p->last_type_start;
    }
    put(p, " ");
    put(p, var->name);
}

static void print_statement_attrs(struct printer *p, const struct mil_statement *statement)
{
    const struct mil_value *value = statement->result_count ? statement->results[0].value : NULL;
    size_t printed = statement->attr_count;
    if (!printed && !statement->label && !value)
        return;
    put(p, "[");
    print_args(p, statement->args, statement->arg_count, statement->arg_count + printed);
    if (statement->label) {
        separate(p, printed++);
        put(p, "name = ");
        print_typed_string(p, statement->label);
    }
    if (value) {
        separate(p, printed);
        put(p, "val = ");
        print_value(p, value);
    }
    put(p, "]");
}

static void print_statement(struct printer *p, const struct mil_statement *statement, int indent)
{
    if (p->drain && p->out->length >= PIECE_BYTES) {
        p->drain(p->user, p->out);
        p->last_type = NULL;
    }
    new_line(p, indent);
    for (uint32_t i = 0; i < statement->result_count; i++) {
        separate(p, i);
        print_typed(p, &statement->results[i]);
    }
    if (statement->result_count)
        put(p, " = ");
    put(p, statement->op_name);
    put(p, "(");
    print_args(p, statement->args, 0, statement->arg_count);
    put(p, ")");
    print_statement_attrs(p, statement);
    for (const struct mil_block *block = statement->blocks; block; block = block->next) {
        new_line(p, indent + 1);
        print_block(p, block, indent + 1, NULL);
    }
    put(p, ";");
}

static void print_block(struct printer *p, const struct mil_block *block, int indent,
                        const struct mil_function *owner)
{
    put(p, "(");
    for (uint32_t i = 0; i < block->input_count; i++) {
        separate(p, i);
        print_typed(p, block->inputs[i].var);
    }
    put(p, ") ");
    if (owner && owner->attr_count) {
        put(p, "[");
        print_args(p, owner->attrs, 0, owner->attr_count);
        put(p, "] ");
    }
    put(p, "{");
    mil_for_each_statement (statement, block)
        print_statement(p, statement, indent + 1);
    new_line(p, indent);
    put(p, "} -> (");
    for (uint32_t i = 0; i < block->output_count; i++) {
        separate(p, i);
        put(p, block->outputs[i].var->name);
    }
    put(p, ")");
}

static void print_function(struct printer *p, const struct mil_function *function, const char *name)
{
    ir_text_printf(p->out, "\n    func %s<%s>", name, function->opset);
    print_block(p, &function->body, 1, function);
    put(p, ";");
}

static struct printer begin_program(struct ir_text *out, const struct mil_program *program)
{
    struct printer p = {.out = out, .bare_scalars = strcmp(program->version, "1.0") != 0};
    ir_text_printf(out, "program(%s)\n", program->version);
    if (program->attr_count) {
        put(&p, "[");
        print_args(&p, program->attrs, 0, program->attr_count);
        put(&p, "]\n");
    }
    put(&p, "{");
    return p;
}

void mil_print(struct ir_text *out, const struct mil_program *program)
{
    mil_print_in_pieces(out, program, NULL, NULL);
}

void mil_print_in_pieces(struct ir_text *out, const struct mil_program *program,
                         void (*drain)(void *user, struct ir_text *out), void *user)
{
    struct printer p = begin_program(out, program);
    p.drain = drain;
    p.user = user;
    mil_for_each_function (function, program)
        print_function(&p, function, function->name);
    put(&p, "\n}\n");
}

void mil_print_alone(struct ir_text *out, const struct mil_program *program,
                     const struct mil_function *function, const char *blob_path)
{
    struct printer p = begin_program(out, program);
    p.blob_path = blob_path;
    print_function(&p, function, "main");
    put(&p, "\n}\n");
}
