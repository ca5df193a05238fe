/* Characters as Python's strings see them, in text that is known to be UTF-8. */
#ifndef TOOLS_LM_JINJA_UNICODE_H
#define TOOLS_LM_JINJA_UNICODE_H

#include "tools/lm/tokenizer/utf8.h"

#include <utf8proc.h>

/* Writes up to four bytes, and returns how many. */
static inline size_t jinja_encode(int32_t code_point, char *out)
{
    return (size_t)utf8proc_encode_char(code_point, (utf8proc_uint8_t *)out);
}

/* str.isspace, which counts four control codes that Unicode does not. */
static inline bool jinja_is_space(int32_t c)
{
    utf8proc_category_t category = utf8proc_category(c);
    return (c >= '\t' && c <= '\r') || (c >= 0x1c && c <= 0x1f) || c == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

static inline size_t jinja_leading_space(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length && jinja_is_space(utf8_code_point(text + at)))
        at += utf8_size(text[at]);
    return at;
}

static inline size_t jinja_trailing_space(const char *text, size_t length)
{
    size_t end = length;
    while (end > 0 && jinja_is_space(utf8_code_point(text + utf8_last(text, end))))
        end = utf8_last(text, end);
    return length - end;
}

#endif
