/* Finds the name that a misspelt one most likely meant. */
#ifndef IR_SUPPORT_SUGGEST_H
#define IR_SUPPORT_SUGGEST_H

#include <stddef.h>

/* Start with {.typed = name}, offer every candidate, then read `best`. */
struct ir_suggestion {
    const char *typed;
    const char *best; /* NULL when nothing is close. */
    size_t distance;
};

/* Ties go to the name that sorts first, so the order of the offers does not matter. */
void ir_suggest(struct ir_suggestion *suggestion, const char *candidate);

#endif
