/* Numbers, strings and names as GIR spells them, so that they read back the same. */
#ifndef IR_PRINT_SPELL_H
#define IR_PRINT_SPELL_H

#include "ir/support/text.h"
#include "ir/type.h"

/* The fewest digits that give the same double; or the same element, once rounded to its type. */
struct ir_spelling ir_spell_real(double number);
void ir_text_real(struct ir_text *out, double number);
void ir_text_element(struct ir_text *out, enum ir_dtype dtype, const void *data, int64_t index);

/* In double quotes, with escapes. */
void ir_text_quoted(struct ir_text *out, const char *string);

/* As ir_spell_type and ir_spell_list, without their cost. */
void ir_text_type(struct ir_text *out, const struct ir_type *type);
void ir_text_list(struct ir_text *out, const int64_t *items, int count);

static inline bool ir_is_name_character(char c)
{
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
}

/* Whether a name can stand without quotes, and means nothing already. */
bool ir_is_plain_name(const char *name);

#endif
