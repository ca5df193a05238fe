/* Added tokens: strings such as <|endoftext|> that are picked out of a text before it is split. */
#ifndef TOOLS_LM_TOKENIZER_ADDED_H
#define TOOLS_LM_TOKENIZER_ADDED_H

#include "tools/lm/tokenizer/steps.h"
#include "tools/lm/tokenizer/tokenizer.h"

struct added_token {
    const char *text; /* Not empty. */
    size_t length;
    const char *content; /* The same before it was normalized. */
    int32_t id;
    bool special;
    bool single_word;             /* It does not match inside a word. */
    bool strip_left, strip_right; /* It takes the white space beside it along. */
};

/* Starts zeroed. Push the tokens, then index them. Its owner frees `items`. */
struct added_set {
    struct added_token *items;
    size_t count, capacity;
    size_t starts[257]; /* Where the tokens with each first byte begin. */
};

void added_index(struct added_set *set);

/* Where special tokens stay text. */
struct added_guard {
    const char *text;  /* That the pieces are parts of. */
    const bool *bytes; /* For each of its bytes, or NULL. */
    bool all;
};

/* Whether a special token's content overlaps a guarded byte of the piece. */
bool added_is_spelt_in_guarded(const struct added_set *set, struct piece piece,
                               const struct added_guard *guard);

/* Appends the ids of the tokens in a piece, and in between gives the sink the rest. */
bool added_split(const struct added_set *set, struct piece piece, const struct added_guard *guard,
                 struct token_list *out, piece_sink *sink, void *user);

#endif
