#include "ir/print/spell.h"

#include "ir/support/fp16.h"

#include <float.h>
#include <stdio.h>
#include <stdlib.h>

static double as_f16(double number)
{
    return ir_f16_round(number);
}

static double as_f32(double number)
{
    return (float)number;
}

static double as_is(double number)
{
    return number;
}

/* `narrow` is what the reader will do to the number that it parses. */
static struct ir_spelling spell_shortest(double number, double (*narrow)(double))
{
    struct ir_spelling out;
    if (isnan(number) || (fabs(number) < 1e15 && number == floor(number))) {
        snprintf(out.text, sizeof out.text, "%.0f", isnan(number) ? NAN : number);
        return out;
    }
    for (int digits = 1; digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(out.text, sizeof out.text, "%.*g", digits, number);
        if (narrow(strtod(out.text, NULL)) == number)
            break;
    }
    char *comma = strchr(out.text, ','); /* The caller's locale may have one. */
    if (comma)
        *comma = '.';
    return out;
}

struct ir_spelling ir_spell_real(double number)
{
    return spell_shortest(number, as_is);
}

static void append_shortest(struct ir_text *out, double number, double (*narrow)(double))
{
    if (fabs(number) < 1e15 && number == (double)(int64_t)number &&
        (number != 0 || !signbit(number)))
        ir_text_int(out, (int64_t)number);
    else
        ir_text_puts(out, spell_shortest(number, narrow).text);
}

void ir_text_real(struct ir_text *out, double number)
{
    append_shortest(out, number, as_is);
}

void ir_text_element(struct ir_text *out, enum ir_dtype dtype, const void *data, int64_t index)
{
    double number = ir_load_element(dtype, data, index);
    if (dtype == IR_BOOL)
        ir_text_puts(out, number != 0 ? "true" : "false");
    else
        append_shortest(out, number, dtype == IR_F16 ? as_f16 : as_f32);
}

void ir_text_quoted(struct ir_text *out, const char *string)
{
    ir_text_putc(out, '"');
    for (; *string; string++) {
        unsigned char byte = (unsigned char)*string;
        if (byte < ' ' || byte == 0x7f) {
            ir_text_printf(out, "\\x%02x", byte);
            continue;
        }
        if (byte == '"' || byte == '\\' || byte == '{' || byte == '}')
            ir_text_putc(out, '\\');
        ir_text_putc(out, *string);
    }
    ir_text_putc(out, '"');
}

void ir_text_list(struct ir_text *out, const int64_t *items, int count)
{
    ir_text_putc(out, '[');
    for (int i = 0; i < count; i++) {
        if (i)
            ir_text_puts(out, ", ");
        ir_text_int(out, items[i]);
    }
    ir_text_putc(out, ']');
}

void ir_text_type(struct ir_text *out, const struct ir_type *type)
{
    ir_text_puts(out, ir_dtype_name(type->dtype));
    ir_text_list(out, type->dims, type->rank);
}

bool ir_is_plain_name(const char *name)
{
    static const char *const taken[] = {
        "and",   "bool", "else", "f16",    "f32",    "false",  "for",  "func",
        "graph", "host", "i32",  "if",     "import", "in",     "inf",  "kernel",
        "nan",   "not",  "or",   "output", "param",  "return", "true", "weights",
    };
    if (!*name || (*name >= '0' && *name <= '9'))
        return false;
    for (const char *at = name; *at; at++)
        if (!ir_is_name_character(*at))
            return false;
    for (size_t i = 0; i < IR_COUNT_OF(taken); i++)
        if (name[0] == taken[i][0] && name[1] == taken[i][1] && strcmp(name, taken[i]) == 0)
            return false;
    return true;
}
