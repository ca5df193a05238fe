/* Users' text files, and the checks that make them safe to tokenize. */
#ifndef TOOLS_LM_TOKENIZER_UTF8_H
#define TOOLS_LM_TOKENIZER_UTF8_H

#include "ir/support/error.h"
#include "ir/support/text.h"

#define UTF8_REPLACEMENT "\xef\xbf\xbd"
#define UTF8_BYTE_ORDER_MARK "\xef\xbb\xbf"

/* Appends the text of a file, or of stdin for "-", as UTF-8. A byte order mark is dropped, and
 * UTF-16 that has one is converted. Anything else that is not UTF-8 is an error that says where. */
bool utf8_read_file(const char *path, struct ir_text *out, struct ir_error *err);

/* Fails with the line and column of the first byte that is not UTF-8. */
bool utf8_check(const char *text, size_t length, struct ir_error *err);

/* The size of a character, from its first byte. */
static inline size_t utf8_size(char first)
{
    unsigned char byte = (unsigned char)first;
    return 1U + (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
}

static inline bool utf8_is_continuation(char byte)
{
    return (byte & 0xc0) == 0x80;
}

/* How many bytes, from the first on, could belong to one character. It is whole if they are
 * utf8_size(text[0]). */
size_t utf8_valid_prefix(const char *text, size_t length);

void utf8_append(struct ir_text *out, int32_t code_point);

/* The rest are for text that has been checked. */

int32_t utf8_code_point(const char *character);

/* Where the last character starts, in a text that is not empty. */
size_t utf8_last(const char *text, size_t length);

/* The bytes of white space at either end. */
size_t utf8_leading_space(const char *text, size_t length);
size_t utf8_trailing_space(const char *text, size_t length);

#endif
