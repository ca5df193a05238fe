/* A failure that has no place in a source file. The caller owns it; callees fill it in. */
#ifndef IR_SUPPORT_ERROR_H
#define IR_SUPPORT_ERROR_H

#include "ir/support/arena.h"

struct ir_error {
    char message[2048];
};

void ir_error_set(struct ir_error *err, const char *format, ...) IR_PRINTF(2, 3);

/* Puts "CONTEXT: " before the message. */
void ir_error_prefix(struct ir_error *err, const char *format, ...) IR_PRINTF(2, 3);

static inline bool ir_false(void)
{
    return false;
}

/* The same as expressions that are false, for `return ir_fail(err, ...)`. */
#define ir_fail(err, ...) (ir_error_set(err, __VA_ARGS__), ir_false())
#define ir_fail_in(err, ...) (ir_error_prefix(err, __VA_ARGS__), ir_false())
#define ir_fail_memory(err) ir_fail(err, "out of memory")

#endif
