#include "tools/lm/tokenizer/added.h"

#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>
#include <utf8proc.h>

/* By first byte, and then the longest first. */
static int compare_tokens(const void *left, const void *right)
{
    const struct added_token *a = left, *b = right;
    if (a->text[0] != b->text[0])
        return (unsigned char)a->text[0] - (unsigned char)b->text[0];
    return a->length == b->length ? a->id - b->id : a->length > b->length ? -1 : 1;
}

void added_index(struct added_set *set)
{
    if (set->count)
        qsort(set->items, set->count, sizeof *set->items, compare_tokens);
    for (size_t i = 0; i < set->count; i++)
        set->starts[(unsigned char)set->items[i].text[0] + 1]++;
    for (size_t byte = 0; byte < 256; byte++)
        set->starts[byte + 1] += set->starts[byte];
}

static const struct added_token *longest_at(const struct added_set *set, const char *text,
                                            size_t length)
{
    const size_t *range = &set->starts[(unsigned char)text[0]];
    for (size_t i = range[0]; i < range[1]; i++) {
        const struct added_token *token = &set->items[i];
        if (token->length <= length && memcmp(token->text, text, token->length) == 0)
            return token;
    }
    return NULL;
}

/* \w as Unicode defines it: letters, marks, digits, connectors, joiners and enclosed letters. */
static bool is_word(const char *character)
{
    int32_t c = utf8_code_point(character);
    utf8proc_category_t category = utf8proc_category(c);
    return (category >= UTF8PROC_CATEGORY_LU && category <= UTF8PROC_CATEGORY_NL) ||
           category == UTF8PROC_CATEGORY_PC || c == 0x200c || c == 0x200d ||
           (c >= 0x24b6 && c <= 0x24e9) || (c >= 0x1f130 && c <= 0x1f149) ||
           (c >= 0x1f150 && c <= 0x1f169) || (c >= 0x1f170 && c <= 0x1f189);
}

static bool touches_word(struct piece piece, size_t begin, size_t end)
{
    return (begin > 0 && is_word(piece.text + utf8_last(piece.text, begin))) ||
           (end < piece.length && is_word(piece.text + end));
}

static bool is_guarded(const struct added_guard *guard, const char *at, size_t length)
{
    return guard->all || (guard->bytes && memchr(guard->bytes + (at - guard->text), true, length));
}

bool added_is_spelt_in_guarded(const struct added_set *set, struct piece piece,
                               const struct added_guard *guard)
{
    for (size_t i = 0; guard->bytes && i < set->count; i++) {
        const char *content = set->items[i].content;
        size_t length = strlen(content);
        for (size_t at = 0; set->items[i].special && at + length <= piece.length; at++) {
            if (piece.text[at] == content[0] && memcmp(piece.text + at, content, length) == 0 &&
                is_guarded(guard, piece.text + at, length))
                return true;
        }
    }
    return guard->all;
}

bool added_split(const struct added_set *set, struct piece piece, const struct added_guard *guard,
                 struct token_list *out, piece_sink *sink, void *user)
{
    size_t done = 0;
    for (size_t at = 0; set->count && at < piece.length;) {
        const struct added_token *token = longest_at(set, piece.text + at, piece.length - at);
        if (token && token->special && is_guarded(guard, piece.text + at, token->length))
            token = NULL;
        size_t begin = at;
        at += token ? token->length : 1;
        if (!token || (token->single_word && touches_word(piece, begin, at)))
            continue;
        if (token->strip_left && done < begin)
            begin -= utf8_trailing_space(piece.text + done, begin - done);
        if ((done < begin && !sink(user, piece_slice(piece, done, begin))) ||
            !ir_vec_push(out, token->id))
            return false;
        done = at;
        if (token->strip_right)
            done += utf8_leading_space(piece.text + at, piece.length - at);
    }
    return done == piece.length || sink(user, piece_slice(piece, done, piece.length));
}
