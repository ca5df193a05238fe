/* The inside of a tokenizer, which its loader, its encoder and its decoder share. */
#ifndef TOOLS_LM_TOKENIZER_PARTS_H
#define TOOLS_LM_TOKENIZER_PARTS_H

#include "tools/lm/tokenizer/added.h"
#include "tools/lm/tokenizer/bpe.h"

/* What the chain of decoders comes to. */
struct decoding {
    bool spaced;            /* There is no decoder, so spaces go between the tokens. */
    bool byte_level;        /* Each character of a token stands for a byte. */
    bool byte_fallback;     /* <0x41> stands for a byte. */
    const char *mark;       /* What stands for a space, or NULL. */
    bool drops_first_marks; /* In the first token, marks stand for nothing. */
    bool drops_first_space; /* Of the whole text. */
};

struct tokenizer {
    /* In the order in which a text meets them. */
    struct added_set added;
    struct steps normalizer;
    struct added_set added_normalized;
    struct steps pre_tokenizer;
    struct bpe bpe; /* Its table of tokens has the added ones too. */
    struct token_list before, after;

    bool splits_special; /* Special tokens always stay text. */
    struct decoding decoding;
    struct ir_map added_by_text;
    struct ir_arena arena;
};

bool decoding_read(struct tokenizer *tokenizer, const json_t *json, struct ir_error *err);

#endif
