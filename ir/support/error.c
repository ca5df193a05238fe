#include "ir/support/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

void ir_error_set(struct ir_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
}

static void append(struct ir_error *err, const char *text)
{
    size_t used = strlen(err->message);
    size_t length = strnlen(text, sizeof err->message - used - 1);
    memcpy(err->message + used, text, length);
    err->message[used + length] = '\0';
}

void ir_error_prefix(struct ir_error *err, const char *format, ...)
{
    struct ir_error cause = *err;
    va_list args;
    va_start(args, format);
    vsnprintf(err->message, sizeof err->message, format, args);
    va_end(args);
    append(err, ": ");
    append(err, cause.message);
}
