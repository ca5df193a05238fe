/* The patterns of tokenizer.json, which are written for Oniguruma, matched by PCRE2. */
#ifndef TOOLS_LM_TOKENIZER_PATTERN_H
#define TOOLS_LM_TOKENIZER_PATTERN_H

#include "ir/support/error.h"

struct pattern;

/* Each returns NULL on failure. A regex is refused if the two libraries would read it differently
 * and we have no translation. */
struct pattern *pattern_from_regex(const char *regex, struct ir_error *err);
struct pattern *pattern_from_string(const char *string, struct ir_error *err);
void pattern_destroy(struct pattern *pattern);

/* Walks over a text in segments, each a match or what lies between two. Start with the first three
 * members set. The text must be UTF-8. */
struct pattern_scan {
    struct pattern *pattern;
    const char *text;
    size_t length;

    size_t begin, end; /* The segment. */
    bool matched;
    bool failed; /* The scan ended early, since matching ran out of memory. */

    size_t match_end; /* Of the match that follows a segment which is none. */
    bool match_waits;
};

/* False at the end. */
bool pattern_next(struct pattern_scan *scan);

#endif
