#include "tools/lm/tokenizer/tokenizer.h"

#include "ir/support/file.h"
#include "tools/lm/tokenizer/component.h"
#include "tools/lm/tokenizer/parts.h"
#include "tools/lm/tokenizer/settings.h"
#include "tools/lm/tokenizer/utf8.h"

#include <stdlib.h>

/* Loading */

static bool count_added_ids(const json_t *list, int32_t *out_count, struct ir_error *err)
{
    *out_count = 0;
    for (size_t i = 0; i < json_array_size(list); i++) {
        int64_t id;
        if (!ir_json_int(json_array_get(list, i), "id", 0, BPE_MAX_ID, &id, err))
            return false;
        if (id >= *out_count)
            *out_count = (int32_t)id + 1;
    }
    return true;
}

static bool keep_piece(void *text, struct piece piece)
{
    ir_text_append(text, piece.text, piece.length);
    return true;
}

/* A token that is looked for in normalized text must be normalized itself. */
static const char *normalized_copy(struct tokenizer *tokenizer, const char *content)
{
    struct ir_text text = {0};
    struct piece piece = {content, strlen(content), true};
    bool ok = steps_run(&tokenizer->normalizer, piece, keep_piece, &text) && !text.failed;
    const char *copy = ok ? ir_arena_strdup(&tokenizer->arena, ir_text_string(&text)) : NULL;
    ir_text_fini(&text);
    return copy;
}

static bool read_added_token(struct tokenizer *tokenizer, const json_t *json, struct ir_error *err)
{
    const char *content;
    if (!ir_json_string(json, "content", &content, err))
        return false;
    bool special = component_flag(json, "special", false);
    bool normalized = component_flag(json, "normalized", !special);
    content = ir_arena_strdup(&tokenizer->arena, content);
    const char *text = content && normalized ? normalized_copy(tokenizer, content) : content;
    if (!text)
        return ir_fail_memory(err);
    if (!*text)
        return true;

    struct added_token token = {
        .text = text,
        .length = strlen(text),
        .id = bpe_find(&tokenizer->bpe, content, strlen(content)),
        .special = special,
        .content = content,
        .single_word = component_flag(json, "single_word", false),
        .strip_left = component_flag(json, "lstrip", false),
        .strip_right = component_flag(json, "rstrip", false),
    };
    if (token.id < 0)
        token.id = (int32_t)json_integer_value(json_object_get(json, "id"));
    struct bpe_token *entry = &tokenizer->bpe.tokens[token.id];
    entry->text = text;
    entry->length = (uint32_t)token.length;
    entry->special = special;
    struct added_set *set = normalized ? &tokenizer->added_normalized : &tokenizer->added;
    return (ir_vec_push(set, token) && ir_map_put(&tokenizer->added_by_text, content, entry)) ||
           ir_fail_memory(err);
}

static bool read_added_tokens(struct tokenizer *tokenizer, const json_t *list, struct ir_error *err)
{
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!read_added_token(tokenizer, json_array_get(list, i), err))
            return false;
    }
    added_index(&tokenizer->added);
    added_index(&tokenizer->added_normalized);
    return true;
}

static bool read_template_ids(const json_t *json, const json_t *item, size_t limit,
                              struct token_list *out, struct ir_error *err)
{
    const char *name;
    const json_t *ids;
    if (!ir_json_string(json_object_get(item, "SpecialToken"), "id", &name, err))
        return false;
    const json_t *token = json_object_get(json_object_get(json, "special_tokens"), name);
    if (!ir_json_list(token, "ids", &ids, err))
        return ir_fail_in(err, "'%s'", name);
    for (size_t i = 0; i < json_array_size(ids); i++) {
        if (!ir_json_is_index(json_array_get(ids, i), limit))
            return ir_fail(err, "'%s' has an id that is no token's", name);
        if (!ir_vec_push(out, (int32_t)json_integer_value(json_array_get(ids, i))))
            return ir_fail_memory(err);
    }
    return true;
}

static bool check_unframed(const struct tokenizer *tokenizer, struct ir_error *err)
{
    return (!tokenizer->before.count && !tokenizer->after.count) ||
           ir_fail(err, "a second template is not implemented");
}

static bool read_template(void *user, const json_t *json, struct ir_error *err)
{
    struct tokenizer *tokenizer = user;
    const json_t *items;
    if (!ir_json_list(json, "single", &items, err) || !check_unframed(tokenizer, err))
        return false;
    int texts = 0;
    for (size_t i = 0; i < json_array_size(items); i++) {
        const json_t *item = json_array_get(items, i);
        if (json_object_get(item, "Sequence"))
            texts++;
        else if (!read_template_ids(json, item, (size_t)tokenizer_size(tokenizer),
                                    texts ? &tokenizer->after : &tokenizer->before, err))
            return false;
    }
    return texts == 1 || ir_fail(err, "'single' must hold the text once");
}

/* The member is a token's text and its id. */
static bool read_frame_id(const json_t *json, const char *key, size_t limit, struct token_list *out,
                          struct ir_error *err)
{
    const json_t *id = json_array_get(json_object_get(json, key), 1);
    if (!ir_json_is_index(id, limit))
        return ir_fail(err, "'%s' must be a token and its id", key);
    return ir_vec_push(out, (int32_t)json_integer_value(id)) || ir_fail_memory(err);
}

/* BERT's and RoBERTa's differ only for pairs of texts, and in offsets. */
static bool read_cls_and_sep(void *user, const json_t *json, struct ir_error *err)
{
    struct tokenizer *tokenizer = user;
    size_t limit = (size_t)tokenizer_size(tokenizer);
    return check_unframed(tokenizer, err) &&
           read_frame_id(json, "cls", limit, &tokenizer->before, err) &&
           read_frame_id(json, "sep", limit, &tokenizer->after, err);
}

/* "truncation" and "padding" are left unread: transformers, too, applies them only when asked. */
static bool load(struct tokenizer *t, const json_t *json, struct ir_error *err)
{
    static const struct component_type post_processors[] = {
        {"TemplateProcessing", read_template},
        {"RobertaProcessing", read_cls_and_sep},
        {"BertProcessing", read_cls_and_sep},
        {"ByteLevel", NULL}, /* Changes offsets alone. */
        {0},
    };
    const json_t *added = json_object_get(json, "added_tokens");
    int32_t id_count;
    if (!count_added_ids(added, &id_count, err))
        return ir_fail_in(err, "added_tokens");
    if (!bpe_load(&t->bpe, json_object_get(json, "model"), id_count, &t->arena, err))
        return ir_fail_in(err, "model");
    if (!steps_read_normalizer(&t->normalizer, json_object_get(json, "normalizer"), &t->arena, err))
        return ir_fail_in(err, "normalizer");
    if (!read_added_tokens(t, added, err))
        return ir_fail_in(err, "added_tokens");
    if (!steps_read_pre_tokenizer(&t->pre_tokenizer, json_object_get(json, "pre_tokenizer"),
                                  &t->arena, err))
        return ir_fail_in(err, "pre_tokenizer");
    if (!component_read(json_object_get(json, "post_processor"), "processors", post_processors, t,
                        err))
        return ir_fail_in(err, "post_processor");
    return decoding_read(t, json_object_get(json, "decoder"), err) || ir_fail_in(err, "decoder");
}

static bool load_folder(struct tokenizer *tokenizer, const char *folder, bool amends,
                        struct ir_error *err)
{
    const char *path = ir_path_join(&tokenizer->arena, folder, "tokenizer.json");
    if (!path)
        return ir_fail_memory(err);
    if (ir_path_kind(path) == IR_PATH_MISSING)
        return ir_fail(err,
                       "%s: there is no tokenizer.json; transformers writes one from the older "
                       "formats with AutoTokenizer.from_pretrained(FOLDER).save_pretrained(FOLDER)",
                       folder);
    json_t *json = ir_json_read_file(path, err);
    json_t *settings = json && amends ? tokenizer_settings_read(folder, err) : NULL;
    bool ok = json &&
              (!amends || (settings && tokenizer_settings_apply(json, settings, folder, err))) &&
              (load(tokenizer, json, err) || ir_fail_in(err, "%s", path));
    tokenizer->splits_special = json_is_true(json_object_get(settings, "split_special_tokens"));
    json_decref(settings);
    json_decref(json);
    return ok;
}

static struct tokenizer *create(const char *folder, bool amends, struct ir_error *err)
{
    struct tokenizer *tokenizer = calloc(1, sizeof *tokenizer);
    if (tokenizer ? load_folder(tokenizer, folder, amends, err) : ir_fail_memory(err))
        return tokenizer;
    tokenizer_close(tokenizer);
    return NULL;
}

struct tokenizer *tokenizer_open(const char *folder, struct ir_error *err)
{
    return create(folder, true, err);
}

struct tokenizer *tokenizer_open_unamended(const char *folder, struct ir_error *err)
{
    return create(folder, false, err);
}

void tokenizer_close(struct tokenizer *tokenizer)
{
    if (!tokenizer)
        return;
    free(tokenizer->added.items);
    free(tokenizer->added_normalized.items);
    free(tokenizer->before.items);
    free(tokenizer->after.items);
    steps_fini(&tokenizer->normalizer);
    steps_fini(&tokenizer->pre_tokenizer);
    bpe_fini(&tokenizer->bpe);
    ir_map_fini(&tokenizer->added_by_text);
    ir_arena_fini(&tokenizer->arena);
    free(tokenizer);
}

int32_t tokenizer_size(const struct tokenizer *tokenizer)
{
    return tokenizer->bpe.token_count;
}

int32_t tokenizer_find(const struct tokenizer *tokenizer, const char *token)
{
    const struct bpe_token *added = ir_map_get(&tokenizer->added_by_text, token);
    return added ? (int32_t)(added - tokenizer->bpe.tokens)
                 : bpe_find(&tokenizer->bpe, token, strlen(token));
}

/* Encoding. Each stage is the sink of the one after it in this file. */

struct encoder {
    struct tokenizer *tokenizer;
    struct token_list *out;
    struct added_guard guard, normalized_guard;
};

static bool encode_word(void *user, struct piece word)
{
    struct encoder *encoder = user;
    return bpe_encode(&encoder->tokenizer->bpe, word.text, word.length, encoder->out);
}

static bool split_into_words(void *user, struct piece piece)
{
    struct encoder *encoder = user;
    return steps_run(&encoder->tokenizer->pre_tokenizer, piece, encode_word, encoder);
}

static bool split_normalized(void *user, struct piece piece)
{
    struct encoder *encoder = user;
    return added_split(&encoder->tokenizer->added_normalized, piece, &encoder->normalized_guard,
                       encoder->out, split_into_words, encoder);
}

/* Normalizing loses track of which bytes are whose. So where a user's text spells a special token
 * that is looked for afterwards, none is matched in that piece. */
static bool normalize(void *user, struct piece piece)
{
    struct encoder *encoder = user;
    encoder->normalized_guard.all =
        added_is_spelt_in_guarded(&encoder->tokenizer->added_normalized, piece, &encoder->guard);
    return steps_run(&encoder->tokenizer->normalizer, piece, split_normalized, encoder);
}

bool token_list_append(struct token_list *list, const int32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (!ir_vec_push(list, ids[i]))
            return false;
    }
    return true;
}

bool tokenizer_encode_guarded(struct tokenizer *tokenizer, const char *text, size_t length,
                              const bool *guarded, enum token_framing framing,
                              struct token_list *out, struct ir_error *err)
{
    if (!utf8_check(text, length, err))
        return false;
    const struct token_list *before = &tokenizer->before, *after = &tokenizer->after;
    bool bare = framing == TOKENS_BARE;
    struct encoder encoder = {tokenizer, out, .guard = {text, guarded, tokenizer->splits_special}};
    return ((bare || token_list_append(out, before->items, before->count)) &&
            added_split(&tokenizer->added, (struct piece){text, length, true}, &encoder.guard, out,
                        normalize, &encoder) &&
            (bare || token_list_append(out, after->items, after->count))) ||
           ir_fail_memory(err);
}

bool tokenizer_encode(struct tokenizer *tokenizer, const char *text, size_t length,
                      enum token_framing framing, struct token_list *out, struct ir_error *err)
{
    return tokenizer_encode_guarded(tokenizer, text, length, NULL, framing, out, err);
}

bool tokenizer_doubles_start(const struct tokenizer *tokenizer, const int32_t *ids, size_t count)
{
    return tokenizer->before.count == 1 && count > 1 && ids[0] == ids[1];
}

size_t tokenizer_added_at(const struct tokenizer *tokenizer, const char *text, int32_t *out_id)
{
    const struct added_set *sets[] = {&tokenizer->added, &tokenizer->added_normalized};
    size_t longest = 0;
    for (size_t s = 0; s < IR_COUNT_OF(sets); s++) {
        for (size_t i = 0; i < sets[s]->count; i++) {
            const struct added_token *token = &sets[s]->items[i];
            if (strlen(token->content) > longest && ir_has_prefix(text, token->content)) {
                longest = strlen(token->content);
                *out_id = token->id;
            }
        }
    }
    return longest;
}
