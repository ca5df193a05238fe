#include "testsuite/support/check.h"

#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SKIP_STATUS = 77 };

static _Atomic bool any_failed;

__attribute__((format(printf, 2, 3))) static bool fail(struct check_place place, const char *format,
                                                       ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "%s:%d: error: %s ", place.file, place.line, place.expression);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    any_failed = true;
    return false;
}

bool check_true(struct check_place place, bool holds)
{
    return holds || fail(place, "is false");
}

bool check_int(struct check_place place, long long actual, long long expected)
{
    return actual == expected || fail(place, "is %lld, expected %lld", actual, expected);
}

bool check_near(struct check_place place, double actual, double expected, double tolerance)
{
    return actual == expected || fabs(actual - expected) <= tolerance ||
           fail(place, "is %.9g, expected %.9g within %g", actual, expected, tolerance);
}

bool check_string(struct check_place place, const char *actual, const char *expected)
{
    if (!actual)
        return fail(place, "is null, expected \"%s\"", expected);
    return strcmp(actual, expected) == 0 ||
           fail(place, "is \"%s\", expected \"%s\"", actual, expected);
}

bool check_contains(struct check_place place, const char *text, const char *part)
{
    if (!text)
        return fail(place, "is null, expected it to contain \"%s\"", part);
    return strstr(text, part) || fail(place, "is \"%s\", which lacks \"%s\"", text, part);
}

void check_abandon(struct check_place place)
{
    fail(place, "is false, so the test cannot go on");
    exit(EXIT_FAILURE);
}

void check_skip(const char *reason)
{
    fprintf(stderr, "skipped: %s\n", reason);
    exit(any_failed ? EXIT_FAILURE : SKIP_STATUS);
}

int check_status(void)
{
    return any_failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
