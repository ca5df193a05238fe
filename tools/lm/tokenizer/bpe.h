/* Byte-pair encoding: the "model" of tokenizer.json, which turns one word into ids. */
#ifndef TOOLS_LM_TOKENIZER_BPE_H
#define TOOLS_LM_TOKENIZER_BPE_H

#include "ir/support/map.h"
#include "ir/support/vec.h"
#include "tools/lm/tokenizer/tokenizer.h"

#include <jansson.h>

enum { BPE_MAX_ID = (1 << 24) - 1 };

struct bpe_token {
    const char *text; /* NULL for an id that is not used. */
    uint32_t length;
    int32_t first, last; /* Code points. */
    bool special;
};

struct bpe {
    struct bpe_token *tokens; /* By id. */
    int32_t token_count;
    struct ir_map by_text;

    struct bpe_merge *merges; /* A hash table on the pair of ids. */
    int merge_bits;
    uint64_t *seams; /* A filter of the pairs of characters that some merge joins. */

    int32_t unknown_id, byte_ids[256]; /* -1 where there is none. */
    bool fuse_unknown, ignore_merges;

    /* Working space, kept from word to word. */
    IR_VEC(struct bpe_symbol) symbols;
    IR_VEC(uint64_t) queue;
};

/* Fills a zeroed model, with room in `tokens` for the ids below `min_count`. Finish it either way.
 */
bool bpe_load(struct bpe *bpe, json_t *model, int32_t min_count, struct ir_arena *arena,
              struct ir_error *err);
void bpe_fini(struct bpe *bpe);

/* -1 for a text that is no token. */
int32_t bpe_find(const struct bpe *bpe, const char *text, size_t length);

/* False when memory runs out. */
bool bpe_encode(struct bpe *bpe, const char *word, size_t length, struct token_list *out);

#endif
