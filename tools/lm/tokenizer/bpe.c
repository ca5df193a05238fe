/* A word starts as a list of characters. Of all neighbours that a merge applies to, the pair whose
 * merge comes first in the file is joined, the leftmost on a tie, until none is left. A heap of the
 * candidates makes that n log n.
 *
 * SentencePiece tokenizers treat a whole text as one word. Where no merge joins two neighbouring
 * characters, the two sides cannot affect each other, so we finish the left one first. That keeps
 * the list and the heap about as small as a real word. */
#include "tools/lm/tokenizer/bpe.h"

#include "ir/format/json.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdio.h>
#include <stdlib.h>

enum { NONE = -1, SEAM_BITS = 20 };

struct bpe_merge {
    int32_t left, right, result;
    uint32_t rank; /* From 1; 0 in a free slot. */
};

struct bpe_symbol {
    int32_t id; /* NONE once it is merged into its left neighbour. */
    int32_t previous, next;
};

static size_t hash_pair(int32_t left, int32_t right, int bits)
{
    uint64_t pair = (uint64_t)left << 32 | (uint32_t)right;
    return (size_t)(pair * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits));
}

/* The pair's slot, which is free if it has no merge. */
static struct bpe_merge *merge_of(const struct bpe *bpe, int32_t left, int32_t right)
{
    size_t mask = ((size_t)1 << bpe->merge_bits) - 1;
    for (size_t i = hash_pair(left, right, bpe->merge_bits);; i = (i + 1) & mask) {
        struct bpe_merge *merge = &bpe->merges[i];
        if (!merge->rank || (merge->left == left && merge->right == right))
            return merge;
    }
}

static size_t seam_of(const struct bpe *bpe, int32_t left, int32_t right)
{
    return hash_pair(bpe->tokens[left].last, bpe->tokens[right].first, SEAM_BITS);
}

int32_t bpe_find(const struct bpe *bpe, const char *text, size_t length)
{
    const struct bpe_token *token = ir_map_find(&bpe->by_text, text, length);
    return token ? (int32_t)(token - bpe->tokens) : NONE;
}

/* Loading */

static bool load_vocabulary(struct bpe *bpe, json_t *vocabulary, struct ir_arena *arena,
                            struct ir_error *err)
{
    if (!json_is_object(vocabulary))
        return ir_fail(err, "'vocab' must be an object");
    const char *text;
    json_t *id;
    json_object_foreach(vocabulary, text, id)
    {
        if (!json_is_integer(id) || !ir_json_is_index(id, BPE_MAX_ID + 1))
            return ir_fail(err, "the id of '%s' must be from 0 to %d", text, BPE_MAX_ID);
        if (json_integer_value(id) >= bpe->token_count)
            bpe->token_count = (int32_t)json_integer_value(id) + 1;
    }
    bpe->tokens = ir_arena_array(arena, (size_t)bpe->token_count + 1, sizeof *bpe->tokens);
    if (!bpe->tokens)
        return ir_fail_memory(err);
    json_object_foreach(vocabulary, text, id)
    {
        struct bpe_token *token = &bpe->tokens[json_integer_value(id)];
        if (token->text)
            return ir_fail(err, "'%s' and '%s' have the same id", token->text, text);
        token->length = (uint32_t)strlen(text);
        token->text = ir_arena_strndup(arena, text, token->length);
        token->first = utf8_code_point(text);
        token->last = *text ? utf8_code_point(text + utf8_last(text, token->length)) : 0;
        if (!token->text || !ir_map_put(&bpe->by_text, token->text, token))
            return ir_fail_memory(err);
    }
    return true;
}

/* A merge is "left right", or ["left", "right"]. Leaves the two side by side in `joined`. */
static bool read_merge(const json_t *item, struct ir_text *joined, size_t *out_left_length)
{
    const char *left = json_string_value(item), *right = left ? strchr(left, ' ') : NULL;
    if (right) {
        *out_left_length = (size_t)(right++ - left);
    } else {
        left = json_string_value(json_array_get(item, 0));
        right = json_string_value(json_array_get(item, 1));
        if (!left || !right || json_array_size(item) != 2)
            return false;
        *out_left_length = strlen(left);
    }
    joined->length = 0;
    ir_text_append(joined, left, *out_left_length);
    ir_text_puts(joined, right);
    return true;
}

static bool add_merge(struct bpe *bpe, const json_t *item, uint32_t rank, struct ir_text *joined,
                      struct ir_error *err)
{
    size_t cut;
    if (!read_merge(item, joined, &cut))
        return ir_fail(err, "merge %u is not a pair of tokens", rank);
    const char *text = ir_text_string(joined);
    if (joined->failed)
        return ir_fail_memory(err);
    struct bpe_merge merge = {bpe_find(bpe, text, cut),
                              bpe_find(bpe, text + cut, joined->length - cut),
                              bpe_find(bpe, text, joined->length), rank};
    if (merge.left == NONE || merge.right == NONE || merge.result == NONE)
        return ir_fail(err, "merge %u, of '%.*s' and '%s', needs a token that 'vocab' lacks", rank,
                       (int)cut, text, text + cut);
    *merge_of(bpe, merge.left, merge.right) = merge;
    size_t seam = seam_of(bpe, merge.left, merge.right);
    bpe->seams[seam / 64] |= UINT64_C(1) << (seam % 64);
    return true;
}

static bool load_merges(struct bpe *bpe, const json_t *model, struct ir_arena *arena,
                        struct ir_error *err)
{
    const json_t *list;
    if (!ir_json_list(model, "merges", &list, err))
        return false;
    size_t count = json_array_size(list);
    for (bpe->merge_bits = 1; (size_t)1 << bpe->merge_bits < 2 * count;)
        bpe->merge_bits++;
    bpe->merges = ir_arena_array(arena, (size_t)1 << bpe->merge_bits, sizeof *bpe->merges);
    bpe->seams = ir_arena_alloc(arena, (1 << SEAM_BITS) / 8);
    bool ok = (bpe->merges && bpe->seams) || ir_fail_memory(err);
    struct ir_text joined = {0};
    for (size_t i = 0; ok && i < count; i++)
        ok = add_merge(bpe, json_array_get(list, i), (uint32_t)i + 1, &joined, err);
    ir_text_fini(&joined);
    return ok;
}

static bool refuse_unimplemented(const json_t *model, struct ir_error *err)
{
    /* The oldest files give no type. */
    const char *type = json_string_value(json_object_get(model, "type"));
    if (type && strcmp(type, "BPE") != 0)
        return ir_fail(err, "the type '%s' is not implemented; only 'BPE' is", type);
    if (json_number_value(json_object_get(model, "dropout")) != 0)
        return ir_fail(err, "'dropout' is not implemented");
    static const char *const affixes[] = {"continuing_subword_prefix", "end_of_word_suffix"};
    for (size_t i = 0; i < IR_COUNT_OF(affixes); i++) {
        if (json_string_length(json_object_get(model, affixes[i])))
            return ir_fail(err, "'%s' is not implemented", affixes[i]);
    }
    return true;
}

bool bpe_load(struct bpe *bpe, json_t *model, int32_t min_count, struct ir_arena *arena,
              struct ir_error *err)
{
    bpe->token_count = min_count;
    if (!refuse_unimplemented(model, err) ||
        !load_vocabulary(bpe, json_object_get(model, "vocab"), arena, err) ||
        !load_merges(bpe, model, arena, err))
        return false;
    bpe->fuse_unknown = json_is_true(json_object_get(model, "fuse_unk"));
    bpe->ignore_merges = json_is_true(json_object_get(model, "ignore_merges"));
    bool byte_fallback = json_is_true(json_object_get(model, "byte_fallback"));
    for (unsigned byte = 0; byte < 256; byte++) {
        char name[8];
        snprintf(name, sizeof name, "<0x%02X>", byte);
        bpe->byte_ids[byte] = byte_fallback ? bpe_find(bpe, name, strlen(name)) : NONE;
    }
    const char *unknown = json_string_value(json_object_get(model, "unk_token"));
    bpe->unknown_id = unknown ? bpe_find(bpe, unknown, strlen(unknown)) : NONE;
    return !unknown || bpe->unknown_id != NONE ||
           ir_fail(err, "'unk_token' is '%s', which 'vocab' lacks", unknown);
}

void bpe_fini(struct bpe *bpe)
{
    ir_map_fini(&bpe->by_text);
    free(bpe->symbols.items);
    free(bpe->queue.items);
}

/* Encoding */

/* The merge of a symbol with its right neighbour, or NULL. */
static const struct bpe_merge *merge_at(const struct bpe *bpe, int32_t position)
{
    const struct bpe_symbol *symbols = bpe->symbols.items;
    if (position == NONE || symbols[position].id == NONE || symbols[position].next == NONE)
        return NULL;
    const struct bpe_merge *merge =
        merge_of(bpe, symbols[position].id, symbols[symbols[position].next].id);
    return merge->rank ? merge : NULL;
}

/* A candidate is a rank above a position, so that the least one goes first. */
static bool offer_candidate(struct bpe *bpe, int32_t position)
{
    const struct bpe_merge *merge = merge_at(bpe, position);
    if (!merge)
        return true;
    uint64_t candidate = (uint64_t)merge->rank << 32 | (uint32_t)position;
    if (!ir_vec_push(&bpe->queue, candidate))
        return false;
    uint64_t *heap = bpe->queue.items;
    size_t at = bpe->queue.count - 1;
    for (; at > 0 && heap[(at - 1) / 2] > candidate; at = (at - 1) / 2)
        heap[at] = heap[(at - 1) / 2];
    heap[at] = candidate;
    return true;
}

static uint64_t take_candidate(struct bpe *bpe)
{
    uint64_t *heap = bpe->queue.items;
    size_t count = --bpe->queue.count, at = 0;
    uint64_t least = heap[0], last = heap[count];
    for (size_t child; (child = 2 * at + 1) < count; at = child) {
        child += child + 1 < count && heap[child + 1] < heap[child];
        if (last <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = last;
    return least;
}

/* Merges the symbols, and moves what is left of them to `out`. */
static bool merge_symbols(struct bpe *bpe, struct token_list *out)
{
    struct bpe_symbol *symbols = bpe->symbols.items;
    int32_t count = (int32_t)bpe->symbols.count;
    if (!count)
        return true;
    symbols[count - 1].next = NONE;
    bool ok = true;
    for (int32_t i = 0; ok && i < count; i++)
        ok = offer_candidate(bpe, i);
    while (ok && bpe->queue.count) {
        uint64_t candidate = take_candidate(bpe);
        int32_t position = (int32_t)(uint32_t)candidate;
        const struct bpe_merge *merge = merge_at(bpe, position);
        if (!merge || merge->rank != candidate >> 32)
            continue; /* One of the two has been merged since. */
        struct bpe_symbol *left = &symbols[position], *right = &symbols[left->next];
        *left = (struct bpe_symbol){merge->result, left->previous, right->next};
        right->id = NONE;
        if (left->next != NONE)
            symbols[left->next].previous = position;
        ok = offer_candidate(bpe, left->previous) && offer_candidate(bpe, position);
    }
    for (int32_t i = 0; ok && i != NONE; i = symbols[i].next)
        ok = ir_vec_push(out, symbols[i].id);
    bpe->symbols.count = bpe->queue.count = 0;
    return ok;
}

static bool add_symbol(struct bpe *bpe, int32_t id, struct token_list *out)
{
    if (bpe->symbols.count) {
        size_t seam = seam_of(bpe, bpe->symbols.items[bpe->symbols.count - 1].id, id);
        if (!(bpe->seams[seam / 64] >> (seam % 64) & 1) && !merge_symbols(bpe, out))
            return false;
    }
    int32_t position = (int32_t)bpe->symbols.count;
    return position < INT32_MAX &&
           ir_vec_push(&bpe->symbols, (struct bpe_symbol){id, position - 1, position + 1});
}

static bool has_byte_tokens(const struct bpe *bpe, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (bpe->byte_ids[(unsigned char)bytes[i]] == NONE)
            return false;
    }
    return true;
}

bool bpe_encode(struct bpe *bpe, const char *word, size_t length, struct token_list *out)
{
    int32_t whole = bpe->ignore_merges ? bpe_find(bpe, word, length) : NONE;
    if (whole != NONE)
        return ir_vec_push(out, whole);

    bpe->symbols.count = 0;
    bool ok = true;
    bool unknown_waits = false; /* As in the tokenizers library, bytes go ahead of it. */
    for (size_t at = 0, size; ok && at < length; at += size) {
        size = utf8_size(word[at]);
        int32_t id = bpe_find(bpe, word + at, size);
        if (id == NONE && has_byte_tokens(bpe, word + at, size)) {
            for (size_t i = 0; ok && i < size; i++)
                ok = add_symbol(bpe, bpe->byte_ids[(unsigned char)word[at + i]], out);
            continue;
        }
        if (unknown_waits && (id != NONE || !bpe->fuse_unknown))
            ok = add_symbol(bpe, bpe->unknown_id, out);
        unknown_waits = id == NONE && bpe->unknown_id != NONE;
        ok = ok && (id == NONE || add_symbol(bpe, id, out));
    }
    return ok && (!unknown_waits || add_symbol(bpe, bpe->unknown_id, out)) &&
           merge_symbols(bpe, out);
}
