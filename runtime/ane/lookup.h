/* Finds what a route needs in Apple's libraries, and lists whatever is not there. */
#ifndef RUNTIME_ANE_LOOKUP_H
#define RUNTIME_ANE_LOOKUP_H

#include "ir/support/text.h"

#define ANE_FRAMEWORK(folder, name) "/System/Library/" folder "/" name ".framework/" name

enum ane_need { ANE_REQUIRED, ANE_OPTIONAL };

/* A zeroed lookup has missed nothing. */
struct ane_lookup {
    struct ir_text missing[2]; /* Names and commas, by enum ane_need. */
};

struct ane_symbol {
    const char *name; /* NULL ends a table. */
    size_t offset;    /* Of the pointer that receives its address. */
    enum ane_need need;
};

/* Opens a library and stores its symbols in the struct at `pointers`. `symbols` may be NULL. */
void ane_lookup_library(struct ane_lookup *lookup, const char *path,
                        const struct ane_symbol *symbols, void *pointers);

void ane_lookup_miss(struct ane_lookup *lookup, enum ane_need need, const char *format, ...)
    IR_PRINTF(3, 4);

/* Whether all that is required has been found. */
bool ane_lookup_complete(const struct ane_lookup *lookup);

void ane_lookup_fini(struct ane_lookup *lookup);

#endif
