#include "tools/lm/tokenizer/utf8.h"

#include "ir/format/foreign.h"
#include "ir/support/encoding.h"

#include <utf8proc.h>

size_t utf8_valid_prefix(const char *text, size_t length)
{
    unsigned char first = (unsigned char)text[0];
    if (first < 0xc2 || first > 0xf4)
        return first < 0x80;
    /* The second byte rules out overlong forms, surrogates, and what lies past U+10FFFF. */
    unsigned low = first == 0xe0 ? 0xa0 : first == 0xf0 ? 0x90 : 0x80;
    unsigned high = first == 0xed ? 0x9f : first == 0xf4 ? 0x8f : 0xbf;
    if (length < 2 || (unsigned char)text[1] < low || (unsigned char)text[1] > high)
        return 1;
    size_t count = 2;
    while (count < length && count < utf8_size(text[0]) && utf8_is_continuation(text[count]))
        count++;
    return count;
}

bool utf8_check(const char *text, size_t length, struct ir_error *err)
{
    size_t line = 1, line_start = 0;
    for (size_t at = 0; at < length; at += utf8_size(text[at])) {
        if (utf8_valid_prefix(text + at, length - at) != utf8_size(text[at]))
            return ir_fail(err, "byte 0x%02X at line %zu, column %zu is not UTF-8",
                           (unsigned char)text[at], line, at - line_start + 1);
        if (text[at] == '\n') {
            line++;
            line_start = at + 1;
        }
    }
    return true;
}

int32_t utf8_code_point(const char *character)
{
    utf8proc_int32_t code_point;
    utf8proc_iterate((const utf8proc_uint8_t *)character, (utf8proc_ssize_t)utf8_size(*character),
                     &code_point);
    return code_point;
}

void utf8_append(struct ir_text *out, int32_t code_point)
{
    utf8proc_uint8_t bytes[4];
    size_t size = (size_t)utf8proc_encode_char(code_point, bytes);
    ir_text_append(out, (const char *)bytes, size);
}

size_t utf8_last(const char *text, size_t length)
{
    while (utf8_is_continuation(text[--length]))
        continue;
    return length;
}

static bool is_space(const char *character)
{
    int32_t c = utf8_code_point(character);
    utf8proc_category_t category = utf8proc_category(c);
    return (c >= '\t' && c <= '\r') || c == 0x85 ||
           (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

size_t utf8_leading_space(const char *text, size_t length)
{
    size_t at = 0;
    while (at < length && is_space(text + at))
        at += utf8_size(text[at]);
    return at;
}

size_t utf8_trailing_space(const char *text, size_t length)
{
    size_t end = length;
    while (end > 0 && is_space(text + utf8_last(text, end)))
        end = utf8_last(text, end);
    return length - end;
}

bool utf8_read_file(const char *path, struct ir_text *out, struct ir_error *err)
{
    struct ir_file file;
    if (!ir_file_map_text(&file, path, err)) {
        ir_check_not_foreign(path, err); /* A better cause, if it knows one. */
        return false;
    }
    bool ok = utf8_check(file.bytes, file.size_bytes, err) &&
              (!file.size_bytes || !memchr(file.bytes, 0, file.size_bytes) ||
               ir_fail(err, "text cannot hold a zero byte; save it as UTF-8"));
    if (ok)
        ir_text_append(out, file.bytes, file.size_bytes);
    else
        ir_check_bytes_not_foreign(path, file.bytes, file.size_bytes, err);
    ir_file_close(&file);
    if (!ok)
        return ir_fail_in(err, "%s", strcmp(path, "-") == 0 ? "<stdin>" : path);
    return !out->failed || ir_fail_memory(err);
}
