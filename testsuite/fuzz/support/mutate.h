/* Mutations that know words, numbers and brackets. They leave most of a text valid, and so reach
 * the checks behind the parser, where coverage is no guide: jansson is not instrumented. */
#ifndef TESTSUITE_FUZZ_SUPPORT_MUTATE_H
#define TESTSUITE_FUZZ_SUPPORT_MUTATE_H

#include "testsuite/fuzz/support/fuzz.h"

/* Reads the words that mutations may bring in, from a dictionary in libFuzzer's form. */
void fuzz_read_dictionary(const char *path);

/* Changes the bytes in a way that the seed decides, and returns their new size. */
size_t fuzz_mutate(char *bytes, size_t size_bytes, size_t capacity, uint64_t seed);

#endif
