/* Text to token ids and back, as the tokenizer.json of a Hugging Face folder lays down. */
#ifndef TOOLS_LM_TOKENIZER_TOKENIZER_H
#define TOOLS_LM_TOKENIZER_TOKENIZER_H

#include "ir/support/error.h"
#include "ir/support/text.h"

/* A zeroed list is empty; its owner frees `items`. ir_vec_push appends to it. */
struct token_list {
    int32_t *items;
    size_t count, capacity;
};

/* False when memory runs out. */
bool token_list_append(struct token_list *list, const int32_t *ids, size_t count);

struct tokenizer;

/* Reads tokenizer.json, as tokenizer_config.json amends it or else as it stands. NULL on failure,
 * which names anything that we do not implement. */
struct tokenizer *tokenizer_open(const char *folder, struct ir_error *err);
struct tokenizer *tokenizer_open_unamended(const char *folder, struct ir_error *err);
void tokenizer_close(struct tokenizer *tokenizer);

/* One more than the largest id. A model's table of embeddings may be longer. */
int32_t tokenizer_size(const struct tokenizer *tokenizer);

/* The id of a token as tokenizer.json spells it, or -1. */
int32_t tokenizer_find(const struct tokenizer *tokenizer, const char *token);

/* Whether to put the post-processor's tokens, such as a leading <s>, around the text's own. */
enum token_framing { TOKENS_BARE, TOKENS_FRAMED };

/* Appends the ids of a text, which must be UTF-8. Added tokens that it spells out become their
 * ids. One call at a time for each tokenizer. */
bool tokenizer_encode(struct tokenizer *tokenizer, const char *text, size_t length,
                      enum token_framing framing, struct token_list *out, struct ir_error *err);

/* The same, but a special token stays text if it overlaps a byte for which `guarded` is true. */
bool tokenizer_encode_guarded(struct tokenizer *tokenizer, const char *text, size_t length,
                              const bool *guarded, enum token_framing framing,
                              struct token_list *out, struct ir_error *err);

/* Whether framed ids start with two start tokens, since their text spelt one out. */
bool tokenizer_doubles_start(const struct tokenizer *tokenizer, const int32_t *ids, size_t count);

#define TOKENIZER_DOUBLE_START                                                                   \
    "the text begins with the start token, and the tokenizer adds another; --no-special leaves " \
    "that out"

/* The length of the added token that a text starts with, or 0. */
size_t tokenizer_added_at(const struct tokenizer *tokenizer, const char *text, int32_t *out_id);

/* Appends the bytes that a token stands for within a text. They need not be whole characters. */
void tokenizer_spell(const struct tokenizer *tokenizer, int32_t id, struct ir_text *out);

/* Turns ids into text one at a time. Start with {.tokenizer = t}. */
struct token_decoder {
    const struct tokenizer *tokenizer;
    bool skip_special; /* Special tokens give no text. */
    bool started;      /* Some tokenizers drop the space that a text starts with. */
    bool raw;          /* Gives bytes as they come, whatever characters they make. */
    char held[4];      /* The beginning of a character. */
    size_t held_count;
};

/* Appends the whole characters that the token completes. Bytes that can be part of none become
 * U+FFFD, and an id that the tokenizer lacks gives nothing. */
void token_decoder_put(struct token_decoder *decoder, int32_t id, struct ir_text *out);

/* Ends the text: an unfinished character becomes U+FFFD. */
void token_decoder_flush(struct token_decoder *decoder, struct ir_text *out);

#endif
