/* A string that grows. Appends never fail on the spot: check `failed` once, at the end. */
#ifndef IR_SUPPORT_TEXT_H
#define IR_SUPPORT_TEXT_H

#include "ir/support/arena.h"

#include <stdarg.h>
#include <stdint.h>
#include <string.h>

/* A zeroed text is empty. */
struct ir_text {
    char *bytes; /* Not terminated; see ir_text_string. */
    size_t length, capacity;
    bool failed;
};

/* Makes room for `extra` more bytes and a terminator. */
bool ir_text_reserve(struct ir_text *text, size_t extra);

static inline void ir_text_append(struct ir_text *text, const char *bytes, size_t length)
{
    if (length < text->capacity - text->length || ir_text_reserve(text, length)) {
        memcpy(text->bytes + text->length, bytes, length);
        text->length += length;
    }
}

static inline void ir_text_puts(struct ir_text *text, const char *string)
{
    ir_text_append(text, string, strlen(string));
}

static inline void ir_text_putc(struct ir_text *text, char c)
{
    ir_text_append(text, &c, 1);
}

void ir_text_int(struct ir_text *text, int64_t value);
void ir_text_printf(struct ir_text *text, const char *format, ...) IR_PRINTF(2, 3);
void ir_text_vprintf(struct ir_text *text, const char *format, va_list args) IR_PRINTF(2, 0);

/* The text with a terminator, valid until the next append. Never NULL. */
const char *ir_text_string(struct ir_text *text);

void ir_text_fini(struct ir_text *text);

static inline bool ir_has_prefix(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

#endif
