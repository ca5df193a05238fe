/* Checks for C unit tests. A failed check prints its place and the test goes on; main ends with
 * `return check_status();`. Each check yields whether it held. */
#ifndef TESTSUITE_SUPPORT_CHECK_H
#define TESTSUITE_SUPPORT_CHECK_H

#include <stdbool.h>

#define CHECK(condition) check_true(CHECK_PLACE(#condition), (condition))
#define CHECK_INT(actual, expected) \
    check_int(CHECK_PLACE(#actual), (long long)(actual), (long long)(expected))
#define CHECK_NEAR(actual, expected, tolerance) \
    check_near(CHECK_PLACE(#actual), (actual), (expected), (tolerance))
#define CHECK_STRING(actual, expected) check_string(CHECK_PLACE(#actual), (actual), (expected))
#define CHECK_CONTAINS(text, part) check_contains(CHECK_PLACE(#text), (text), (part))

/* Ends the test at once, for a failure that would make the rest meaningless. */
#define REQUIRE(condition) ((condition) ? (void)0 : check_abandon(CHECK_PLACE(#condition)))

#define CHECK_PLACE(text) ((struct check_place){__FILE__, __LINE__, text})

struct check_place {
    const char *file;
    int line;
    const char *expression;
};

bool check_true(struct check_place place, bool holds);
bool check_int(struct check_place place, long long actual, long long expected);
/* The tolerance is absolute. Equal infinities match; a NaN matches nothing. */
bool check_near(struct check_place place, double actual, double expected, double tolerance);
bool check_string(struct check_place place, const char *actual, const char *expected);
bool check_contains(struct check_place place, const char *text, const char *part);
_Noreturn void check_abandon(struct check_place place);

/* Ends the test as skipped, unless a check has already failed. */
_Noreturn void check_skip(const char *reason);

/* The exit status: failure if a check failed. */
int check_status(void);

#endif
