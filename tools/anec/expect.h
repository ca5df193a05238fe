/* --verify-diagnostics: holds the diagnostics against comments in the input.
 *
 *     y = relu(z)   // expected-error {{unknown name 'z'}}
 *     // expected-warning@+1 {{is not used}}
 *
 * After `@` may stand +N, -N, a line, `above`, `below`, or `*` for anywhere. Every error and
 * warning must be expected; notes and remarks may be. */
#ifndef TOOLS_ANEC_EXPECT_H
#define TOOLS_ANEC_EXPECT_H

#include "compiler/anec.h"
#include "ir/support/arena.h"
#include "ir/support/vec.h"

struct expectation {
    enum anec_severity severity;
    long line; /* 0 for anywhere. */
    long comment_line;
    const char *text;
    bool met;
};

/* Start with the path alone. */
struct expectations {
    const char *path;
    IR_VEC(struct expectation) list;
    struct ir_arena arena;
    bool failed;
};

void expectations_read(struct expectations *all, const char *text, size_t size_bytes);

/* Prints the diagnostic if it should have been expected, and was not. */
void expectations_match(struct expectations *all, const struct anec_diagnostic *diagnostic);

/* Prints those that were not met, and frees the rest. True if all went as expected. */
bool expectations_finish(struct expectations *all);

#endif
