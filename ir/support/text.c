#include "ir/support/text.h"

#include <stdio.h>
#include <stdlib.h>

bool ir_text_reserve(struct ir_text *text, size_t extra)
{
    if (extra < text->capacity - text->length)
        return true;
    size_t capacity = 2 * (text->length + extra) + 64;
    char *bytes = extra > SIZE_MAX / 8 ? NULL : realloc(text->bytes, capacity);
    if (!bytes) {
        text->failed = true;
        return false;
    }
    text->bytes = bytes;
    text->capacity = capacity;
    return true;
}

void ir_text_int(struct ir_text *text, int64_t value)
{
    uint64_t magnitude = value < 0 ? -(uint64_t)value : (uint64_t)value;
    size_t length = 1 + (value < 0);
    for (uint64_t power = 10; power <= magnitude; power *= 10) /* 10^19 is above any magnitude. */
        length++;
    if (!ir_text_reserve(text, length))
        return;
    char *start = text->bytes + text->length, *at = start + length;
    text->length += length;
    *start = '-';
    do
        *--at = (char)('0' + magnitude % 10);
    while (magnitude /= 10);
}

void ir_text_vprintf(struct ir_text *text, const char *format, va_list args)
{
    if (!ir_text_reserve(text, 64))
        return;
    va_list again;
    va_copy(again, args);
    size_t room = text->capacity - text->length;
    int length = vsnprintf(text->bytes + text->length, room, format, args);
    if (length < 0)
        text->failed = true;
    else if ((size_t)length < room)
        text->length += (size_t)length;
    else if (ir_text_reserve(text, (size_t)length))
        text->length +=
            (size_t)vsnprintf(text->bytes + text->length, (size_t)length + 1, format, again);
    va_end(again);
}

void ir_text_printf(struct ir_text *text, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    ir_text_vprintf(text, format, args);
    va_end(args);
}

const char *ir_text_string(struct ir_text *text)
{
    if (!text->bytes)
        return "";
    text->bytes[text->length] = '\0';
    return text->bytes;
}

void ir_text_fini(struct ir_text *text)
{
    free(text->bytes);
    *text = (struct ir_text){0};
}
